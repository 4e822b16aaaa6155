import fc from "fast-check";
import { expect, test } from "vitest";
import { decodeThrown, encodeThrown } from "../../src/protocol/thrown.js";

test("an error comes back with its name, message, fields and cause", () => {
  const value = fc.oneof(fc.string(), fc.double(), fc.bigInt(), fc.array(fc.integer()));
  const property = fc.property(fc.string(), fc.string(), value, value, (name, message, code, cause) => {
    const error = Object.assign(new Error(message, { cause }), { name, code });
    const back = decodeThrown(encodeThrown(error)) as typeof error;
    expect([back.name, back.message, back.code, back.cause, back.stack]).toEqual([
      name,
      message,
      code,
      cause,
      error.stack,
    ]);
  });
  fc.assert(property, { seed: 1, numRuns: 200 });
});
