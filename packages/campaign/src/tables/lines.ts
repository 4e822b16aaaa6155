import { formatCount } from "@blockyard/core";
import { LIMITS } from "../graph/limits.js";

/** Says so if more lines match than there may be tasks. It keeps none of them. `start` is global and multi-line. */
export function tooManyLines(text: string, start: RegExp): string | undefined {
  if (text.length < 2 * LIMITS.tasks) return undefined;
  const pattern = new RegExp(start);
  for (let count = 0; pattern.test(text); ) {
    if (++count > LIMITS.tasks) return `has more lines than the limit of ${formatCount(LIMITS.tasks)} tasks. Split it`;
  }
  return undefined;
}

/** Each line with its number, without holding them all. */
export function* linesOf(text: string): Generator<[line: string, number: number]> {
  for (let start = 0, number = 1; start < text.length; number++) {
    const end = text.indexOf("\n", start);
    yield [text.slice(start, end < 0 ? undefined : end), number];
    start = end < 0 ? text.length : end + 1;
  }
}
