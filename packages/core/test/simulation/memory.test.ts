import { expect, test } from "vitest";
import { type ExecutorSketch, MINUTE, run } from "./harness.js";

/** A run whose tasks run out of memory below `needMb`, and the memory that each attempt was given. */
function needing(needMb: number, sketches: ExecutorSketch | ExecutorSketch[] = {}) {
  const givenMb: number[] = [];
  const r = run(sketches, {
    failure: (_attempt, { memoryMb }) => (givenMb.push(memoryMb) && memoryMb < needMb ? "OUT_OF_MEMORY" : undefined),
  });
  return { ...r, givenMb };
}

test("each retry after running out of memory has twice as much", () => {
  const r = needing(5000);
  r.submit(MINUTE, { needs: { memoryMb: 1500 }, retries: 5 });
  expect(r.finish()).toEqual(["succeeded"]);
  expect(r.givenMb).toEqual([1500, 3000, 6000]);
});

test("the doubling ends at the largest node, and the task then says that none can give it more", () => {
  const r = needing(Infinity);
  const task = r.submit(MINUTE, { needs: { memoryMb: 6000 }, retries: 9 });
  expect(r.finish()).toEqual(["OUT_OF_MEMORY"]);
  expect(r.givenMb).toEqual([6000, 12_000, 16_384]);
  expect(task.settled?.error?.message).toContain("no node can give it more");
});

test("it ends at what nodes were measured to have, where the hint promised more", () => {
  const r = needing(15_000, { layout: { hints: { cores: 4, memoryMb: 17_000 } } });
  r.submit(MINUTE, { needs: { memoryMb: 9000 }, retries: 1 });
  expect(r.finish()).toEqual(["succeeded"]);
  expect(r.givenMb).toEqual([9000, 16_384]);
});

test("only executors that the task fits count towards the largest node", () => {
  const executors = [
    { name: "gpu", node: { gpus: 1 } },
    { name: "large", node: { memoryMb: 500_000 } },
  ];
  const gpu = needing(15_000, executors);
  gpu.submit(MINUTE, { needs: { memoryMb: 9000, gpus: 1 }, retries: 1 });
  expect(gpu.finish()).toEqual(["succeeded"]);
  expect(gpu.givenMb).toEqual([9000, 16_384]);
});

test("a retry moves to an executor with larger nodes", () => {
  const r = needing(17_000, [{ name: "small" }, { name: "large", node: { memoryMb: 500_000 } }]);
  const task = r.submit(MINUTE, { needs: { memoryMb: 9000 }, retries: 1 });
  r.finish();
  expect(task.settled).toMatchObject({ state: "succeeded", executor: "large", attempts: 2 });
});
