import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import type { BlockStatus } from "@blockyard/core/engine";
import { readHistory } from "@blockyard/journal";
import type { ResultPromise } from "execa";
import fc from "fast-check";
import { expect } from "vitest";

// What the local tests and those on the real cluster both put a run through.

export type Running = ResultPromise<{ reject: false }>;

export const runDirIn = (dir: string): string => join(dir, ".blockyard/run.yaml");

export function linesOf(dir: string, name: string): string[] {
  const path = join(dir, name);
  return existsSync(path) ? readFileSync(path, "utf8").split("\n").filter(Boolean) : [];
}

export function blocksOf(dir: string): BlockStatus[] {
  return [...readHistory(runDirIn(dir)).blocks.values()];
}

export async function kill(running: Running): Promise<void> {
  running.kill("SIGKILL");
  await running;
}

/**
 * Three stages, of commands and calls. Each task notes in effects.log that it began and that it ended.
 * The last waits for `killRepeatedly` to finish.
 */
export function pipeline(executor: string, rows: number): Record<string, string> {
  return {
    "run.yaml": `
executors:
  cpu: ${executor}
tasks:
  grow:
    matrix: { n: { from: 1, to: ${rows} } }
    run: echo "began grow $n" >>effects.log; sleep 0.$((n % 5))5; echo "ended grow $n" >>effects.log
  square:
    each: grow
    needs: [grow]
    call: ./steps.mjs#square
  total:
    needs: [square]
    call: ./steps.mjs#total
`,
    "steps.mjs": `
import { appendFileSync, existsSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
async function noted(name, ms, value) {
  appendFileSync("effects.log", "began " + name + "\\n");
  if (ms) await sleep(ms);
  while (name === "total" && !existsSync("finish")) await sleep(50);
  appendFileSync("effects.log", "ended " + name + "\\n");
  return value;
}
export const square = ({ n }) => noted("square " + n, (n % 3) * 100, n * n);
export const total = (_, needs) => noted("total", 100, needs.reduce((sum, { value }) => sum + value, 0));
`,
  };
}

/**
 * Starts the pipeline `kills` times. Each is killed after a seeded amount of progress and then a seeded delay, so the
 * kills are spread over the work on a machine of any speed. A quarter come during start-up.
 */
export async function killRepeatedly(dir: string, start: () => Running, seed: number, kills: number): Promise<void> {
  const moment = fc.noBias(fc.tuple(fc.integer({ min: -7, max: 24 }), fc.integer({ min: 0, max: 300 })));
  for (const [moreEffects, delayMs] of fc.sample(moment, { seed, numRuns: kills })) {
    const starts = readHistory(runDirIn(dir)).starts.length;
    const effects = linesOf(dir, "effects.log").length + moreEffects;
    const running = start();
    const isDue = (): boolean => {
      const lines = linesOf(dir, "effects.log");
      const begun = readHistory(runDirIn(dir)).starts.length > starts;
      return running.exitCode !== null || (begun && (lines.length >= effects || lines.includes("began total")));
    };
    await expect.poll(isDue, { interval: 20, message: `seed ${seed}` }).toBe(true);
    await sleep(delayMs);
    await kill(running);
    const { signal, stderr } = await running;
    expect(signal, `seed ${seed}: ${stderr}`).toBe("SIGKILL");
  }
  writeFileSync(join(dir, "finish"), "");
}

export async function expectPipelineDoneOnce(dir: string, rows: number, results: Running): Promise<void> {
  const numbers = Array.from({ length: rows }, (_, at) => at + 1);
  const tasks = [...numbers.flatMap((n) => [`grow ${n}`, `square ${n}`]), "total"];
  expect(linesOf(dir, "effects.log").sort()).toEqual(
    tasks.flatMap((task) => [`began ${task}`, `ended ${task}`]).sort(),
  );
  const lines = String((await results).stdout).split("\n");
  expect(lines).toHaveLength(tasks.length);
  expect(JSON.parse(lines.at(-1) as string).value).toBe(numbers.reduce((sum, n) => sum + n * n, 0));
  expect(blocksOf(dir).filter(({ state }) => state !== "ended")).toEqual([]);
}

/** Tasks that note their start, then wait for a file named `go`. */
export function gated(executor: string, tasks: number, lease = "5m"): Record<string, string> {
  return {
    "run.yaml": `
lease: ${lease}
executors:
  cpu: ${executor}
tasks:
  wait:
    matrix: { n: { from: 1, to: ${tasks} } }
    run: echo $n >>began.log; until [[ -e go ]]; do sleep 0.1; done; echo $n >>ended.log; echo "result $n"
`,
  };
}

export async function untilBegun(dir: string, tasks: number): Promise<void> {
  await expect.poll(() => linesOf(dir, "began.log")).toHaveLength(tasks);
}
