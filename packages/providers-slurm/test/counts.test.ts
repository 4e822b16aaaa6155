import fc from "fast-check";
import { expect, test } from "vitest";
import { expandCounts } from "../src/counts.js";

test("counts repeat as written", () => {
  const property = fc.property(
    fc.array(fc.tuple(fc.nat(256), fc.integer({ min: 1, max: 5 })), { minLength: 1 }),
    (runs) => {
      const text = runs.map(([count, times]) => (times > 1 ? `${count}(x${times})` : count)).join();
      expect(expandCounts(text)).toEqual(runs.flatMap(([count, times]) => Array(times).fill(count)));
    },
  );
  fc.assert(property, { seed: 6 });
  expect(() => expandCounts("4(x")).toThrow(/not a Slurm list of counts/);
});
