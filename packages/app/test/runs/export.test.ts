import { encodeValue } from "@blockyard/core/protocol/payload";
import { parse } from "csv-parse/sync";
import fc from "fast-check";
import { expect, test } from "vitest";
import { csvLines, type Result, resultOf } from "../../src/runs/export.js";
import { plainValue } from "../../src/runs/plain-value.js";

function result(parameters: Record<string, unknown>, value?: unknown): Result {
  const task = {
    key: "t",
    fingerprint: "",
    name: "t",
    state: "succeeded",
    endedAtMs: 0,
    attempts: 1,
    ms: 1500,
  } as const;
  return resultOf({ ...task, parameters, value: encodeValue(value) }, false);
}

const csv = (...results: Result[]): string => [...csvLines(() => results, false)].join("");
const rows = (...results: Result[]): Record<string, string>[] => parse(csv(...results), { columns: true });

test.each(["=1+1", "+cmd|x", "-2+3", "@SUM(A1)", "  =A1", "\t1", "＝1"])("%j stays text in a spreadsheet", (text) => {
  expect(rows(result({ a: text }, text))).toMatchObject([{ a: `'${text}`, value: `'${text}` }]);
});

test("numbers stay numbers, negative ones too", () => {
  expect(rows(result({ charge: "-1", shift: "-2.5e-3" }, -76.4))).toMatchObject([
    { charge: "-1", shift: "-2.5e-3", value: "-76.4", seconds: "1.5" },
  ]);
});

test("any text survives, and no semicolon is left outside quotes", () => {
  const unit = fc.constantFrom("a", "é", '"', ",", ";", "\n", "\r", "=", " ");
  const property = fc.property(fc.string({ unit }), (text) => {
    expect([text, `'${text}`]).toContain(rows(result({ a: text }))[0]?.a);
    expect(csv(result({ a: text })).replace(/"[^"]*"/g, "")).not.toContain(";");
  });
  fc.assert(property, { seed: 1 });
});

test("the fields of values become columns, and a parameter never hides a column of ours", () => {
  expect(csv(result({ node: "x" }, { e: 1, list: [1, 2] }), result({ constructor: "c" }, 5))).toBe(
    [
      "task,parameter.node,constructor,state,exit_code,seconds,node,attempts,value,value.e,value.list,error",
      't,x,,succeeded,,1.5,,1,,1,"[1,2]",',
      "t,,c,succeeded,,1.5,,1,5,,,",
      "",
    ].join("\n"),
  );
});

test("what JSON cannot hold is spelled out, not dropped", () => {
  const shared = { a: 1 };
  const cycle: unknown[] = [];
  cycle.push(cycle);
  const value = [2n ** 64n, Number.NaN, new Float32Array([0.5]), new Map([["k", new Set([1])]]), new Map([[1, 2]])];
  expect(plainValue([...value, new Date(0), Object(7), cycle, [shared, shared], { valueOf: 1 }])).toEqual([
    ...["18446744073709551616", "NaN", [0.5], { k: [1] }, [[1, 2]]],
    ...["1970-01-01T00:00:00.000Z", 7, ["[circular]"], [shared, shared], { valueOf: 1 }],
  ]);
});
