import fc from "fast-check";
import { expect, test } from "vitest";
import { parseChunk } from "../src/records.js";

test("a select chunk gives back its resources, whatever its count and though a value holds =", () => {
  const resources = fc.dictionary(fc.stringMatching(/^[a-z_]{1,8}$/), fc.stringMatching(/^[\w=.]{0,8}$/));
  const property = fc.property(fc.nat(), resources, (count, named) => {
    const chunk = [count, ...Object.entries(named).map((pair) => pair.join("="))].join(":");
    expect([...parseChunk(chunk)]).toEqual(Object.entries(named));
  });
  fc.assert(property, { seed: 1, numRuns: 200 });
});
