import { readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { tempDir } from "../../../tests/helpers.js";
import { type FailureGroup, groupFailure } from "../src/failures.js";
import { openJournal } from "../src/journal.js";
import { readPublished } from "../src/published.js";
import { Rate } from "../src/rate.js";
import { openingCounts, readSnapshot, type Snapshot, writeSnapshot } from "../src/snapshot.js";
import { begun, block, failure, settle } from "./helpers.js";

async function interruptedRun(): Promise<string> {
  const dir = tempDir();
  const journal = await openJournal(dir);
  onTestFinished(() => journal.close());
  journal.begin({ workDir: dir, counts: () => openingCounts({ total: 10, reused: 4 }) });
  journal.recordBlock(block({ state: "ended", nodes: 2, startedAtMs: 1000, endedAtMs: 1_801_000 }));
  settle(journal, "a");
  settle(journal, "b", failure("out of tea\n"));
  journal.recordSkipped({ key: "c", fingerprint: "f" }, { name: "c" }, "b failed");
  journal.flush();
  return dir;
}

test("a task that has ended since the snapshot is not among those that have run longest", async () => {
  const dir = await interruptedRun();
  const longest = ["a", "z"].map((key) => ({ key, name: "fit", node: "n1", startedAtMs: 0 }));
  writeSnapshot(dir, { ...(readPublished(dir) as Snapshot), longest });
  expect(readSnapshot(dir)?.longest).toEqual(longest.slice(1));
});

test.each([
  ["out of date", () => {}],
  ["missing", (path: string) => rmSync(path)],
  ["empty", (path: string) => writeFileSync(path, "")],
])("a snapshot that is %s is made up from the journal", async (_, spoil) => {
  const dir = await interruptedRun();
  spoil(join(dir, "status.json"));
  expect(readSnapshot(dir)).toMatchObject({
    tasks: { total: 10, succeeded: 5, reused: 4, failed: 1, skipped: 1, waiting: 3 },
    blocksSubmitted: 1,
    nodeHours: 1,
    failures: [{ key: "b", count: 1, tail: "out of tea" }],
  });
});

test("what the snapshot covers is not read again, so its cost does not grow with the run", async () => {
  const dir = await interruptedRun();
  const expected = readSnapshot(dir);
  const path = join(dir, "journal.jsonl");
  writeFileSync(path, readFileSync(path, "utf8").replace('"type":"run"', '"type":"???"'));
  expect(readSnapshot(dir)).toEqual(expected);
});

test("failures that differ only in parameters and numbers are one kind, and kinds are bounded", () => {
  const groups: FailureGroup[] = [];
  const fail = (molecule: string, stderr: string): void =>
    groupFailure(groups, {
      key: molecule,
      name: "energy",
      parameters: { molecule },
      output: { exitCode: 1, stdout: "", stderr },
    });
  fail("water", "reading\nwater.in: no such file\n");
  fail("acetic acid", "acetic acid.in: no such file\n");
  fail("ozone", "no convergence after 100 steps (1.5e-3)");
  fail("argon", "no convergence after 250 steps (0.2)");
  expect(groups.map(({ key, count }) => [key, count])).toEqual([
    ["water", 2],
    ["ozone", 2],
  ]);
  for (let at = 1; at <= 100; at++) fail("x", "z".repeat(at));
  expect(groups).toHaveLength(21);
  expect(groups.reduce((sum, { count }) => sum + count, 0)).toBe(104);
});

test("the rate leaves out the wait in the queue, and follows a change of pace", () => {
  const rate = new Rate();
  for (let second = 0; second <= 3600; second++) expect(rate.measure(second * 1000, 0, 0)).toBeUndefined();
  let [nowMs, done] = [3_600_000, 0];
  const pace = (perSecond: number, seconds: number): number | undefined =>
    Array.from({ length: seconds }, () => {
      nowMs += 1000;
      done += perSecond;
      return rate.measure(nowMs, done, 4);
    }).at(-1);
  expect(pace(2, 30)).toBeCloseTo(2);
  expect(pace(50, 90)).toBeCloseTo(50);
});

test("a start that has nothing to run keeps the node-hours of earlier ones", async () => {
  const dir = tempDir();
  const first = await begun(dir);
  first.recordBlock(block({ state: "ended", nodes: 2, startedAtMs: 1000, endedAtMs: 1_801_000 }));
  first.close();
  (await begun(dir)).close({ outcome: "succeeded" });
  expect(readSnapshot(dir)?.nodeHours).toBe(1);
});

test("stages add up to the counts after records that the snapshot has not seen, or are left out", async () => {
  const dir = tempDir();
  const journal = await openJournal(dir);
  onTestFinished(() => journal.close());
  const stages = [
    { name: "a", ...openingCounts({ total: 2 }), running: 2, waiting: 0 },
    { name: "b", ...openingCounts({ total: 3 }) },
  ];
  const counts = { ...openingCounts({ total: 5 }), running: 2, waiting: 3 };
  journal.begin({ workDir: dir, counts: () => counts, stages: () => stages });
  settle(journal, "a[n=1]");
  journal.flush();
  expect(readSnapshot(dir)).toMatchObject({
    tasks: { succeeded: 1, running: 1, waiting: 3 },
    stages: [{ succeeded: 1, running: 1, waiting: 0 }, { waiting: 3 }],
  });
  settle(journal, "unheard-of");
  journal.flush();
  expect(readSnapshot(dir)).toMatchObject({ tasks: { succeeded: 2 }, stages: undefined });
});
