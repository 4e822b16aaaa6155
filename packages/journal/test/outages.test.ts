import { mkdirSync, readFileSync, renameSync, rmSync, utimesSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { decodePayload, encodeValue } from "@blockyard/core/protocol";
import { execa } from "execa";
import { afterEach, expect, onTestFinished, test, vi } from "vitest";
import { tempDir } from "../../../tests/helpers.js";
import { readHistory, scanJournal } from "../src/history.js";
import { openJournal } from "../src/journal.js";
import { isLocked, readTerm, SILENCE_MS, silenceOf } from "../src/lock.js";
import { presentOf, readSnapshot } from "../src/snapshot.js";
import { begun, block, settle } from "./helpers.js";

const faults = vi.hoisted(() => ({ calls: 0, failAt: -1, failed: "" }));

/** Fails one call as NFS would: a write is torn, and a sync has lost what was written since the last. */
vi.mock("node:fs", async (original) => {
  const fs = await original<typeof import("node:fs")>();
  const synced = new Map<number, number>();
  const wrapped = Object.entries(fs).map(([name, real]) => {
    if (!name.endsWith("Sync") || name === "existsSync") return [name, real];
    const call = (...args: [number, Buffer, number, number, number]): unknown => {
      const [fd, bytes, from, length, offset] = args;
      const fails = !String(fd).startsWith("/proc") && faults.calls++ === faults.failAt;
      if (name === "fdatasyncSync") {
        const { ino, size } = fs.fstatSync(fd);
        if (fails) fs.ftruncateSync(fd, synced.get(ino) ?? 0);
        else synced.set(ino, size);
      }
      if (!fails) {
        const result = (real as (...args: unknown[]) => unknown)(...args);
        if (name === "openSync") synced.set(fs.fstatSync(result as number).ino, fs.fstatSync(result as number).size);
        return result;
      }
      faults.failed = name;
      if (name === "writeSync") fs.writeSync(fd, bytes, from, length >> 1, offset);
      throw Object.assign(new Error(`Unknown system error -116, ${name}`), { errno: -116, syscall: name });
    };
    return [name, call];
  });
  return Object.fromEntries(wrapped);
});

afterEach(() => {
  faults.failAt = -1;
  vi.restoreAllMocks();
});

test("a run survives the failure of any one of its calls to the file system, and records each thing once", async () => {
  const failed = new Set<string>();
  for (let failAt = 0; ; failAt++) {
    const dir = tempDir();
    Object.assign(faults, { calls: 0, failAt, failed: "" });
    for (const key of ["first", "resumed"]) {
      const journal = await openJournal(dir);
      journal.begin({ workDir: dir });
      settle(journal, key, { value: encodeValue([key]) });
      journal.flush();
      journal.recordBlock(block({ state: "submitting" }));
      journal.flush();
      expect(decodePayload(journal.read("first")?.value)).toEqual(["first"]);
      journal.close({ outcome: "succeeded" });
    }
    faults.failAt = -1;
    if (!faults.failed) break;
    failed.add(faults.failed);
    const lines = readFileSync(join(dir, "journal.jsonl"), "utf8").trimEnd().split("\n");
    const types = lines.map((line) => JSON.parse(line).type).join(" ");
    expect(types, `${faults.failed}, call ${failAt}`).toBe("run start task block end start task block end");
    expect(decodePayload(readHistory(dir).read("resumed")?.value)).toEqual(["resumed"]);
    expect([await isLocked(dir), readSnapshot(dir)?.end?.outcome]).toEqual([false, "succeeded"]);
  }
  expect([...failed]).toEqual(expect.arrayContaining(["readdirSync", "writeSync", "fdatasyncSync", "readSync"]));
}, 120_000);

/** Listing `lock/` fails until the function that this gives is called. */
function breakLock(dir: string): () => void {
  renameSync(join(dir, "lock"), join(dir, "away"));
  writeFileSync(join(dir, "lock"), "");
  return () => {
    rmSync(join(dir, "lock"));
    renameSync(join(dir, "away"), join(dir, "lock"));
  };
}

test("while the lock cannot be listed that is said, and records are held until it can", async () => {
  const [dir, notices] = [tempDir(), [] as string[]];
  const journal = await begun(dir, { onNotice: (message) => notices.push(message) });
  const mend = breakLock(dir);
  await expect.poll(() => notices).toEqual([expect.stringMatching(/ENOTDIR.*Trying again for up to 2m/)]);
  settle(journal, "held");
  journal.publish({ blocks: [], tasks: {} } as never);
  expect(readHistory(dir).size).toBe(0);
  mend();
  await expect.poll(() => readHistory(dir).size).toBe(1);
  expect(notices[1]).toMatch(/can be used again/);
});

test("what was held is never written if another has taken the run meanwhile", async () => {
  const [dir, notices] = [tempDir(), [] as string[]];
  const journal = await begun(dir, { onNotice: (message) => notices.push(message) });
  const mend = breakLock(dir);
  await expect.poll(() => notices).toHaveLength(1);
  settle(journal, "held");
  mend();
  writeFileSync(join(dir, "lock/2.held"), "");
  expect(() => journal.flush()).toThrow(expect.objectContaining({ code: "RUN_LOCKED" }));
  expect(readHistory(dir).size).toBe(0);
});

test("an outage has a deadline", async () => {
  const dir = tempDir();
  const journal = await openJournal(dir, { outageMs: 300 });
  mkdirSync(join(dir, "output/1.bin"));
  settle(journal, "lost", { value: encodeValue([1]) });
  for (const action of [() => journal.flush(), () => journal.close()]) {
    expect(action).toThrow(
      expect.objectContaining({ code: "JOURNAL_FAILED", message: expect.stringMatching(/EISDIR/) }),
    );
  }
});

test("a snapshot that keeps failing is mentioned once", async () => {
  const [dir, notices] = [tempDir({ "status.json.new/file": "" }), [] as string[]];
  const journal = await begun(dir, { onNotice: (message) => notices.push(message) });
  for (let count = 0; count < 20; count++) journal.publish({ blocks: [], tasks: {} } as never);
  expect(notices).toEqual([expect.stringMatching(/Cannot write .*status.json/)]);
});

test.each([-3_600_000, 3_600_000])("the journal's times do not follow a clock that is set by %d ms", async (stepMs) => {
  const dir = tempDir();
  const journal = await begun(dir);
  const { now } = Date;
  vi.spyOn(Date, "now").mockImplementation(() => now() + stepMs);
  settle(journal, "task");
  journal.close({ outcome: "succeeded" });
  const times: number[] = [];
  scanJournal(dir, 0, (record) => "at" in record && times.push(record.at));
  times.push(presentOf(readSnapshot(dir)));
  expect(Math.max(...times) - Math.min(...times)).toBeLessThan(600_000);
});

test.each([-3600, 3600])("a holder whose clock is %d s out is live only while it beats", async (skew) => {
  const dir = tempDir({ "lock/1.held": "0" });
  const path = join(dir, "lock/1.held");
  const time = Math.floor(Date.now() / 1000) + skew;
  utimesSync(path, time, time);
  const term = readTerm(dir);
  expect(silenceOf(dir, term)).toBeGreaterThan(SILENCE_MS);
  const beating = execa("sh", ["-c", `echo 1 > "$0"; touch -d @${time} "$0"`, path]);
  onTestFinished(async () => void (await beating));
  expect(silenceOf(dir, term)).toBe(0);
});
