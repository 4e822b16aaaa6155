import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { BlockyardError } from "../src/errors.js";
import {
  formatDuration,
  formatMemory,
  parseDurationMs,
  parseMemoryMb,
  plural,
  spellDuration,
  spellMemory,
} from "../src/units.js";

const seeded = { seed: 2 };
const scraps = fc.string({ unit: fc.constantFrom(..."0123456789.:- kmgtibdhse"), maxLength: 24 });

describe("memory", () => {
  test.each(["24GB", "24GiB", "24g", "24G", " 24 GiB ", "24Gi", "24", 24, "24576M"])("%j is 24 GiB", (text) => {
    expect(parseMemoryMb(text)).toBe(24 * 1024);
  });

  test.each([
    ["1.5g", 1536],
    [0.5, 512],
    ["1T", 1024 ** 2],
    ["1k", 1],
    ["1e+05M", 100_000],
    ["2E+00G", 2048],
    [999, 999 * 1024],
  ])("%j is %i MiB", (text, mb) => {
    expect(parseMemoryMb(text)).toBe(mb);
  });

  test.each([
    [24_000, /probably megabytes. Add a unit: 24000M/],
    ["1000", /Add a unit/],
    ["0G", /no memory at all/],
    ["-2G", /not an amount of memory/],
    ["2 gigs", /Write it like 512M/],
    ["", /not an amount/],
    [Number.NaN, /not an amount/],
    [`${"9".repeat(400)}G`, /more memory than any node has/],
  ])("%j is refused", (text, message) => {
    expect(() => parseMemoryMb(text)).toThrow(message);
  });

  test("is spelt exactly, and formatted to within a hundredth of a GiB", () => {
    const property = fc.property(fc.integer({ min: 1, max: 2 ** 24 }), (mb) => {
      expect(parseMemoryMb(spellMemory(mb))).toBe(mb);
      expect(Math.abs(parseMemoryMb(formatMemory(mb)) - mb)).toBeLessThan(10.24);
    });
    fc.assert(property, seeded);
  });
});

describe("time", () => {
  test.each([
    ["90s", 90],
    ["1h30m", 5400],
    ["1h 30min", 5400],
    ["1.5 hours", 5400],
    ["2d", 172_800],
    ["01:30:00", 5400],
    ["100:00:00", 360_000],
    ["1-12:00:00", 129_600],
    ["250ms", 0.25],
    ["1e+05s", 100_000],
    ["0s", 0],
  ])("%j is %d s", (text, seconds) => {
    expect(parseDurationMs(text)).toBe(seconds * 1000);
  });

  test.each([
    ["10:00", /could be hours or minutes. Write 10h or 10m$/],
    ["01:30", /Write 1h30m or 1m30s$/],
    [90, /no unit. Write 90s, 90m or 90h/],
    ["1h30", /not a length of time/],
    ["1 month", /not a length of time/],
    ["00:61:00", /not a length of time/],
    ["-5m", /not a length of time/],
    ["", /not a length of time/],
    ["1e999s", /more than a hundred years/],
    ["99999999d", /more than a hundred years/],
  ])("%j is refused", (text, message) => {
    expect(() => parseDurationMs(text)).toThrow(message);
  });

  test.each([
    [12, "12ms"],
    [999.6, "1s"],
    [59_960, "1m"],
    [5_400_000, "1h30m"],
    [3_601_000, "1h"],
    [129_600_000, "1d12h"],
  ])("%d ms is shown as %s", (ms, text) => {
    expect(formatDuration(ms)).toBe(text);
  });

  test("is spelt exactly, and formatted to within a twentieth", () => {
    const property = fc.property(fc.oneof(fc.nat(100_000), fc.nat(2 ** 31 - 1)), (ms) => {
      expect(parseDurationMs(spellDuration(ms))).toBe(ms);
      expect(Math.abs(parseDurationMs(formatDuration(ms)) - ms)).toBeLessThanOrEqual(ms / 20);
    });
    fc.assert(property, seeded);
  });
});

test.each([parseMemoryMb, parseDurationMs])("%o gives a whole number or says what is wrong", (parse) => {
  const property = fc.property(fc.oneof(scraps, fc.string(), fc.double()), (text) => {
    let outcome: unknown;
    try {
      outcome = parse(text);
    } catch (error) {
      outcome = error;
    }
    expect(outcome instanceof BlockyardError || (Number.isSafeInteger(outcome) && Number(outcome) >= 0)).toBe(true);
  });
  fc.assert(property, { ...seeded, numRuns: 1000 });
});

test("counts are written with their noun", () => {
  expect([0, 1, 12_000].map((count) => plural(count, "task"))).toEqual(["0 tasks", "1 task", "12,000 tasks"]);
});
