import { expect, test } from "vitest";
import { checkpointSchema } from "../../src/resources/checkpoint.js";
import { between, seeded } from "../../src/simulation/random.js";
import { type ExecutorSketch, executor, HOUR, MINUTE, run, SECOND } from "./harness.js";

type Run = ReturnType<typeof run>;
const both = { executor: ["a", "b"] };
const pool = (a: ExecutorSketch, b: ExecutorSketch = {}, ...more: ExecutorSketch[]) =>
  run([{ name: "b", ...b }, { name: "a", ...a }, ...more], { tickMs: 30 * SECOND });
const jobsOf = (r: Run) =>
  r
    .jobs()
    .map(({ block }) => block.executor)
    .sort()
    .join("");
const stuck = { cluster: { queueWaitMs: () => 100 * HOUR } };

test("work that the first executor can take stays there", () => {
  const r = pool({ cluster: { queueWaitMs: () => MINUTE } });
  r.submitMany(12, HOUR, both);
  r.finish();
  expect(jobsOf(r)).toBe("aaa");
});

test("what is beyond the cap of each goes to the next at once, and no more than that", () => {
  const r = pool({ scaling: { maxBlocks: 2 } }, { scaling: { maxBlocks: 1 } }, { name: "c", node: { gpus: 1 } });
  r.submitMany(18, HOUR, { executor: ["a", "b", "c"] });
  r.finish(HOUR + MINUTE);
  expect(jobsOf(r)).toBe("aabcc");
});

test("tasks that name no list do not overflow, and the room that they need is not counted on", () => {
  const r = pool({ scaling: { maxBlocks: 1 } });
  r.submitMany(8, HOUR, { name: "pinned", executor: "a" });
  r.advance(10 * MINUTE);
  expect(jobsOf(r)).toBe("a");
  const other = pool({ scaling: { maxBlocks: 1 } });
  other.submitMany(4, HOUR, { name: "pinned", executor: "a" });
  other.submitMany(4, HOUR, both);
  other.finish(HOUR + MINUTE);
});

test("jobs that sit in the queue overflow, and are cancelled once the work has started elsewhere", () => {
  const r = pool({ ...stuck, scaling: { overflowAfter: "10m" } });
  r.submitMany(8, HOUR, both);
  r.advance(9 * MINUTE);
  expect(jobsOf(r)).toBe("aa");
  r.advance(MINUTE + 5 * SECOND);
  expect(r.status().waits[0]?.reason).toMatch(/^2 blocks on the way \(Priority\)\. Overflowing to b: 2 blocks on/);
  r.advance(MINUTE);
  expect(r.live().map(({ block }) => block.executor)).toEqual(["b", "b"]);
  r.finish();
  expect(jobsOf(r)).toBe("aabb");
});

test("the first executor keeps its place in the queue, and if it starts first the overflow is cancelled", () => {
  const r = pool({ cluster: { queueWaitMs: () => 20 * MINUTE } }, stuck);
  const tasks = r.submitMany(8, HOUR, both);
  r.advance(22 * MINUTE);
  expect(r.live().map(({ block }) => block.executor)).toEqual(["a", "a"]);
  r.finish();
  expect([jobsOf(r), ...new Set(tasks.map(({ settled }) => settled?.executor))]).toEqual(["aabb", "a"]);
});

test.each<[string, ExecutorSketch]>([
  ["is busy", { cluster: { refuse: () => ({ type: "busy", message: "!" }) } }],
  ["rejects the job", { cluster: { refuse: () => ({ type: "rejected", message: "!" }) } }],
  ["is closed by its schedule", { scaling: { schedule: [{ cron: "* * * * *", maxBlocks: 0 }] } }],
  ["has hours for one block", { layout: { walltimeMs: 2 * HOUR }, scaling: { maxNodeHours: 2 } }],
  ["has blocks too small", { layout: { hints: {} }, node: { cores: 1 } }],
])("work overflows from an executor that %s", (_, sketch) => {
  const r = pool(sketch);
  r.submitMany(6, HOUR, { ...both, needs: { cores: 2 } });
  expect(r.finish(HOUR + 5 * MINUTE)).toEqual(["succeeded"]);
});

test("a later executor whose blocks are too short for a task is left out, and the task still runs", () => {
  const short = { layout: { walltimeMs: 61 * MINUTE }, cluster: { startupMs: 2 * MINUTE } };
  const r = pool({ cluster: { queueWaitMs: () => 3 * HOUR } }, short);
  r.submit(MINUTE, { ...both, needs: { walltimeMs: HOUR } });
  expect(r.finish()).toEqual(["succeeded"]);
  expect(jobsOf(r)).toBe("abbb");
});

test("bursts that the first executor clears before a job could start submit nothing to the next", () => {
  const r = pool({ scaling: { maxBlocks: 1, minBlocks: 1 } }, stuck);
  r.submitMany(4, SECOND, both);
  for (let burst = 0; burst < 20; burst++) {
    r.advance(2 * MINUTE);
    r.submitMany(40, SECOND, both);
  }
  r.finish();
  expect(jobsOf(r)).toBe("a");
});

test.each([
  ["on another host", "elsewhere", "a"],
  ["on the same host", "simulated", "b"],
])("a task that has saved its state carries on where it can read it, given an executor %s", (_, hostName, last) => {
  const waits = [SECOND];
  const a = { name: "a", layout: { walltimeMs: HOUR }, cluster: { queueWaitMs: () => waits.shift() ?? 3 * HOUR } };
  const b = executor({ name: "b" });
  const executors = [executor(a), { ...b, policy: { ...b.policy, hostName } }];
  const r = run([], { executors, tickMs: MINUTE });
  const task = r.submit(90 * MINUTE, { ...both, needs: { checkpoint: checkpointSchema.parse(true) } });
  expect(r.finish()).toEqual(["succeeded"]);
  expect(task.settled).toMatchObject({ executor: last, attempts: 2 });
});

test("only the tasks that a limit allows overflow", () => {
  const r = run([{ name: "a", scaling: { maxBlocks: 1 } }, { name: "b" }], { limits: { seat: 6 } });
  r.submitMany(60, MINUTE, { ...both, uses: { seat: 1 } });
  r.finish(11 * MINUTE);
  expect(jobsOf(r)).toBe("ab");
});

test("as queues move and blocks expire, jobs are not cancelled and asked for in turn", () => {
  for (let seed = 0; seed < 6; seed++) {
    const random = seeded(seed);
    const sketch = (mostMs: number) => ({
      layout: { walltimeMs: HOUR },
      scaling: { maxBlocks: 4 + (seed % 3) * 4 },
      cluster: { queueWaitMs: () => between(random, SECOND, mostMs) },
    });
    const r = pool(sketch(seed % 2 ? 4 * MINUTE : HOUR), sketch(30 * MINUTE));
    for (let n = 0; n < 60 + 40 * seed; n++) {
      const executor = n % 5 === 4 ? ["b", "a"] : ["a", "b"];
      r.submit(between(random, MINUTE, 25 * MINUTE), { name: `kind ${n % 3}`, executor });
    }
    r.engine().seal();
    expect(r.finish()).toEqual(["succeeded"]);
    for (const name of "ab") {
      const jobs = r.jobs().filter(({ block }) => block.executor === name);
      const cancelledAtMs = jobs.flatMap(({ startedAtMs, endedAtMs }) => (startedAtMs ? [] : (endedAtMs ?? [])));
      const again = jobs.filter(({ submittedAtMs }) => submittedAtMs > Math.min(...cancelledAtMs));
      // With one executor too, the last tasks may turn out to need one more block.
      expect(again.length, `seed ${seed}, executor ${name}`).toBeLessThan(2);
    }
  }
});
