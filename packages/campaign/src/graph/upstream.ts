import { BlockyardError, formatMemory } from "@blockyard/core";
import type { Payload } from "@blockyard/core/protocol";
import type { TaskEntry } from "@blockyard/journal";
import { LIMITS } from "./limits.js";
import type { Parameters } from "./rows.js";
import type { Definition, Group, Join } from "./types.js";

/** What a task is told of one that it needed. The keys are spelt as in files, also for a `call`. */
export interface UpstreamResult {
  readonly task: string;
  readonly parameters: Parameters;
  readonly state: string;
  readonly exit_code?: number;
  /** What was captured. A stream that went to a file has that file's path instead. */
  readonly stdout?: string;
  readonly stderr?: string;
  /** Why a stream is left out, where the store no longer has all of it. */
  readonly stdout_lost?: string;
  readonly stderr_lost?: string;
  readonly stdout_file?: string;
  readonly stderr_file?: string;
  /** As its entry declares them, if it succeeded. */
  readonly outputs?: readonly string[];
  readonly value?: unknown;
  readonly error?: string;
}

export type ReadEntry = (group: Group, row: number) => TaskEntry | undefined;

const LOSSES = {
  missing: "was deleted from the run directory",
  cut: "was cut short, since the run's store of output was full",
} as const;

/** Warns, once for each name, when a task is about to be given a result that lacks a stream. */
export function reportingLosses(read: ReadEntry, notify?: (message: string) => void): ReadEntry {
  const reported = new Set<Group>();
  return (group, row) => {
    const entry = read(group, row);
    if (!entry?.outputLoss || reported.has(group)) return entry;
    const stream = entry.lostStreams?.find((one) => group.define(row)[one] === undefined);
    if (!stream) return entry;
    reported.add(group);
    const problem = `the ${stream} of ${entry.key} ${LOSSES[entry.outputLoss]}, and so may that of others have been`;
    const remedy = entry.outputLoss === "cut" ? `give ${group.name} a \`${stream}\` file` : `use --rerun ${group.name}`;
    notify?.(
      `Warning: ${problem}. Tasks that need it get \`${stream}_lost\` in its place. If they read it, ${remedy}.`,
    );
    return entry;
  };
}

/** Those of one bucket, in the order of their rows. Throws `PAYLOAD_TOO_LARGE` as soon as the limit is passed, or `PAYLOAD_UNREADABLE`. */
export function upstreamResults(
  { upstream, upstreamRows }: Join,
  bucket: number,
  read: ReadEntry,
  decode: (payload: Payload, what: string) => unknown,
): { readonly results: UpstreamResult[]; readonly bytes: number } {
  const results: UpstreamResult[] = [];
  let bytes = 0;
  for (const other of upstreamRows.rowsIn(bucket)) {
    const { key = "", state = "skipped", output, outputLoss, lostStreams, value, error } = read(upstream, other) ?? {};
    const files: Definition = state === "skipped" ? {} : upstream.define(other);
    bytes += key.length + (output?.stdout.length ?? 0) + (output?.stderr.length ?? 0);
    bytes += value instanceof Uint8Array ? value.length : String(value).length;
    if (bytes > LIMITS.needsBytes) throw tooLarge(upstream.name);
    const lossOf = (stream: "stdout" | "stderr"): string | undefined =>
      outputLoss && files[stream] === undefined && lostStreams?.includes(stream)
        ? `It ${LOSSES[outputLoss]}`
        : undefined;
    const [stdoutLost, stderrLost] = [lossOf("stdout"), lossOf("stderr")];
    results.push({
      task: upstream.name,
      parameters: upstream.rows.parameters(other),
      state,
      exit_code: output?.exitCode,
      stdout: (files.stdout ?? stdoutLost) === undefined ? output?.stdout : undefined,
      stderr: (files.stderr ?? stderrLost) === undefined ? output?.stderr : undefined,
      stdout_lost: stdoutLost,
      stderr_lost: stderrLost,
      stdout_file: files.stdout ?? output?.stdoutFile,
      stderr_file: files.stderr ?? output?.stderrFile,
      outputs: state === "succeeded" ? upstream.declare?.(other).outputs : undefined,
      value: decode(value, `The value of ${upstream.keyOf(other)}, which this task needs,`),
      error: error?.message,
    });
  }
  return { results, bytes };
}

/** Not in the order of rows, which can change without a rerun. Those of one task stay together, as declared. */
export function outputsByName(results: readonly Pick<UpstreamResult, "outputs">[]): string[] {
  const lists = results.map(({ outputs = [] }) => outputs).filter((outputs) => outputs.length > 0);
  if (lists.length > 1) {
    collator ??= new Intl.Collator("en", { numeric: true });
    const { compare } = collator;
    // A collator takes `n01` and `n1` for equal.
    lists.sort(([one = ""], [other = ""]) => compare(one, other) || (one < other ? -1 : 1));
  }
  return lists.flat();
}

let collator: Intl.Collator | undefined;

/** What a command finds in `BLOCKYARD_NEEDED_FILES`. */
export function neededFiles(results: readonly Pick<UpstreamResult, "outputs">[]): string[] {
  const paths = results.flatMap(({ outputs = [] }) => outputs);
  const broken = paths.find((path) => path.includes("\n"));
  if (broken === undefined) return paths;
  const problem = `${JSON.stringify(broken)}, an output that this task needs, has a line break in its name`;
  throw new BlockyardError("PAYLOAD_UNREADABLE", `${problem}, and cannot be listed one a line. Rename it`);
}

export function tooLarge(name: string): BlockyardError {
  const problem = `The results that this task needs are over the limit of ${formatMemory(LIMITS.needsBytes / 2 ** 20)}`;
  const remedy = `Have ${name} write large values to files, give it \`stdout\` and \`stderr\` files, or write needs: [{ task: ${name}, order_only: true }]`;
  return new BlockyardError("PAYLOAD_TOO_LARGE", `${problem}. ${remedy}`);
}
