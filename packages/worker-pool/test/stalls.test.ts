// A named pipe that nobody reads or writes stands in for a file on a file system that has stalled.
import { execFileSync } from "node:child_process";
import { existsSync, mkdirSync, rmSync } from "node:fs";
import { open, readFile, writeFile } from "node:fs/promises";
import { dirname, join } from "node:path";
import { runFiles } from "@blockyard/core/protocol";
import { expect, test } from "vitest";
import { chooseScratch } from "../src/workers/scratch.js";
import { ScriptedCoordinator } from "./scripted-coordinator.js";

const { start } = ScriptedCoordinator;
const exists = (c: ScriptedCoordinator, file: string) => expect.poll(() => existsSync(join(c.dir, file))).toBe(true);

function stall(path: string): string {
  mkdirSync(dirname(path), { recursive: true });
  rmSync(path, { force: true });
  execFileSync("mkfifo", [path]);
  return path;
}

/** It still takes work, and finds its way back after a cut. */
async function expectResponsive(c: ScriptedCoordinator): Promise<void> {
  expect((await c.run({ command: "echo alive" })).output?.stdout).toBe("alive\n");
  const hellos = c.hellos.length;
  c.cut();
  await c.hello(hellos + 1);
}

test("a stalled overflow file holds up only its task, which loses nothing", async () => {
  const c = await start();
  const path = stall(join(runFiles.overflow(c.dir), `${c.hellos[0]?.manager}-1.stdout`));
  const [id] = c.submit([{ command: "head -c 2M /dev/zero; touch on; head -c 30M /dev/zero; touch end" }]);
  await exists(c, "on");
  await expectResponsive(c);
  expect(existsSync(join(c.dir, "end"))).toBe(false);
  expect((await readFile(path)).length).toBe(32 * 2 ** 20);
  expect((await c.result(id)).output?.stdoutFile).toBe(path);
});

test("a call's stalled output file holds up only its result", async () => {
  const c = await start();
  const path = stall(join(c.dir, "out"));
  const call = c.define("() => { process.stdout.write('x'.repeat(1e6)); require('fs').writeFileSync('on', '') }");
  const [id] = c.submit([{ ...call(), surroundings: { stdout: "out" } }]);
  const reader = await open(path, "r");
  await exists(c, "on");
  await expectResponsive(c);
  expect(c.endings.has(id as number)).toBe(false);
  expect((await reader.readFile()).length).toBe(1e6);
  await reader.close();
  expect((await c.result(id)).failure).toBeUndefined();
});

test("while the contact file stalls, a manager dials where the coordinator last was", async () => {
  const c = await start();
  const path = stall(runFiles.contact(c.dir));
  await expectResponsive(c);
  await writeFile(path, "");
  rmSync(path);
});

test("a TMPDIR that is not known to be on the node's own disk is passed over", () => {
  expect(["/proc", "/dev/shm/.", "/no/such"].map(chooseScratch)).toEqual(["/dev/shm", "/dev/shm/.", "/no/such"]);
});

test("a stalled log stops nothing", async () => {
  // The pipe is filled before the manager gets it.
  const script =
    'mkfifo "$STARTED_BY_TEST_IN/log"; exec 2<>"$STARTED_BY_TEST_IN/log"; head -c 65536 /dev/zero >&2; exec "$@"';
  // Node would make a pipe non-blocking, which a file never is.
  const env = { NODE_OPTIONS: "--import=data:text/javascript,process.stderr._handle.setBlocking(true)" };
  const c = await start({ prefix: ["bash", "-c", script, "bash"], env });
  await expectResponsive(c);
  await expectResponsive(c);
  const log = readFile(join(c.dir, "log"), "utf8");
  c.send({ type: "shutdown" });
  expect((await log).slice(65_536)).toContain("Lost the coordinator");
});

test("a manager that cannot yet save its results still reports its tasks", async () => {
  const c = await start({ contact: { resumable: true } });
  stall(join(runFiles.block(c.dir, "b1"), `${c.hellos[0]?.manager}.saving`));
  const ids = c.submit([{ command: "touch on; sleep 600" }]);
  await exists(c, "on");
  c.manager.kill("SIGTERM");
  expect(await c.summary(ids)).toEqual(["NODE_LOST"]);
  c.manager.kill("SIGKILL");
});
