import { spawn } from "node:child_process";
import { once } from "node:events";
import { join } from "node:path";
import fc from "fast-check";
import { expect, onTestFinished, test } from "vitest";
import { isAlive, tempDir, writeFiles } from "../../../tests/helpers.js";
import { Census } from "../src/processes/census.js";
import { ProcTable, parseStat } from "../src/processes/proc-table.js";
import { PsTable, parsePsListing } from "../src/processes/ps-table.js";
import { signalProcess, stopProcesses } from "../src/processes/stop.js";
import { MARK_VARIABLE } from "../src/processes/table.js";
import { killedForMemory } from "../src/workers/death.js";
import { KernelKills } from "../src/workers/memory.js";

/** Starts a session whose script prints a pid. */
async function session(script: string, mark: string): Promise<{ root: number; printed: number }> {
  const child = spawn("bash", ["--norc", "-c", script], {
    detached: true,
    env: { ...process.env, [MARK_VARIABLE]: mark },
  });
  const printed = Number(await once(child.stdout, "data"));
  onTestFinished(() => {
    signalProcess(printed, "SIGKILL");
    child.kill("SIGKILL");
  });
  return { root: child.pid as number, printed };
}

test("a stat line is read whatever the program is called", () => {
  const property = fc.property(fc.string({ unit: fc.constantFrom(..."() \nZ1a") }), fc.nat(), (name, pid) => {
    const rest = `S 7 8 9 0 -1 0 0 0 0 0 0 0 0 0 20 0 1 0 555 ${"0 ".repeat(15)}17 0 0\n`;
    expect(parseStat(`${pid} (${name}) ${rest}`)).toEqual({ pid, parent: 7, group: 8, session: 9, started: 555 });
    expect(parseStat(`${pid} (${name}) ${rest.replace("S", "Z")}`)).toBeUndefined();
  });
  fc.assert(property, { seed: 3 });
  expect(parseStat("")).toBeUndefined();
});

test("a listing of ps is read however its columns are padded, without its zombies", () => {
  const state = fc.constantFrom("S", "Ss+", "R<", "T", "U", "Z", "Z+");
  const row = fc.record({ pid: fc.nat(), parent: fc.nat(), group: fc.nat(), kilobytes: fc.nat(), state });
  const property = fc.property(fc.array(row), fc.nat(12), (rows, width) => {
    const lines = rows.map(({ pid, parent, group, kilobytes, state }) =>
      [pid, parent, group, kilobytes, state.padEnd(4)].map((cell) => String(cell).padStart(width)).join(" "),
    );
    const living = rows.filter(({ state }) => state !== "Z" && state !== "Z+");
    const expected = living.map(({ state: _, ...numbers }) => ({ ...numbers, session: 0, started: 0 }));
    expect(parsePsListing(`${lines.join("\n")}\n`)).toEqual(expected);
  });
  fc.assert(property, { seed: 4 });
});

test("a daemon whose parent ends in the middle of a look is known by its mark", () => {
  const daemon = { pid: 12, parent: 11, group: 12, session: 12, started: 5 };
  const table = Object.assign(new PsTable(), {
    quick: true,
    recent: () => [daemon],
    some: (pids: readonly number[]) => (pids.includes(daemon.pid) ? [{ ...daemon, parent: 1 }] : []),
    markOf: () => "a",
  });
  const census = new Census(table);
  expect(census.strays(census.enrol(10, "a")).map(({ pid }) => pid)).toEqual([daemon.pid]);
});

test.each([
  ["/proc", () => new ProcTable()],
  ["ps", () => new PsTable()],
])("through %s, a family's processes are found, measured and ended, and no others", async (_, open) => {
  const script = "set -m; sleep 600 & echo $!; wait; read";
  const census = new Census(open());
  const [ours, theirs] = [await session(script, "a"), await session(script, "b")];
  const family = census.enrol(ours.root, "a");
  expect(census.descendants(family).map(({ pid }) => pid)).toEqual([ours.printed]);
  expect(census.table.memoryMb([ours.root, ours.printed], true)).toBeGreaterThan(0);
  expect(
    await stopProcesses(
      () => census.descendants(family),
      () => 0,
    ),
  ).toEqual([]);
  expect([ours.printed, ours.root, theirs.printed].map(isAlive)).toEqual([false, true, true]);
});

test("through ps, a command's orphan is found by its process group", async () => {
  const { root, printed: orphan } = await session("set -m; (sleep 600 & echo $! >&2) 2>&1; read", "a");
  const census = new Census(new PsTable());
  await expect.poll(() => census.table.all().filter(({ parent }) => parent === root)).toEqual([]);
  const family = census.enrol(root, "a");
  census.adoptGroup(family, census.table.some([orphan])[0]?.group as number);
  expect(census.descendants(family).map(({ pid }) => pid)).toEqual([orphan]);
});

test("a process that only inherited the mark, as a submitted job does, is not taken for a task's", async () => {
  const ours = await session("sleep 600 & echo $!; wait", "a");
  await session("sleep 600 & echo $!; wait", "a");
  const census = new Census(new ProcTable());
  expect(census.descendants(census.enrol(ours.root, "a"), true).map(({ pid }) => pid)).toEqual([ours.printed]);
});

test("a SIGKILL is put down to memory only when the kernel has counted a new kill, and only once", () => {
  const dir = tempDir({ vmstat: "pgfault 9\noom_kill 4\n" });
  const kills = new KernelKills(join(dir, "vmstat"));
  expect(killedForMemory({ signal: "SIGKILL" }, kills)).toBeUndefined();
  writeFiles(dir, { vmstat: "pgfault 9\noom_kill 5\n" });
  expect(killedForMemory({ signal: "SIGSEGV" }, kills)).toBeUndefined();
  expect(killedForMemory({ signal: "SIGKILL" }, kills)?.code).toBe("OUT_OF_MEMORY");
  expect(killedForMemory({ signal: "SIGKILL" }, kills)).toBeUndefined();
});
