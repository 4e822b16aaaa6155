import { BlockyardError } from "@blockyard/core";
import type { Settled } from "@blockyard/core/engine";
import { decodePayload, decodeThrown, EncodedCause } from "@blockyard/core/protocol";
import type { ExecResult } from "./types.js";

const LONGEST_QUOTE = 300;

/** Cancelled tasks may share one error, so a copy carries what this one had written. */
export function errorOf({ state, error, output }: Settled): BlockyardError | undefined {
  if (!error || !output || state !== "cancelled") return error;
  const { exitCode: _exitCode, signal: _signal, ...written } = output;
  return Object.assign(reworded(error, error.message), written);
}

export function readValue(settled: Settled): unknown {
  const { value, node } = settled;
  const error = errorOf(settled);
  if (error) throw withCause(error);
  return decodePayload(value, node ? `The result from ${node}` : "The stored result");
}

/** The tasks of a map all have one name, so a failure of the item's own says which it was. */
export function atIndex(settled: Settled, index: number): Settled {
  const { error, attempts } = settled;
  if (!error || attempts === 0) return settled;
  return { ...settled, error: reworded(error, `At index ${index} of the map: ${error.message}`) };
}

/** Many programs log only the message, and an exit code alone explains nothing. */
export function readOutput(settled: Settled): ExecResult {
  const error = errorOf(settled);
  if (!error) return execResultOf(settled);
  const said = error.code === "COMMAND_FAILED" && error.stderr?.trimEnd().slice(-LONGEST_QUOTE).split("\n").at(-1);
  throw said ? reworded(error, `${error.message}. Its stderr ends: ${said}`) : error;
}

export function readAnyOutput(settled: Settled): ExecResult {
  const exited = settled.error?.code === "COMMAND_FAILED" && settled.output?.exitCode !== undefined;
  return exited ? execResultOf(settled) : readOutput(settled);
}

/** The figures are not enumerable: a result may be the argument of a keyed task, whose fingerprint must not vary. */
function execResultOf({ output, usage }: Settled): ExecResult {
  if (output && usage) {
    Object.defineProperty(output, "cpuSeconds", { value: usage.cpuSeconds });
    if (usage.peakMemoryMb !== undefined) Object.defineProperty(output, "peakMemoryMb", { value: usage.peakMemoryMb });
  }
  return output as ExecResult;
}

/** A program finds what its function threw in `cause`. */
export function withCause(error: BlockyardError): BlockyardError {
  if (error.cause instanceof EncodedCause) error.cause = decodeThrown(error.cause.payload);
  return error;
}

function reworded(error: BlockyardError, message: string): BlockyardError {
  return new BlockyardError(error.code, message, { ...error, cause: error.cause });
}
