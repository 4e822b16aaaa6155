// Where `map` gets its values: lists after `:::`, or stdin.
import { isUtf8 } from "node:buffer";
import { formatCount, invalidTask } from "@blockyard/core";
import type { Values } from "./line.js";

const SEPARATOR = ":::";
const BATCH = 2000;
/** Linux passes at most 128 KiB in one argument or variable. */
const MOST_VALUE_BYTES = 100_000;
const [NUL, NEWLINE] = [0, 10];

export type Batches = Iterable<readonly Values[]> | AsyncIterable<readonly Values[]>;

/** Splits what was typed into the command and its lists. */
export function splitLists(typed: readonly string[]): { words: string[]; lists: string[][] } {
  const parts: string[][] = [[]];
  for (const word of typed) {
    if (word === "::::" || word === "::::+") throw invalidTask("map has no `::::`. Give the file as stdin: < FILE");
    if (word === ":::+") throw invalidTask("map has no `:::+`. For values that go in pairs, use a run file's `table`");
    if (word === SEPARATOR) parts.push([]);
    else parts.at(-1)?.push(word);
  }
  const [words = [], ...lists] = parts;
  const garbled = lists.flat().find((value) => value.includes("\uFFFD"));
  if (garbled)
    throw invalidTask(`${JSON.stringify(garbled)} is not UTF-8, so it cannot be passed on as it is. Rename it`);
  return { words, lists };
}

/** Every combination, with the last list varying fastest. */
export function* combinations(lists: readonly (readonly string[])[]): Generator<Values[]> {
  const strides = lists.map((_, at) => lists.slice(at + 1).reduce((product, list) => product * list.length, 1));
  const count = (strides[0] ?? 1) * (lists[0]?.length ?? 1);
  for (let start = 0; start < count; start += BATCH) {
    yield Array.from({ length: Math.min(BATCH, count - start) }, (_, offset) =>
      lists.map((list, at) => list[Math.floor((start + offset) / (strides[at] as number)) % list.length] as string),
    );
  }
}

/** Each record as soon as it is whole, empty ones too. Those before a bad one are given before it is refused. */
export async function* records(stream: AsyncIterable<Buffer>, byNul: boolean): AsyncGenerator<Values[]> {
  let rest: Buffer = Buffer.alloc(0);
  let number = 0;
  const separator = byNul ? NUL : NEWLINE;
  const refusal = (problem: string): Error =>
    invalidTask(`${byNul ? "Value" : "Line"} ${formatCount(number + 1)} of stdin ${problem}`);
  const check = (bytes: Buffer): void => {
    if (!byNul && bytes.includes(NUL)) {
      throw refusal("has a NUL character. If that separates the values, add -0. If it is UTF-16, convert it to UTF-8");
    }
    if (bytes.length > MOST_VALUE_BYTES) {
      throw refusal(`is over the limit of ${formatCount(MOST_VALUE_BYTES)} bytes. Put it in a file, and pass its name`);
    }
  };
  const take = (bytes: Buffer): Values => {
    check(bytes);
    if (!isUtf8(bytes))
      throw refusal("is not UTF-8, so it cannot be passed on as it is. Convert it, or rename the file");
    const text = bytes.toString();
    number++;
    return [byNul ? text : text.replace(/^\uFEFF|\r+$/g, "")];
  };

  for await (const chunk of stream) {
    rest = Buffer.concat([rest, chunk]);
    const batch: Values[] = [];
    try {
      for (let end = rest.indexOf(separator); end >= 0; end = rest.indexOf(separator)) {
        batch.push(take(rest.subarray(0, end)));
        rest = rest.subarray(end + 1);
      }
      check(rest);
    } finally {
      if (batch.length > 0) yield batch;
    }
  }
  if (rest.length > 0) yield [take(rest)];
}

export async function* withoutBlanks(batches: Batches): AsyncGenerator<Values[]> {
  for await (const batch of batches) yield batch.filter(([value]) => value !== "");
}
