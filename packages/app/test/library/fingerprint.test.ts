import fc from "fast-check";
import { expect, test } from "vitest";
import { digestOf } from "../../src/library/fingerprint.js";

test("a value and its clone have one digest", () => {
  const value = fc.anything({ withBigInt: true, withDate: true, withMap: true, withSet: true, withTypedArray: true });
  fc.assert(
    fc.property(value, (original) => digestOf(original) === digestOf(structuredClone(original))),
    { seed: 1 },
  );
});

test("the order of an object's keys does not count", () => {
  expect(digestOf({ a: 1, b: 2 })).toBe(digestOf({ b: 2, a: 1 }));
});

test("values that JSON would confuse differ", () => {
  const cyclic: unknown[] = [];
  cyclic.push(cyclic);
  const values = [
    ...[1, "1", 1n, null, undefined, Number.NaN, [], {}, [[]], cyclic, ["a", "b"], ["ab"], new Date(1), new Date(2)],
    ...[new Map(), new Set(), new Map([[1, 2]]), new Set([1]), Uint8Array.of(1), Int8Array.of(1), Uint8Array.of(2)],
  ];
  expect(new Set(values.map(digestOf)).size).toBe(values.length);
});
