import { closeSync, fstatSync, readSync, writeSync } from "node:fs";
import fc from "fast-check";
import { expect, test } from "vitest";
import { openScratchFile } from "../src/workers/pipes.js";
import { appendResult, ResultLog } from "../src/workers/result-log.js";
import type { Outcome } from "../src/workers/runner.js";

const bytes = fc.uint8Array().map((array) => Buffer.from(array));
const value = fc.oneof(fc.constantFrom(undefined, null, true), fc.double(), fc.string({ unit: "binary" }), bytes);
const outcomes = fc.array(fc.record({ ms: fc.double({ min: 0, max: 1e6 }), value }, { noNullPrototype: true }));

test("a reader that catches the worker in mid-write gets each result once, and whole", () => {
  const property = fc.property(outcomes, fc.integer({ min: 1, max: 40 }), (written, step) => {
    const source = openScratchFile();
    for (const { ms, value } of written) expect(appendResult(source, ms, value)).toBe(true);
    const all = Buffer.alloc(fstatSync(source).size);
    readSync(source, all, 0, all.length, 0);
    closeSync(source);

    const log = new ResultLog(openScratchFile());
    const read: Outcome[] = [];
    for (let start = 0; start < all.length; start += step) {
      writeSync(log.descriptor, all.subarray(start, start + step));
      log.read((outcome) => read.push(outcome));
    }
    log.close();
    expect(read).toEqual(written);
  });
  fc.assert(property, { seed: 5, numRuns: 50 });
});

test("a record that a full disk has torn does not spoil the next batch", () => {
  const log = new ResultLog(openScratchFile());
  const read: Outcome[] = [];
  writeSync(log.descriptor, Buffer.from([8, 0, 0, 0, 1]));
  log.read((outcome) => read.push(outcome));
  log.tidy();
  appendResult(log.descriptor, 1, "next");
  log.read((outcome) => read.push(outcome));
  log.close();
  expect(read).toEqual([{ ms: 1, value: "next" }]);
});
