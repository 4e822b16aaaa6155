import { readFileSync, rmSync, symlinkSync, truncateSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { tempDir } from "../../../tests/helpers.js";
import { readHistory } from "../src/history.js";
import { openJournal } from "../src/journal.js";
import { openingCounts, readSnapshot } from "../src/snapshot.js";
import { begun, settle } from "./helpers.js";

const success = { state: "succeeded", attempts: 1, ms: 5, cores: 1 } as const;
const output = (stdout: string) => ({ output: { exitCode: 0, stdout, stderr: "" } });
const journalIn = (dir: string): string => join(dir, "journal.jsonl");

test("a result that its manager repeats keeps its one record, on which dependants' fingerprints rest", async () => {
  const dir = tempDir();
  const first = await begun(dir);
  settle(first, "a[n=1]");
  const before = first.outcome("a[n=1]");
  first.close();
  const second = await begun(dir);
  second.recordTask({ key: "a[n=1]", fingerprint: "f1" }, success);
  expect(second.outcome("a[n=1]")).toEqual(before);
});

test("a result collected before its task is submitted is named, recorded once, and hidden if the task is gone", async () => {
  const dir = tempDir();
  const journal = await openJournal(dir);
  const description = { name: "a", parameters: { n: 1 }, position: 0 };
  journal.begin({ workDir: dir, describe: (key) => (key === "a[n=1]" ? description : undefined) });
  journal.recordTask({ key: "a[n=1]", fingerprint: "f1" }, success);
  journal.recordTask({ key: "gone", fingerprint: "f1" }, { ...success });
  const collected = journal.outcome("a[n=1]");
  journal.describe("a[n=1]", description);
  journal.recordTask({ key: "a[n=1]", fingerprint: "f1" }, success);
  journal.close();

  const history = readHistory(dir);
  onTestFinished(() => history.close());
  expect(history.outcome("a[n=1]")).toEqual(collected);
  expect(history.listedRows().map((row) => history.entry(row))).toMatchObject([description]);
});

test("after a full disk, the run's end is known, and only recorded successes count", async () => {
  const dir = tempDir();
  const journal = await openJournal(dir);
  let succeeded = 0;
  journal.begin({
    workDir: dir,
    counts: () => ({ ...openingCounts({ total: 3 }), succeeded, waiting: 3 - succeeded }),
  });
  settle(journal, "kept");
  journal.flush();
  for (const name of ["output/1.bin", "status.json.new"]) symlinkSync("/dev/full", join(dir, name));
  settle(journal, "lost", output("no room"));
  expect(() => journal.flush()).toThrow("The disk or quota is full");
  settle(journal, "late");
  succeeded = 3;
  const end = { outcome: "failed", message: "The disk is full. ".repeat(20) } as const;
  expect(() => journal.close(end)).toThrow("The disk or quota is full");
  expect(readSnapshot(dir)).toMatchObject({ end, tasks: { total: 3, succeeded: 1, cancelled: 2 } });
});

test("a snapshot that outlived the journal's last lines does not hide the next ones", async () => {
  const dir = tempDir();
  const first = await begun(dir);
  const bytes = readFileSync(journalIn(dir)).length;
  for (const key of ["a", "b", "c"]) settle(first, key);
  first.close();
  truncateSync(journalIn(dir), bytes);
  (await openJournal(dir)).close({ outcome: "interrupted" });
  expect(readSnapshot(dir)?.end?.outcome).toBe("interrupted");
});

test("a deleted store file's number is not given again, even if a start record is damaged", async () => {
  const dir = tempDir();
  const first = await begun(dir);
  settle(first, "old", output("old"));
  first.close();
  writeFileSync(journalIn(dir), readFileSync(journalIn(dir), "utf8").replace('{"type":"start"', '?"type":"start"'));
  rmSync(join(dir, "output/1.bin"));
  const second = await begun(dir);
  settle(second, "new", output("new"));
  second.flush();
  expect(second.read("old")).toMatchObject({ outputLoss: "missing", output: { stdout: "" } });
});
