import { encodeValue, jsonParts } from "@blockyard/core/protocol";
import { parse } from "csv-parse/sync";
import fc from "fast-check";
import { expect, test } from "vitest";
import { csvLines, jsonLines, type Result, resultOf } from "../../src/runs/export.js";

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
const plainValue = (value: unknown): unknown => JSON.parse([...jsonParts(value)].join(""));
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
      "task,parameter.node,constructor,state,exit_code,seconds,node,attempts,value,value.e,value.list,error,cpu_seconds,peak_memory_mb",
      't,x,,succeeded,,1.5,,1,,1,"[1,2]",,,',
      "t,,c,succeeded,,1.5,,1,5,,,,,",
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

test("a value that JSON can hold is written as JSON.stringify writes it", () => {
  const property = fc.property(fc.jsonValue(), (value) => {
    expect([...jsonParts(value)].join("")).toBe(JSON.stringify(value));
  });
  fc.assert(property, { seed: 2 });
});

test("long values are written in short parts, whole, and among their neighbours", () => {
  const bytes = Buffer.alloc(2 ** 21, 200);
  const text = `="${"😀".repeat(2 ** 20)}.`;
  const values = [1, { bytes, text: `.${text}`, list: Array(2 ** 19).fill("a") }, text, 2];
  const results = values.map((value) => result({}, value));
  const [asJson, asCsv] = [[...jsonLines(results)], [...csvLines(() => results, false)]];
  expect(Math.max(...[...asJson, ...asCsv].map(({ length }) => length))).toBeLessThan(2 ** 19);
  const joined = (parts: string[]): string => Buffer.concat(parts.map((part) => Buffer.from(part))).toString();
  const lines = joined(asJson).trimEnd().split("\n");
  const expected = JSON.stringify([1, { ...(values[1] as object), bytes: [...bytes] }, text, 2]);
  expect(JSON.stringify(lines.map((line) => JSON.parse(line).value)) === expected).toBe(true);
  const table: Record<string, string>[] = parse(joined(asCsv), { columns: true });
  expect(table.map((row) => row.value).join() === `1,,'${text},2`).toBe(true);
  expect(table[1]?.["value.bytes"] === `[${bytes.join()}]` && table[1]["value.text"] === `.${text}`).toBe(true);
});

test("a value whose text would have no end costs only its own row", () => {
  let doubled: unknown = "x".repeat(1000);
  for (let level = 0; level < 60; level++) doubled = [doubled, doubled];
  expect(rows(result({}, doubled), result({}, 1))).toMatchObject([
    { value: "", error: expect.stringMatching(/same objects too many times/) },
    { value: "1", error: "" },
  ]);
});
