import fc from "fast-check";
import { expect, test } from "vitest";
import { block } from "../../../journal/test/helpers.js";
import { html } from "../../src/report/common/markup.js";
import {
  type Course,
  type EndedAttempt,
  periodsOf,
  shareOfHeld,
  Tallies,
  timelineOf,
} from "../../src/report/timeline.js";

const HOUR = 3_600_000;

const holding = (cores: number, fields = {}) => ({
  ...block({ cores, submittedAtMs: 0, startedAtMs: 0, ...fields }),
  endedAtMs: HOUR,
});
const lineOf = ({ attempts = [], ...rest }: Partial<Omit<Course, "attempts">> & { attempts?: EndedAttempt[] }) => {
  const none = { loads: [], blocks: [], succeeded: new Tallies(), failed: new Tallies() };
  return timelineOf([0, HOUR], { ...none, attempts: () => attempts, ...rest });
};
const mean = (values: number[]): number => values.reduce((sum, value) => sum + value) / (values.length - 1);

test("attempts that are recorded late, in batches, lose no core-time and never exceed what is held", () => {
  const lane = fc.array(fc.nat(HOUR / 20), { maxLength: 20 });
  const property = fc.property(lane, lane, fc.integer({ min: 1, max: HOUR }), (one, other, batchMs) => {
    const attempts = [one, other].flatMap((lengths) => {
      let endMs = 0;
      return lengths.map((ms) => {
        endMs += ms;
        return { endMs: Math.min(HOUR, Math.ceil(endMs / batchMs) * batchMs), ms, cores: 1 };
      });
    });
    const { grantedCores } = lineOf({ attempts, blocks: [holding(2)] });
    expect(Math.max(...grantedCores)).toBeLessThanOrEqual(2);
    expect(mean(grantedCores)).toBeCloseTo(attempts.reduce((sum, { ms }) => sum + ms, 0) / HOUR, 2);
  });
  fc.assert(property, { seed: 1 });
});

test("cores are as a coordinator saw them, else by the attempts, and busy only where that was measured", () => {
  const loads = [{ type: "load", at: HOUR / 2, ms: HOUR / 2, granted_cores: 6, busy_cores: 3 }] as const;
  const line = lineOf({ loads, attempts: [{ endMs: HOUR, ms: HOUR, cores: 2 }], blocks: [holding(8)] });
  expect([100, 500].map((step) => [line.grantedCores[step], line.busyCores[step]])).toEqual([
    [6, 3],
    [2, null],
  ]);
  expect([shareOfHeld([line], "grantedCores"), shareOfHeld([line], "busyCores")]).toEqual([0.5, 0.375]);
});

test("a block is queued, then holds cores and costs node-hours, as `status` counts them", () => {
  const line = lineOf({ blocks: [holding(16, { nodes: 4, startedAtMs: HOUR / 2, suspendedMs: HOUR / 4 })] });
  const at = (step: number): unknown[] => [line.queuedBlocks[step], line.runningBlocks[step], line.heldCores[step]];
  expect([at(100), at(500)]).toEqual([
    [1, 0, 0],
    [0, 1, 16],
  ]);
  expect(line.nodeHours.at(-1)).toBeCloseTo(1);
});

test("long pauses split a run into a bounded number of periods", () => {
  const spans = [
    [0, HOUR],
    [HOUR + 1000, 2 * HOUR],
    [48 * HOUR, 49 * HOUR],
  ] as const;
  expect(periodsOf(spans)).toEqual([[0, 2 * HOUR], spans[2]]);
  const many = periodsOf(Array.from({ length: 100 }, (_, day) => [day * 24 * HOUR, day * 24 * HOUR + 1] as const));
  expect([many.length, many[0]?.[0], many.at(-1)?.[1]]).toEqual([12, 0, 99 * 24 * HOUR + 1]);
});

test("whatever is filled into markup stays text", () => {
  expect(html`<p title="${'"'}">${["<b>&", html`<i>${0}</i>`, undefined]}</p>`.text).toBe(
    '<p title="&#34;">&#60;b&#62;&#38;<i>0</i></p>',
  );
});
