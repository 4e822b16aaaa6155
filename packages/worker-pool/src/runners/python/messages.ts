/*
 * What a manager and `worker.py` say to each other. Python has JSON and bytes, and nothing else is used.
 *
 * A request is the length of its head in four bytes, the head as JSON, and parts of the head's `sizes`: the arguments
 * of each call, then the shared values that are not files. An answer is two such lengths, a head and one part: the
 * last call's value, or what it raised.
 */
import { resolve } from "node:path";
import { type Failure, MAX_PAYLOAD_BYTES, type Shared, type Work } from "@blockyard/core/protocol";
import type { AttemptEnd, LiveAttempt } from "../../workers/runner.js";
import type { Source } from "../../workers/shared-store.js";
import { taskVariables } from "../../workers/surroundings.js";

const LENGTHS_BYTES = 8;

/** What calls in a row have in common. Values are named by their ids. */
interface PythonCalls {
  readonly callable: string;
  readonly shared: Readonly<Record<string, string>>;
  readonly view: boolean;
  readonly cwd: string | null;
  readonly env: Readonly<Record<string, string>>;
  count: number;
}

export interface PythonRequest {
  /** A `load` imports the function of its one call, and does not call it. */
  readonly type: "load" | "batch";
  readonly attempts: readonly LiveAttempt[];
  /** No call but the first starts later than this, on the clock of `nowMs`. */
  readonly untilMs?: number;
  readonly limitMb?: number;
  /** Absent where the process was started in the call's own surroundings. */
  readonly stage?: { readonly workDir: string; readonly memory: string };
  source(value: Shared): Source;
}

export interface PythonAnswer {
  /** Present if a call has ended. */
  readonly last?: AttemptEnd;
  readonly retire?: boolean;
  /** Present if the batch may have left a process. */
  readonly helpers?: readonly number[];
  /** When a rank ended, in seconds since the epoch. */
  readonly at?: number;
}

export function workOf({ attempt }: LiveAttempt): Work<"python"> {
  return attempt.work as Work<"python">;
}

export function encodeRequest({ type, attempts, untilMs, limitMb, stage, source }: PythonRequest): Uint8Array[] {
  const calls: PythonCalls[] = [];
  const parts = type === "load" ? [] : attempts.map((live) => workOf(live).args);
  const values: Record<string, string | number> = {};
  const add = (value: Shared): string => {
    const found = value.id in values ? undefined : source(value);
    if (found !== undefined) values[value.id] = typeof found === "string" ? found : parts.push(found) - 1;
    return value.id;
  };
  let previous: LiveAttempt | undefined;
  for (const live of attempts) {
    if (previous && areAlike(previous, live)) (calls.at(-1) as PythonCalls).count++;
    else {
      const { callable, shared = {}, view = false, surroundings: { cwd, env } = {} } = workOf(live);
      calls.push({
        callable: add(callable),
        shared: Object.fromEntries(Object.entries(shared).map(([name, value]) => [name, add(value)])),
        view,
        cwd: stage && cwd ? resolve(stage.workDir, cwd) : null,
        env: stage ? { ...taskVariables(live.attempt.name, live.attempt.number, stage.memory), ...env } : {},
        count: 1,
      });
    }
    previous = live;
  }
  const sizes = parts.map(({ length }) => length);
  const head = { type, calls, values, sizes, untilMs, limitMb: limitMb ?? null, mostBytes: MAX_PAYLOAD_BYTES };
  const bytes = Buffer.from(`    ${JSON.stringify(head)}`);
  bytes.writeUInt32LE(bytes.length - 4);
  return [bytes, ...parts];
}

function areAlike(one: LiveAttempt, other: LiveAttempt): boolean {
  const [a, b] = [workOf(one), workOf(other)];
  if (one.attempt.name !== other.attempt.name || one.attempt.number !== other.attempt.number) return false;
  return (
    a.callable.id === b.callable.id && a.shared === b.shared && a.surroundings === b.surroundings && a.view === b.view
  );
}

interface AnswerHead extends Omit<PythonAnswer, "last"> {
  readonly ms?: number;
  readonly failure?: Pick<Failure, "code" | "message"> & { readonly stack: string | null };
}

/** Finds the answers in a stream of bytes, however it is cut up. */
export class AnswerDecoder {
  #chunks: Buffer[] = [];
  #bytes = 0;
  #wanted: number = LENGTHS_BYTES;

  /** Gives the answer that these bytes complete. Throws on garbage. */
  push(chunk: Buffer): PythonAnswer | undefined {
    this.#chunks.push(chunk);
    this.#bytes += chunk.length;
    if (this.#bytes < this.#wanted) return undefined;
    const bytes = this.#chunks.length === 1 ? chunk : Buffer.concat(this.#chunks);
    const headEnd = LENGTHS_BYTES + bytes.readUInt32LE(0);
    this.#wanted = headEnd + bytes.readUInt32LE(4);
    this.#chunks = [bytes];
    if (this.#wanted > 2 * MAX_PAYLOAD_BYTES || bytes.length > this.#wanted) throw new Error("This is no answer");
    if (bytes.length < this.#wanted) return undefined;
    this.#chunks = [];
    this.#bytes = 0;
    this.#wanted = LENGTHS_BYTES;
    const { ms, failure, ...rest }: AnswerHead = JSON.parse(bytes.toString("utf8", LENGTHS_BYTES, headEnd));
    if (ms === undefined) return rest;
    const part = bytes.subarray(headEnd);
    if (!failure) return { ...rest, last: { ms, value: part } };
    const { code, message, stack } = failure;
    return {
      ...rest,
      last: { ms, failure: stack === null ? { code, message } : { code, message, stack, thrown: part } },
    };
  }
}
