import { expect, test } from "vitest";
import type { BlockStatus } from "../../src/executors/status.js";
import { HOUR, MINUTE, run, START_MS } from "./harness.js";

test("the status that is published every second does not grow with the blocks that have ended", () => {
  const r = run();
  r.submit(MINUTE);
  r.advance(HOUR);
  const [first] = r.status().blocks as [BlockStatus];
  r.sim.kill();
  for (let id = 1; id <= 5000; id++) {
    const times = { startedAtMs: START_MS - HOUR, endedAtMs: START_MS };
    r.sim.recordedBlocks.set(String(id), { ...first, ...times, id: String(id) });
  }
  const engine = r.sim.start();
  const [whole, brief] = [engine.status(START_MS + HOUR), engine.briefStatus(START_MS + HOUR)];
  expect([whole.blocks.length, whole.nodeHours]).toEqual([5000, 5000]);
  expect(brief).toEqual({ ...whole, blocks: whole.blocks.slice(-100), blocksLeftOut: 4900 });
});
