import { expect, test } from "vitest";
import { MAX_IDLE_CLASSES } from "../../src/engine/classes.js";
import { workOfLength } from "../../src/simulation/manager.js";
import type { Settled } from "../../src/tasks/types.js";
import { HOUR, MINUTE, run, SECOND } from "./harness.js";

test("a stream of tasks that all differ leaves a bounded number of classes and lengths", () => {
  const r = run({ scaling: { maxBlocks: 1 } });
  let left = 2.5 * MAX_IDLE_CLASSES;
  const next = () => left-- > 0 && r.submit(SECOND, { name: `t${left}`, needs: { walltimeMs: HOUR + left } }, next);
  next();
  expect(r.finish()).toEqual(["succeeded"]);
  const { classes, lengths } = r.engine().state;
  expect(r.tasks).toHaveLength(2.5 * MAX_IDLE_CLASSES);
  expect(Math.max(classes.size, lengths.size)).toBeLessThan(MAX_IDLE_CLASSES);
});

test.each([
  [2, "succeeded"],
  [8, "NEVER_FITS"],
])("a task of %i cores whose class was forgotten goes by the nodes measured since: %s", (cores, outcome) => {
  const r = run({ layout: { hints: {} } }, { onRan: undefined });
  const engine = r.engine();
  const early = engine.prepare({ name: "early", needs: { cores } });
  for (let i = 0; i <= MAX_IDLE_CLASSES; i++) engine.prepare({ name: `unused ${i}`, needs: {} });
  r.advance(2 * SECOND);
  expect(engine.state.classes.size).toBe(0);
  r.submit(SECOND);
  r.finish();

  const settled: Settled[] = [];
  engine.submit(early, workOfLength(SECOND), (one) => settled.push(one));
  r.finish(MINUTE);
  expect(settled.map(({ state, error }) => error?.code ?? state)).toEqual([outcome]);
  expect(r.jobs()).toHaveLength(1);
});

test("a lazy source is asked to fill one executor while another's nodes are still unmeasured", () => {
  const r = run([
    { name: "known", node: { cores: 128 }, scaling: { maxBlocks: 10 } },
    { name: "unknown", layout: { hints: {} }, cluster: { queueWaitMs: () => HOUR } },
  ]);
  r.submit(HOUR, { executor: "unknown" });
  r.advance(MINUTE);
  expect(r.engine().lookAhead).toBeGreaterThanOrEqual(1280);
});
