import fc from "fast-check";
import { expect, test } from "vitest";
import { parseSpread } from "../../src/simulate/scenario.js";

const seeded = { seed: 1, numRuns: 200 };

test("a range of times reads the same in either order, and a single time is both its bounds", () => {
  const property = fc.property(fc.nat(5000), fc.nat(5000), (a, b) => {
    expect(parseSpread(`${a}s..${b}s`)).toEqual([Math.min(a, b) * 1000, Math.max(a, b) * 1000]);
    expect(parseSpread(`${a}m`)).toEqual([a * 60_000, a * 60_000]);
  });
  fc.assert(property, seeded);
});

test("any other text gives two ordered times or a configuration error", () => {
  const text = fc.array(fc.constantFrom("..", ".", "1", "30", "m", "h", ":", " ", "-")).map((parts) => parts.join(""));
  const property = fc.property(text, (typed) => {
    try {
      const [low, high] = parseSpread(typed);
      return low >= 0 && low <= high && Number.isFinite(high);
    } catch (error) {
      return (error as { code?: string }).code === "INVALID_CONFIG";
    }
  });
  fc.assert(property, seeded);
});
