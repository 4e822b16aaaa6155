import { appendFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { tempDir } from "../../../../tests/helpers.js";
import { parseQuery } from "../../src/report/common/find-tasks.js";
import { RunReporter } from "../../src/report/reporter.js";
import { slowestSection, usageSection } from "../../src/report/sections.js";

const SECOND = 1000;
const header = { type: "run", format: "blockyard-journal", version: 1, id: "a", at: 0 };
const start = (at: number, coordinator: number, reused = 0) => {
  const who = { host: "gone", pid: 1, work_dir: "." };
  return { type: "start", at: at * SECOND, version: 1, coordinator, ...who, total: 4, reused };
};
const held = { type: "block", id: "1", executor: "cpu", tag: "t", nodes: 1, hosts: ["n1"], cores: 8 };
const times = { submitted_at: 0, started_at: 0 };
const task = (key: string, at: number, seconds: number, more = {}) => {
  const how = { state: "succeeded", attempts: 1, ms: seconds * SECOND, cores: 4, block: "1", node: "n1", ...more };
  return { type: "task", at: at * SECOND, key, name: "fit", fingerprint: "f", ...how };
};

function journal(runDir: string, ...records: object[]): void {
  appendFileSync(join(runDir, "journal.jsonl"), records.map((record) => `${JSON.stringify(record)}\n`).join(""));
}

test("every attempt counts, through a crash and a resume, and a new run is read afresh", async () => {
  const runDir = tempDir();
  const reporter = new RunReporter({ runDir });
  const report = () => reporter.report(parseQuery(""));
  const error = { code: "COMMAND_FAILED", message: "exit 1" };
  journal(runDir, header, start(0, 1), { ...held, ...times, state: "running" });
  journal(runDir, task("a", 10, 10), { ...task("b", 10, 10), type: "attempt", error });
  journal(runDir, task("b", 20, 10, { attempts: 2 }), task("c", 20, 10, { state: "failed", error }));
  expect(await report()).toMatchObject({ state: "crashed", grantedShare: 1, failures: [{ keys: ["c"] }] });

  // A result that is collected has no cores, and is recorded long after its end.
  journal(runDir, start(100, 2, 2), task("d", 100, 20, { cores: 0 }), task("c", 120, 20));
  journal(runDir, { ...held, ...times, state: "ended", ended_at: 120 * SECOND });
  journal(runDir, { type: "end", at: 120 * SECOND, outcome: "succeeded" });
  await expect.poll(async () => (await report()).state).toBe("finished");
  const { timelines, activeMs, stages, found, blocks, failures } = await report();
  const [line] = timelines;
  expect([15, 30, 70, 110].map((second) => line?.grantedCores[5 * second])).toEqual([8, 4, 0, 4]);
  expect([line?.failed[200], line?.failed.at(-1), line?.succeeded.at(-1), failures]).toEqual([1, 0, 4, []]);
  expect([activeMs, stages.rows[0]?.coreMs, blocks.rows[0]?.grantedShare]).toEqual([40_000, 320_000, 1 / 3]);
  expect(found.rows.find(({ key }) => key === "b")).toMatchObject({
    earlier: true,
    why: { summary: "Tried again after n1: exit 1" },
  });

  rmSync(join(runDir, "journal.jsonl"));
  await expect(report()).rejects.toThrow("There is no run in");
  journal(runDir, { ...header, id: "b" }, start(200, 1), task("z", 201, 1));
  expect((await report()).found.rows.map(({ key }) => key)).toEqual(["z"]);
});

test("a failure that a reload has taken back is marked as earlier, and a success is not", async () => {
  const runDir = tempDir();
  const failed = { state: "failed", error: { code: "COMMAND_FAILED", message: "exit 1" } };
  journal(runDir, header, start(0, 1), task("a", 1, 1), task("b", 2, 1, failed));
  journal(runDir, { type: "listing", listed: true, keys: [], names: ["fit"] }, task("c", 3, 1, failed));
  const { found } = await new RunReporter({ runDir }).report(parseQuery(""));
  expect(found.rows.filter(({ earlier }) => earlier).map(({ key }) => key)).toEqual(["b"]);
});

test("every failed task can be found, and the slowest with its node", async () => {
  const runDir = tempDir();
  const failed = { state: "failed", error: { code: "COMMAND_FAILED", message: "exit 1" } };
  const keys = ["a", "b", "c", "d", "e"];
  journal(runDir, header, start(0, 1), ...keys.map((key) => task(key, 1, 1, failed)));
  journal(runDir, task("quick", 2, 1), task("slow", 60, 60, { node: "n7" }));
  const report = await new RunReporter({ runDir }).report(parseQuery("state=failed"));
  expect([report.failures[0]?.keys, report.found.rows.map(({ key }) => key)]).toEqual([keys, keys]);
  expect(slowestSection(report)).toMatchObject({ text: expect.stringMatching(/<tbody><tr>[^\n]*?>slow<.*?>n7</) });
  expect(report.slowest[0]?.key).toBe("slow");
});

test("the page says what to ask for", async () => {
  const runDir = tempDir();
  const figures = { cores: 8, memory_mb: 16_384, cpu_seconds: 210, peak_memory_mb: 1331 };
  journal(runDir, header, start(0, 1), task("a", 100, 100, figures));
  expect(usageSection(await new RunReporter({ runDir }).report(parseQuery("")))).toMatchObject({
    text: expect.stringContaining("fit asks for 8 cores and 16G, and uses 2.1 and 1.3G. Ask for { cores: 3,"),
  });
});
