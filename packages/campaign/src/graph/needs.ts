// What a task is given of those that it needs, in its own language. Each entry of `needs` makes one part of the list.
import { BlockyardError, messageOf } from "@blockyard/core";
import {
  decodePayload,
  encodeAsBytes,
  isTooDeep,
  jsonLine,
  type Payload,
  payloadInPickle,
  toPickle,
} from "@blockyard/core/protocol";
import { SharedValue } from "@blockyard/runtime";
import { LIMITS } from "./limits.js";
import type { Group, Join } from "./types.js";
import { outputsByName, type ReadEntry, tooLarge, type UpstreamResult, upstreamResults } from "./upstream.js";

/** A part of this size is a shared value, of which the coordinator and each node have one copy. */
const LEAST_SHARED_BYTES = 2 ** 14;
/** About what a result takes beside its key, streams and value. */
const BYTES_PER_RESULT = 64;

/** Keeps a value on the nodes until the function that it gives is called. */
export type Hold = (value: SharedValue) => () => void;

export interface Language<Small> {
  /** `what` names the value, for an error. */
  value(payload: Payload, what: string): unknown;
  /** For a part that travels with each task. */
  small(results: readonly UpstreamResult[]): Small;
  large(results: readonly UpstreamResult[]): Uint8Array;
}

export interface NeedsPart<Small> {
  readonly content: Small | SharedValue;
  readonly bytes: number;
  /** The declared outputs of those tasks. */
  readonly outputs: readonly string[];
}

/** What a command finds in `BLOCKYARD_NEEDS`. As text, a value may be far larger than it was. */
function needsText(results: readonly UpstreamResult[]): string {
  let text = "";
  for (const result of results) {
    for (const part of jsonLine(result)) {
      text += part;
      if (text.length > LIMITS.needsBytes) throw tooLarge(result.task);
    }
  }
  return text;
}

export const FOR_COMMAND: Language<string> = {
  value: decodePayload,
  small: needsText,
  large: (results) => Buffer.from(needsText(results)),
};

export const FOR_NODE: Language<readonly UpstreamResult[]> = {
  value: decodePayload,
  small: (results) => results,
  large: (results) => sending(() => encodeAsBytes(results)),
};

export const FOR_PYTHON: Language<Uint8Array> = {
  value: payloadInPickle,
  small: (results) => sending(() => toPickle(results)),
  large: (results) => sending(() => toPickle(results)),
};

/** Makes the task's own failure of a value that cannot be encoded. */
export function sending<Encoded>(encode: () => Encoded): Encoded {
  try {
    return encode();
  } catch (cause) {
    const [code, problem] = isTooDeep(cause)
      ? (["PAYLOAD_TOO_LARGE", "is nested too deeply to be sent. Flatten it, or return it as JSON text"] as const)
      : (["PAYLOAD_UNREADABLE", `cannot be sent. ${messageOf(cause)} Return plain data`] as const);
    throw new BlockyardError(code, `A value that this task needs ${problem}`, { cause });
  }
}

/** Gives the function that lists a row's parts, in the order of `needs`. */
export function needsOf<Small>(
  group: Group,
  language: Language<Small>,
  read: ReadEntry,
  hold: Hold,
): (row: number) => NeedsPart<Small>[] {
  const joins = group.joins.filter((join) => !join.orderOnly).map((join) => new JoinParts(join, language, read, hold));
  return (row) => {
    let bytes = 0;
    return joins.map((parts) => {
      const part = parts.of(row);
      bytes += part.bytes;
      if (bytes > LIMITS.needsBytes) throw tooLarge(parts.join.upstream.name);
      return part;
    });
  };
}

/** The parts of one join, a bucket each. */
class JoinParts<Small> {
  readonly join: Join;

  readonly #language: Language<Small>;
  readonly #read: ReadEntry;
  readonly #hold: Hold;
  /** Tasks that need the same upstream tasks mostly become ready together. */
  #last: { readonly bucket: number; readonly part: NeedsPart<Small>; release?(): void } | undefined;
  /** By bucket, how many tasks have asked for it. */
  readonly #asked: Int32Array;
  /** Where the rows of several buckets take turns, those that are under way still have the shared part. */
  readonly #shared = new Map<number, Omit<NeedsPart<Small>, "content"> & { readonly ref: WeakRef<SharedValue> }>();

  constructor(join: Join, language: Language<Small>, read: ReadEntry, hold: Hold) {
    this.join = join;
    this.#language = language;
    this.#read = read;
    this.#hold = hold;
    this.#asked = new Int32Array(join.bucketCount);
  }

  of(row: number): NeedsPart<Small> {
    const { downstreamRows } = this.join;
    const bucket = downstreamRows.bucketOf(row);
    const asked = (this.#asked[bucket] ?? 0) + 1;
    this.#asked[bucket] = asked;
    const wanted = downstreamRows.rowsIn(bucket).length;
    if (wanted === 1) return this.#make(bucket);
    let last = this.#last;
    if (last?.bucket !== bucket) {
      const part = this.#recall(bucket) ?? this.#make(bucket);
      last?.release?.();
      last = { bucket, part };
      if (part.content instanceof SharedValue) {
        // Tasks that also wait for something else may come one at a time, and would each have it sent anew.
        last.release = this.#hold(part.content);
        this.#shared.set(bucket, { bytes: part.bytes, outputs: part.outputs, ref: new WeakRef(part.content) });
      }
      this.#last = last;
    }
    if (asked >= wanted) {
      this.#shared.delete(bucket);
      last.release?.();
      this.#last = undefined;
    }
    return last.part;
  }

  #recall(bucket: number): NeedsPart<Small> | undefined {
    const known = this.#shared.get(bucket);
    const content = known?.ref.deref();
    return known && content && { content, bytes: known.bytes, outputs: known.outputs };
  }

  #make(bucket: number): NeedsPart<Small> {
    const language = this.#language;
    const { results, bytes } = upstreamResults(this.join, bucket, this.#read, language.value);
    const outputs = outputsByName(results);
    const isLarge = bytes + BYTES_PER_RESULT * results.length >= LEAST_SHARED_BYTES;
    return { content: isLarge ? new SharedValue(language.large(results)) : language.small(results), bytes, outputs };
  }
}
