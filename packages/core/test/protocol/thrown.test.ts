import { expect, test } from "vitest";
import { decodeThrown, encodeThrown } from "../../src/protocol/thrown.js";

const carry = (thrown: unknown) => decodeThrown(encodeThrown(thrown));

test("an error keeps its name, stack, fields and causes", () => {
  class FitError extends Error {
    override name = "FitError";
    code = "E_FIT";
  }
  const error = new FitError("diverged", { cause: new AggregateError([new TypeError("a"), 2], "both") });
  const carried = carry(error) as FitError & { cause: AggregateError };
  expect(carried).toBeInstanceOf(Error);
  expect(carried).toMatchObject({ name: "FitError", message: "diverged", code: "E_FIT", stack: error.stack });
  expect(carried.cause.errors).toEqual([expect.any(TypeError), 2]);
});

test("what is not an error travels as itself", () => {
  for (const value of [undefined, null, "text", { value: 1 }, [1, 2]]) expect(carry(value)).toEqual(value);
});

test("what cannot be cloned, loops or is huge travels as its description", () => {
  const error = Object.assign(new Error("odd"), { retry() {}, data: new Uint8Array(2 ** 21) });
  error.cause = error;
  const carried = carry(error) as Record<string, string>;
  expect(carried).toMatchObject({ message: "odd", retry: "[Function: retry]", cause: "Error: odd" });
  expect(carried.data).toMatch(/^Uint8Array\(2097152\)/);
});
