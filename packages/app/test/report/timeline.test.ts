import fc from "fast-check";
import { expect, test } from "vitest";
import { block } from "../../../journal/test/helpers.js";
import { html } from "../../src/report/markup.js";
import { periodsOf, timelineOf } from "../../src/report/timeline.js";

const HOUR = 3_600_000;

test("binning loses no task and no core-time, however short or long the tasks are", () => {
  const task = fc.tuple(fc.nat(HOUR), fc.nat(HOUR), fc.integer({ min: 1, max: 64 }));
  const property = fc.property(fc.array(task), (tasks) => {
    const ms = tasks.map(([a, b]) => Math.abs(a - b));
    const cores = tasks.map(([, , held]) => held);
    const attempts = { endMs: tasks.map(([a, b]) => Math.max(a, b)), ms, cores, failed: tasks.map(() => false) };
    const { succeeded, busyCores } = timelineOf([0, HOUR], attempts, []);
    expect(succeeded.at(-1)).toBe(tasks.length);
    const exact = ms.reduce((sum, length, at) => sum + (length * (cores[at] as number)) / HOUR, 0);
    expect(busyCores.reduce((sum, busy) => sum + busy) / (busyCores.length - 1)).toBeCloseTo(exact, 2);
  });
  fc.assert(property, { seed: 1 });
});

test("a block is queued, then holds cores and costs node-hours", () => {
  const held = { ...block({ nodes: 4, cores: 16, submittedAtMs: 0, startedAtMs: HOUR }), endedAtMs: 2 * HOUR };
  const line = timelineOf([0, 2 * HOUR], { endMs: [], ms: [], cores: [], failed: [] }, [held]);
  const at = (step: number): unknown[] => [line.queuedBlocks[step], line.runningBlocks[step], line.heldCores[step]];
  expect([at(100), at(500)]).toEqual([
    [1, 0, 0],
    [0, 1, 16],
  ]);
  expect(line.nodeHours.at(-1)).toBeCloseTo(4);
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
