import { serialize } from "node:v8";
import type { Settled } from "@blockyard/core/engine";
import { decodePayload, encodeValue, type Identity, type Output, type Payload } from "@blockyard/core/protocol";
import { nowMs } from "@blockyard/hosts/system";
import type { Basis, Extent, TaskRecord, TaskState } from "./records.js";
import type { StoreReader, StoreWriter } from "./store.js";

/** Once the store holds this much, only the end of each stream is added. Values are always kept whole. */
export const STORE_CAP_BYTES: number = 2 ** 30;
export const CUT_CHARACTERS = 1024;
const MESSAGE_CHARACTERS = 4000;

/** What a task is to its user. */
export interface Description extends Pick<Basis, "outputs" | "module"> {
  readonly name: string;
  readonly parameters?: Readonly<Record<string, unknown>>;
  /** Its place among the tasks of its name. */
  readonly position?: number;
}

/** `stale`: it succeeded, but was then begun again and has not ended. */
export type OutcomeState = TaskState | "stale";

/** The latest that the journal knows of one task. */
export interface TaskEntry extends Identity, Description {
  readonly state: OutcomeState;
  readonly endedAtMs: number;
  readonly attempts: number;
  readonly ms: number;
  readonly cpuSeconds?: number;
  readonly peakMemoryMb?: number;
  readonly executor?: string;
  readonly block?: string;
  readonly node?: string;
  readonly value?: Payload;
  readonly output?: Output;
  /** Some of its captured output is not in the store. */
  readonly outputLoss?: "cut" | "missing";
  /** The streams that this concerns. */
  readonly lostStreams?: readonly ("stdout" | "stderr")[];
  readonly error?: { readonly code: string; readonly message: string; readonly stack?: string };
}

function isExactInJson(value: unknown): value is string | number | boolean | null {
  if (typeof value === "number") return Number.isFinite(value) && !Object.is(value, -0);
  return value === null || typeof value === "string" || typeof value === "boolean";
}

export function stackOf(error: Error | undefined): string | undefined {
  const stack = (error?.cause as Error | undefined)?.stack;
  return typeof stack === "string" ? stack : undefined;
}

/** `earlier` gives the basis of the task's last record, and is called only if a file changed while it ran. */
export function basisOf(
  description: Description | undefined,
  { state, stamps }: Settled,
  earlier: () => Basis | undefined,
): Basis | undefined {
  const { outputs, module } = description ?? {};
  if (state !== "succeeded" || !(stamps ?? outputs ?? module)) return undefined;
  const basis = { stamps: stamps?.before, outputs, folders: stamps?.folders, module };
  if (!stamps?.after?.length) return basis;
  const { after = [], rewritten = [] } = earlier() ?? {};
  const before = new Set([...rewritten, ...after.map(([path]) => path)]);
  const again = stamps.after.map(([path]) => path).filter((path) => before.has(path));
  return { ...basis, after: stamps.after, rewritten: again.length > 0 ? again : undefined };
}

/** Puts the task's bulk in the store, and gives the record that points to it. */
export function taskRecord(
  { key, fingerprint }: Identity,
  description: Description | undefined,
  settled: Settled,
  store: StoreWriter,
  capBytes: number,
  basis?: Basis,
): TaskRecord {
  const { value, output, error, usage, held } = settled;
  const full = store.bytes >= capBytes;
  const put = (text: string | undefined): Extent | undefined =>
    text ? store.put(Buffer.from(full ? text.slice(-CUT_CHARACTERS) : text)) : undefined;
  // JSON text is only for the way here. What is stored is a clone, as earlier releases and users' scripts expect.
  const plain = typeof value === "string" ? decodePayload(value) : value;
  const exact = isExactInJson(plain);
  const cut = full && output && Math.max(output.stdout.length, output.stderr.length) > CUT_CHARACTERS;
  return {
    type: "task",
    at: nowMs(),
    key,
    fingerprint,
    state: settled.state,
    name: description?.name,
    parameters: description?.parameters,
    position: description?.position,
    attempts: settled.attempts,
    ms: Math.round(settled.ms * 100) / 100,
    cores: settled.cores,
    cpu_seconds: usage?.cpuSeconds,
    peak_memory_mb: usage?.peakMemoryMb,
    largest_process_mb: usage?.largestProcessMb,
    memory_mb: held?.memoryMb || undefined,
    processes: held?.processes,
    threads_per_core: held?.threadsPerCore === 1 ? undefined : held?.threadsPerCore,
    executor: settled.executor,
    block: settled.block,
    node: settled.node,
    exit_code: output?.exitCode,
    signal: output?.signal,
    value: exact ? plain : undefined,
    clone: exact || value === undefined ? undefined : store.put(value instanceof Uint8Array ? value : serialize(plain)),
    stdout: put(output?.stdout),
    stderr: put(output?.stderr),
    stdout_file: output?.stdoutFile,
    stderr_file: output?.stderrFile,
    cut: cut || undefined,
    basis,
    error: error && { code: error.code, message: error.message.slice(0, MESSAGE_CHARACTERS) },
    stack: put(stackOf(error)),
  };
}

export function entryOf(record: TaskRecord, state: OutcomeState, store: StoreReader): TaskEntry {
  let missing = false;
  const text = (extent: Extent | undefined): string => {
    const bytes = extent && store.get(extent);
    if (extent && !bytes) missing = true;
    return bytes?.toString() ?? "";
  };
  const { exit_code: exitCode, signal, stdout_file: stdoutFile, stderr_file: stderrFile } = record;
  const streams = { stdout: text(record.stdout), stderr: text(record.stderr) };
  const isLost = (stream: keyof typeof streams): boolean =>
    streams[stream] === ""
      ? record[stream] !== undefined
      : record.cut === true && streams[stream].length >= CUT_CHARACTERS;
  const hasOutput = (exitCode ?? signal ?? record.stdout ?? record.stderr ?? stdoutFile ?? stderrFile) !== undefined;
  return {
    key: record.key,
    fingerprint: record.fingerprint,
    name: record.name ?? record.key,
    parameters: record.parameters,
    position: record.position,
    state,
    endedAtMs: record.at,
    attempts: record.attempts,
    ms: record.ms,
    cpuSeconds: record.cpu_seconds,
    peakMemoryMb: record.peak_memory_mb,
    executor: record.executor,
    block: record.block,
    node: record.node,
    // It may be hundreds of megabytes, which `logs` and `report` have no use for.
    get value(): Payload {
      return record.clone ? store.get(record.clone) : encodeValue(record.value);
    },
    output: hasOutput ? { exitCode, signal, ...streams, stdoutFile, stderrFile } : undefined,
    error: record.error && { ...record.error, stack: text(record.stack) || undefined },
    outputLoss: missing ? "missing" : record.cut && "cut",
    lostStreams: missing || record.cut ? (["stdout", "stderr"] as const).filter(isLost) : undefined,
  };
}
