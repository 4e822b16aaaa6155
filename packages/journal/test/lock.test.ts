import { closeSync, openSync, readdirSync, readFileSync, utimesSync, writeFileSync, writeSync } from "node:fs";
import { hostname } from "node:os";
import { join } from "node:path";
import { execa } from "execa";
import fc from "fast-check";
import { expect, onTestFinished, test, vi } from "vitest";
import { tempDir } from "../../../tests/helpers.js";
import { readHistory } from "../src/history.js";
import { fateOf, thisProcess } from "../src/holder.js";
import { openJournal } from "../src/journal.js";
import { isLocked, RunLock, readTerm, requestCancel } from "../src/lock.js";
import { begun, settle } from "./helpers.js";

const elsewhere = (beat: number): string => JSON.stringify({ host: "login2", pid: 1, realm: "login2", beat });

test("a live holder keeps others out, and is named", async () => {
  const dir = tempDir();
  const lock = await RunLock.take(dir);
  await expect(RunLock.take(dir)).rejects.toThrow(`Process ${process.pid} on ${hostname()} is already running`);
  lock.release();
  expect(await isLocked(dir)).toBe(false);
  await RunLock.take(dir);
  expect(readdirSync(join(dir, "lock"))).toEqual(["2.held"]);
});

test.each([
  ["has exited", async () => ({ pid: (await execa("sh", ["-c", "echo $$"])).stdout })],
  ["has left its id to another process", async () => ({ birth: "1" })],
])("the lock of a holder on this machine that %s is taken without waiting", async (_, change) => {
  const holder = { ...thisProcess(), ...(await change()) };
  const dir = tempDir({ "lock/7.held": JSON.stringify({ ...holder, pid: Number(holder.pid) }) });
  const lock = await RunLock.take(dir, { onWait: (message) => expect.fail(message) });
  expect(lock.number).toBe(8);
});

test("a holder on another machine keeps the lock while it beats, however wrong its clock is", async () => {
  const dir = tempDir({ "lock/1.held": elsewhere(0) });
  const path = join(dir, "lock/1.held");
  let beats = 0;
  const beat = (): void => {
    writeFileSync(path, elsewhere(++beats));
    utimesSync(path, 0, 0);
  };
  beat();
  const timer = setInterval(beat, 50);
  onTestFinished(() => clearInterval(timer));
  await expect(RunLock.take(dir)).rejects.toThrow("Process 1 on login2");
});

test.each([elsewhere(0), ""])("of many that wait out a silent holder, exactly one wins: %j", async (text) => {
  const dir = tempDir({ "lock/1.held": text });
  const tries = await Promise.allSettled(Array.from({ length: 8 }, () => RunLock.take(dir, { silenceMs: 200 })));
  const ends = tries.map((end) => (end.status === "fulfilled" ? "won" : end.reason.code));
  expect(ends.sort()).toEqual([...Array(7).fill("RUN_LOCKED"), "won"]);
});

test("a holder that was paused and replaced writes nothing more, and does not free its successor's lock", async () => {
  const dir = tempDir();
  const old = await begun(dir);
  const lost = vi.fn();
  old.onLost(lost);
  const successor = await begun(dir, { force: true });
  const before = ["journal.jsonl", "status.json"].map((name) => readFileSync(join(dir, name), "utf8"));

  vi.useFakeTimers({ toFake: ["Date"], now: Date.now() + 30_000 });
  onTestFinished(() => void vi.useRealTimers());
  settle(old, "late");
  expect(() => old.flush()).toThrow(expect.objectContaining({ code: "RUN_LOCKED" }));
  old.close({ outcome: "failed" });
  expect(lost).toHaveBeenCalledOnce();
  expect(["journal.jsonl", "status.json"].map((name) => readFileSync(join(dir, name), "utf8"))).toEqual(before);
  await expect(openJournal(dir)).rejects.toMatchObject({ code: "RUN_LOCKED" });
  settle(successor, "current");
  successor.flush();
  expect(readHistory(dir).size).toBe(1);
});

test("a write that a replaced holder had already begun does not reach the successor's journal", async () => {
  const dir = tempDir();
  await begun(dir);
  const old = openSync(join(dir, "journal.jsonl"), "a");
  const successor = await begun(dir, { force: true });
  writeSync(old, '{"type":"task","key":"late","state":"succeeded"}\n');
  closeSync(old);
  settle(successor, "current");
  expect(successor.read("current")?.state).toBe("succeeded");
  expect(readHistory(dir)).toMatchObject({ size: 1, starts: { length: 2 } });
});

test("a request to cancel reaches its holder, and not the next one", async () => {
  const dir = tempDir();
  const journal = await begun(dir);
  requestCancel(dir, readTerm(dir));
  const asked = vi.fn();
  journal.onCancel(asked);
  await expect.poll(() => asked).toHaveBeenCalledOnce();
  journal.close();
  expect((await RunLock.take(dir)).beat()).toBe("held");
});

test("a holder is read back from a whole lock file, and one that is cut short is held by nobody known", () => {
  const dir = tempDir({ "lock/1.held": "" });
  const termOf = (text: string) => {
    writeFileSync(join(dir, "lock/1.held"), text);
    return readTerm(dir);
  };
  const holders = fc.record({ host: fc.string({ unit: "binary" }), pid: fc.integer(), realm: fc.string() });
  const property = fc.property(holders, fc.nat(), fc.json(), (holder, cut, other) => {
    const text = JSON.stringify(holder);
    // To `kill`, a pid of 0 or less means a whole group of processes.
    expect(termOf(`${text}\n`).holder).toEqual(holder.pid > 0 ? holder : undefined);
    for (const damaged of [text.slice(0, cut % text.length), other]) {
      expect(termOf(damaged)).toMatchObject({ held: true, holder: undefined });
    }
  });
  fc.assert(property, { seed: 1 });
});

test("a holder is known for the same live process whatever its program is called", () => {
  const holder = thisProcess();
  const original = readFileSync("/proc/self/comm", "utf8").trimEnd();
  onTestFinished(() => writeFileSync("/proc/self/comm", original));
  const names = fc.string({ unit: fc.constantFrom(..."() \nZT1"), minLength: 1, maxLength: 15 });
  const property = fc.property(names, (name) => {
    writeFileSync("/proc/self/comm", name);
    expect([thisProcess(), fateOf(holder)]).toEqual([holder, "alive"]);
  });
  fc.assert(property, { seed: 2 });
});
