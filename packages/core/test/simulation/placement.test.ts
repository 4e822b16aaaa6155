import { expect, test, vi } from "vitest";
import type { NodePool } from "../../src/resources/node-pool.js";
import { workOfLength } from "../../src/simulation/manager.js";
import { HOUR, MINUTE, run, SECOND } from "./harness.js";

const oneNode = { node: { cores: 8, gpus: 2 }, scaling: { maxBlocks: 1, minBlocks: 1 } };

function warm(sketch = oneNode) {
  const r = run(sketch);
  r.advance(MINUTE);
  return r;
}

test("higher priority runs first, and the oldest among equals", () => {
  const r = run({ node: { cores: 1 }, scaling: { maxBlocks: 1 } });
  const order: number[] = [];
  [0, 5, 0, -1, 5].forEach(
    (priority, i) => void r.submit(SECOND, { priority, name: `n${i % 2}` }, () => order.push(i)),
  );
  r.finish();
  expect(order).toEqual([1, 4, 0, 2, 3]);
});

test("a large task starts once the tasks running at its turn have ended, though small ones keep coming", () => {
  const r = warm();
  const again = () => r.elapsedMs() < HOUR && r.submit(MINUTE, {}, again);
  for (let i = 1; i <= 8; i++) r.submit(i * 7 * SECOND, {}, again);
  r.advance(SECOND);
  const large = r.submit(SECOND, { name: "large", needs: { cores: 8 } });
  r.finish();
  expect(large.settledAtMs).toBeCloseTo(MINUTE + 57 * SECOND, -2);
});

test("others use what a blocked task will not need, or end before it could start", () => {
  const r = warm();
  r.submit(HOUR, { name: "holder", needs: { gpus: 2, cores: 1, walltimeMs: 61 * MINUTE } });
  r.advance(SECOND);
  const blocked = r.submit(MINUTE, { name: "blocked", needs: { gpus: 1, cores: 6 } });
  const open = r.submitMany(4, 2 * HOUR, { name: "open-ended" });
  const brief = r.submit(MINUTE, { name: "brief", needs: { cores: 4, walltimeMs: 2 * MINUTE } });
  r.finish();
  expect(brief.settledAtMs).toBeLessThan(3 * MINUTE);
  expect(blocked.settledAtMs).toBeCloseTo(62 * MINUTE, -3);
  expect(open.filter(({ settledAtMs = 0 }) => settledAtMs < 122 * MINUTE)).toHaveLength(2);
});

test("tasks sent ahead come back from behind a long one", () => {
  const r = run({ node: { cores: 2 }, scaling: { maxBlocks: 1 } });
  r.submitMany(500, 0.1);
  r.submit(HOUR);
  const after = r.submitMany(500, 0.1);
  r.advance(20 * SECOND);
  expect(after.every(({ runs, settled }) => runs === 1 && settled?.attempts === 1)).toBe(true);
});

test("tasks sent ahead are recalled for a higher priority", () => {
  const r = run({ node: { cores: 1 }, scaling: { maxBlocks: 1 } });
  r.submitMany(2000, 1);
  r.advance(13 * SECOND);
  const sinceMs = r.elapsedMs();
  const urgent = r.submit(1, { priority: 1 });
  r.finish();
  expect((urgent.settledAtMs ?? Infinity) - sinceMs).toBeLessThan(5);
});

test("a task goes to the smallest executor that it fits, borrows idle room, and spares GPU nodes", () => {
  const r = run([
    { name: "gpu", node: { cores: 8, gpus: 4 }, scaling: { minBlocks: 1 } },
    { name: "large", node: { cores: 16 } },
    { name: "small", node: { cores: 8 } },
  ]);
  r.advance(MINUTE);
  const where = (needs: object) => {
    const task = r.submit(SECOND, { needs });
    r.finish();
    return task.settled?.executor;
  };
  expect(where({ cores: 9 })).toBe("large");
  expect(where({ cores: 2 })).toBe("large");
  r.advance(5 * MINUTE);
  expect(where({ cores: 2 })).toBe("small");
  expect(where({ gpus: 1 })).toBe("gpu");
  expect(() => where({ cores: 17 })).toThrow(/16 cores \/ 17 cores = 0/);
});

test("wouldFit agrees with what placement then does, and changes nothing", () => {
  const r = warm();
  r.submit(HOUR, { needs: { cores: 3 } });
  const candidates = [{ cores: 2 }, { cores: 4 }, { cores: 1 }, { cores: 9 }].map((needs) => ({ needs }));
  const before = r.engine().nodes(r.sim.clock.nowMs);
  const verdicts = r.engine().wouldFit(candidates, r.sim.clock.nowMs);
  expect(verdicts).toEqual(["fits", "busy", "fits", "never"]);
  expect(r.engine().nodes(r.sim.clock.nowMs)).toEqual(before);
  const tasks = candidates.slice(0, 3).map((options) => r.submit(MINUTE, options));
  r.advance(61 * SECOND);
  expect(tasks.map(({ settled }) => (settled ? "fits" : "busy"))).toEqual(verdicts.slice(0, 3));
});

test("a claim moves away from a node on which a reservation is taken", () => {
  const r = warm({ node: { cores: 8, gpus: 2 }, scaling: { maxBlocks: 2, minBlocks: 2 } });
  const again = () => r.elapsedMs() < HOUR && r.submit(MINUTE, {}, again);
  for (let i = 1; i <= 16; i++) r.submit(i * 3 * SECOND, {}, again);
  r.advance(SECOND);
  const large = r.submit(SECOND, { name: "large", needs: { cores: 8 } });
  r.submit(MINUTE, {}, again);
  r.advance(SECOND);
  r.engine().reserve({ needs: {}, priority: 1 }, () => {});
  r.finish();
  expect(large.settledAtMs).toBeLessThan(3 * MINUTE);
});

test("when a reservation's node goes, its tasks fail as lost, and later ones as stale", () => {
  const r = warm();
  const { reservation } = r.engine().reserve({ needs: {} }, () => {});
  r.advance(2 * SECOND);
  const codes: unknown[] = [];
  const prepared = r.engine().prepare({ name: "held", needs: {} });
  const submit = () =>
    r.engine().submit(prepared, workOfLength(HOUR), ({ error }) => codes.push(error?.code), undefined, reservation);
  submit();
  submit();
  r.advance(MINUTE);
  r.sim.scheduler.end(r.live()[0], "node-failure");
  r.finish();
  submit();
  r.finish();
  expect(codes).toEqual(["NODE_LOST", "NODE_LOST", "STALE_SLOTS"]);
});

test("thousands of unlike tasks run in order, and each costs a bounded number of tries", () => {
  const r = run({ node: { cores: 1 }, scaling: { maxBlocks: 1 } });
  const take = vi.spyOn(r.engine().state.executors.get("cpu")?.nodes as NodePool, "take");
  const order: number[] = [];
  for (let i = 0; i < 2000; i++) r.submit(1, { needs: { memoryMb: 1 + i } }, () => order.push(i));
  r.finish();
  expect(order).toEqual([...order.keys()]);
  expect(take.mock.calls.length).toBeLessThan(2000 * 100);
  expect(r.elapsedMs()).toBeLessThan(16 * SECOND);
});

test("a task behind hundreds of unlike blocked ones still gets the room that they cannot use", () => {
  const r = warm();
  for (let i = 0; i < 500; i++) r.submit(HOUR, { needs: { gpus: 2, cores: 1, memoryMb: 1 + i } });
  const plain = r.submitMany(20, SECOND, { name: "plain" });
  r.advance(10 * SECOND);
  expect(plain.every(({ settled }) => settled)).toBe(true);
});

test("a new block goes to the higher priority, however many unlike tasks have it", () => {
  const r = run({ node: { cores: 200, memoryMb: 100_000 }, scaling: { maxBlocks: 1 } });
  const urgent = Array.from({ length: 200 }, (_, i) => r.submit(MINUTE, { needs: { memoryMb: 1 + i }, priority: 1 }));
  r.submitMany(200, MINUTE, { name: "other" });
  r.advance(80 * SECOND);
  expect(r.tasks.filter(({ settled }) => settled)).toEqual(urgent);
});
