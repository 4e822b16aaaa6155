// How a task's end is told to the Python client.
import { BlockyardError, messageOf } from "@blockyard/core";
import { snakeKeys } from "@blockyard/core/config";
import type { Settled } from "@blockyard/core/engine";
import { EncodedCause, type Output, STREAMS } from "@blockyard/core/protocol";
import { errorOf } from "../library/results.js";
import type { ExecResult } from "../library/types.js";
import { ArgumentFailed } from "./values.js";

export interface ResultFrame {
  readonly details?: object;
  readonly body?: Uint8Array;
}

/** The arguments of Python's `BlockyardError`. */
export function describeError(error: unknown): object {
  if (!(error instanceof BlockyardError)) {
    return { code: "INTERNAL", message: (error instanceof Error && error.stack) || messageOf(error) };
  }
  if (error.code === "CLOSED") return { code: error.code, message: "The pool's run has ended. Make another Executor" };
  const { name: _, ...facts } = error;
  // The library's words for what Python calls something else.
  const message = error.message.replace("Pass `runDir` to `start`", "Pass `run_dir` to `Executor`");
  return { ...(snakeKeys(facts) as object), message: message.replace("`runDir`", "`run_dir`") };
}

/** A future that its own program has cancelled is cancelled. One that anything else has stopped must say why. */
export function cancellationOf({ state, error }: Settled, wasAskedFor: boolean): ResultFrame | undefined {
  if (state === "cancelled" && (wasAskedFor || error instanceof ArgumentFailed))
    return { details: { cancelled: true } };
  return error instanceof ArgumentFailed ? { details: { argument: error.argument } } : undefined;
}

export function callOutcome(settled: Settled): ResultFrame {
  const { value, output, node, attempts } = settled;
  const error = errorOf(settled);
  // What a reused task printed was shown when it ran.
  const printed = attempts > 0 ? printedBy(output) : undefined;
  if (!error) return { details: printed && { printed }, body: value as Uint8Array };
  const details = { printed, error: describeError(error) };
  if (!(error.cause instanceof EncodedCause)) return { details };
  const { payload, stack } = error.cause;
  // A missing package is an ImportError like any other, but only our message names the interpreter that lacks it.
  const said = error.code === "TASK_FAILED" ? "" : `\n${error.message}`;
  const traceback = `on ${node}\n${stack ?? error.message}${said}`;
  return { details: { ...details, traceback }, body: payload instanceof Uint8Array ? payload : undefined };
}

export function commandOutcome(settled: Settled, read: (settled: Settled) => ExecResult): ResultFrame {
  try {
    return { details: { command: snakeKeys({ ...read(settled) }) } };
  } catch (error) {
    return { details: { error: describeError(error) } };
  }
}

function printedBy(output: Output | undefined): object | undefined {
  if (!output?.stdout && !output?.stderr) return undefined;
  const cut = STREAMS.filter((stream) => output[stream] && output[`${stream}File`]);
  const notes = cut.map(
    (stream) => `\nblockyard: the whole of this task's ${stream} is in ${output[`${stream}File`]}\n`,
  );
  return { stdout: output.stdout, stderr: output.stderr + notes.join("") };
}
