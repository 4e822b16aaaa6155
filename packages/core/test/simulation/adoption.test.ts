import { expect, test } from "vitest";
import { recoverResults } from "../../src/engine/adoption.js";
import type { Manager } from "../../src/engine/model/grant.js";
import { type Hello, PROTOCOL_VERSION } from "../../src/protocol/messages.js";
import { workOfLength } from "../../src/simulation/manager.js";
import type { Settled } from "../../src/tasks/types.js";
import { HOUR, MINUTE, run, SECOND } from "./harness.js";

/** Kills the coordinator, and after a while starts another and submits the same keys to it. */
function restart(r: ReturnType<typeof run>, afterMs: number, lengthMs: number, fingerprint = "") {
  r.sim.kill();
  r.advance(afterMs);
  const engine = r.sim.start();
  const settled: Settled[] = [];
  const prepared = engine.prepare({ name: "task", needs: {} });
  for (const key of r.tasks.keys()) {
    engine.submit(prepared, workOfLength(lengthMs), (one) => settled.push(one), { key: String(key), fingerprint });
  }
  r.finish();
  return settled;
}

test("running tasks and queued jobs are taken back, not started again", () => {
  let job = 0;
  const r = run({ cluster: { queueWaitMs: () => (job++ === 0 ? SECOND : 20 * MINUTE) } });
  r.submitMany(8, HOUR);
  r.advance(5 * MINUTE);
  expect(restart(r, MINUTE, HOUR).map(({ value }) => value)).toEqual(["0", "1", "2", "3", "4", "5", "6", "7"]);
  expect(r.tasks.map(({ runs }) => runs)).toEqual(Array(8).fill(1));
  expect(r.jobs()).toHaveLength(2);
});

test("results that a manager saved before it left are collected, and its hours are counted as it ran them", () => {
  const r = run();
  r.submitMany(4, 10 * MINUTE);
  r.advance(MINUTE);
  expect(restart(r, 10 * HOUR, 10 * MINUTE)).toHaveLength(4);
  expect(r.tasks.map(({ runs }) => runs)).toEqual([1, 1, 1, 1]);
  expect(r.jobs()).toHaveLength(1);
  expect(r.status().nodeHours).toBeCloseTo(r.sim.scheduler.nodeMs / HOUR, 2);
});

test("the attempt of a task that has since changed is stopped, and the new one runs", () => {
  const r = run();
  r.submit(HOUR);
  r.advance(MINUTE);
  expect(restart(r, SECOND, MINUTE, "changed")).toMatchObject([{ state: "succeeded", ms: MINUTE }]);
  r.advance(2 * HOUR);
  expect(r.tasks[0]?.runs).toBe(1);
});

test("a result is not taken for another task's, though its attempt has the same number", () => {
  const r = run();
  const task = r.submit(HOUR);
  r.advance(MINUTE);
  const [{ id, block, attempts }] = [...r.engine().state.managers.values()] as [Manager];
  const [attempt] = attempts.keys();
  const results = [{ attempt, ms: 1, value: "a copy's", identity: { key: "0", fingerprint: "edited" } }];
  const hello = {
    type: "hello",
    version: PROTOCOL_VERSION,
    block: block.id,
    manager: id,
    lastId: 0,
    lanes: [],
    results,
  };
  r.engine().handle({ type: "message", manager: id, message: hello as unknown as Hello }, r.sim.clock.nowMs);
  r.sim.wake();
  r.finish();
  expect(task.settled?.value).toBe("0");
});

test("a saved result keeps its stamps", () => {
  const r = run();
  const stamps = { before: [["input", "times", "contents"] as const] };
  const identity = { key: "0", fingerprint: "" };
  recoverResults(r.engine().state, [{ attempt: 1, ms: 1, identity, stamps }], { executor: "cpu" });
  const task = r.submit(HOUR);
  r.finish();
  expect([task.runs, task.settled?.stamps]).toEqual([0, stamps]);
});
