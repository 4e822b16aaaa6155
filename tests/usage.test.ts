import { readFileSync } from "node:fs";
import { join } from "node:path";
import type { TaskEvent } from "blockyard";
import { describe, expect, test } from "vitest";
import { runCli, tempDir, writeFiles } from "./helpers.js";
import { expectFile, startIn } from "./library-yards.js";
import { LOAD, misses, totalOf, type Used } from "./usage-load.js";

interface Load {
  load(megabytes: number, seconds: number): Used & { pid: number };
  rest(): number;
  spawns(...args: string[]): string;
}

const TWO_CORES = { resources: { cores: 2 } };
const node = `'${process.execPath}' load.mjs load`;

async function measuring() {
  const dir = tempDir();
  writeFiles(dir, { "load.mjs": LOAD });
  const yard = await startIn(dir);
  const events: TaskEvent[] = [];
  yard.on("task", (event) => events.push(event));
  return { dir, yard, last: () => events.at(-1) };
}

describe.runIf(process.platform === "linux")("measured use", () => {
  test("a command, a pipeline and forked children are reported as they measure themselves", async () => {
    const { yard, last } = await measuring();
    const command = await yard.exec([process.execPath, "load.mjs", "load", "300", "1"], TWO_CORES);
    expect(misses(command, totalOf(command.stdout))).toEqual([]);
    expect(last()).toMatchObject({ cpuSeconds: command.cpuSeconds, peakMemoryMb: command.peakMemoryMb });
    // A result may be another task's argument, whose fingerprint must not vary from run to run.
    expect(Object.keys(command)).not.toContain("cpuSeconds");

    const meet = "until [ -e a.started ] && [ -e b.started ]; do sleep 0.2; done; sleep 1; touch a b";
    const pipeline = await yard.exec(`{ ${node} 150 0.7 a & ${node} 150 0.7 b; wait; } | { ${meet}; cat; }`, TWO_CORES);
    expect(misses(pipeline, totalOf(pipeline.stdout))).toEqual([]);

    const forks = "$x = 'x'; $x x= 300 * 2**20; for (1..3) { fork or sleep 1, exit } 1 while wait > 0";
    expect(misses(await yard.exec(["perl", "-e", forks], TWO_CORES), { peakMemoryMb: 300 })).toEqual([]);

    const quick = await yard.exec(["true"], TWO_CORES);
    expect(quick.cpuSeconds).toBeLessThan(0.05);
    expect(quick.peakMemoryMb ?? 0).toBeLessThan(10);
  });

  test("a call is charged with its threads and children, and with nothing of the call before it", async () => {
    const { dir, yard, last } = await measuring();
    const calls = await yard.load<Load>(join(dir, "load.mjs"));
    const own = await yard.submit(calls.load, [300, 1], TWO_CORES);
    expect(misses(last(), own)).toEqual([]);

    expect(await yard.submit(calls.rest, [], TWO_CORES)).toBe(own.pid);
    expect(last()?.cpuSeconds).toBeLessThan(0.1);
    expect(last()?.peakMemoryMb).toBeLessThan(50);

    const child = await yard.submit(calls.spawns, ["load.mjs", "load", "300", "1"], TWO_CORES);
    expect(misses(last(), totalOf(child))).toEqual([]);
  });

  test("a task that is running, and then stopped, has its figures, as has one that fails", async () => {
    const { dir, yard, last } = await measuring();
    const stop = new AbortController();
    const stopped = yard.exec(`${node} 300 1.5 gate`, { signal: stop.signal });
    await expectFile(dir, "gate.started");
    await expect.poll(() => yard.status().busyCores).toBeGreaterThan(0);
    stop.abort();
    await expect(stopped).rejects.toMatchObject({ code: "CANCELLED" });
    expect(misses(last(), totalOf(readFileSync(join(dir, "gate.started"), "utf8")))).toEqual([]);

    const failed = await yard.exec(`${node} 300 1; exit 3`, { reject: false });
    expect(misses(failed, totalOf(failed.stdout))).toEqual([]);
  });

  test("a run's results have the figures, and its summary says what to ask for", async () => {
    const executors = { local: { provider: { type: "local", cores_per_node: 4, oversubscribe: true } } };
    const align = { run: `${node} 300 1; sleep 1`, resources: { cores: 4, memory: "2G" } };
    const dir = tempDir({ "load.mjs": LOAD, "run.json": JSON.stringify({ executors, tasks: { align } }) });
    expect((await runCli(["run", "run.json"], dir)).stdout).toMatch(
      /^align asks for 4 cores and 2G, and uses 0\.\d and 3\d\dM\. Ask for \{ cores: 1, memory: 448M \}\.$/m,
    );
    const result = JSON.parse(String((await runCli(["results", "run.json", "--stdout"], dir)).stdout));
    const reported = { cpuSeconds: result.cpu_seconds, peakMemoryMb: result.peak_memory_mb };
    expect(misses(reported, totalOf(result.stdout))).toEqual([]);
  });
});
