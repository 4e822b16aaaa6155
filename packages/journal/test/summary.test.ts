import { createHash } from "node:crypto";
import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { addRecord, emptySummary, SUMMARY_VERSION } from "../src/summary.js";
import { EVERY_RECORD } from "./every-record.js";

test("every type and field of record has a sample in every-record.ts", () => {
  const source = readFileSync(new URL("../src/records.ts", import.meta.url), "utf8");
  const names = [...source.matchAll(/^ {2}readonly (?:type: "(.+)"|(\w+))/gm)].map(([, type, field]) => type ?? field);
  expect(names).toContain("peak_memory_mb");
  expect(names.filter((name) => !JSON.stringify(EVERY_RECORD).includes(`"${name}":`))).toEqual([]);
});

// An index that an earlier build saved is trusted while the version is the same, so the two must change together.
test("what is made of the same records changes only with SUMMARY_VERSION", () => {
  const summary = emptySummary();
  for (const [at, record] of Object.values(EVERY_RECORD).entries()) addRecord(summary, record, at * 100, 99);
  const text = JSON.stringify({ ...summary, starts: summary.starts.length, records: undefined }, (_, value) =>
    value instanceof Map ? [...value] : value,
  );
  const digests = ["", "a8b779b3db51"];
  const remedy = "Raise SUMMARY_VERSION, and add this digest to the end of the list";
  expect(createHash("sha256").update(text).digest("hex").slice(0, 12), remedy).toBe(digests[SUMMARY_VERSION]);
});
