import { existsSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { DEADLINE_VARIABLE } from "@blockyard/core/protocol";
import { expect, test } from "vitest";
import { processesOf, writeFiles } from "../../../tests/helpers.js";
import { signalProcess } from "../src/processes/stop.js";
import { Suspensions } from "../src/suspensions.js";
import { ScriptedCoordinator } from "./scripted-coordinator.js";

const exists = (c: ScriptedCoordinator, file: string) => expect.poll(() => existsSync(join(c.dir, file))).toBe(true);
const startWithWalltime = (seconds: number) =>
  ScriptedCoordinator.start({ env: { [DEADLINE_VARIABLE]: String(Math.ceil(Date.now() / 1000) + seconds) } });

function signalJob(c: ScriptedCoordinator, ...signals: NodeJS.Signals[]): void {
  for (const signal of signals) for (const { pid } of processesOf(c.dir)) signalProcess(pid, signal);
}

test("only a gap that ends with SIGCONT is a suspension", () => {
  const suspensions = new Suspensions();
  suspensions.look(0);
  expect(suspensions.continued(100)).toBe(0);
  // A stall, and some time later `scancel`.
  for (const atMs of [5000, 5250, 5500]) suspensions.look(atMs);
  expect(suspensions.continued(5600)).toBe(0);
  expect(suspensions.continued(15_850)).toBe(10_000);
  // A timer may notice the gap before the signal is heard.
  suspensions.look(36_100);
  expect(suspensions.knownAtMs).toBeGreaterThan(36_100);
  expect([suspensions.continued(36_110), suspensions.continued(36_120)]).toEqual([20_000, 0]);
  expect([suspensions.within(0), suspensions.within(14_850, 18_100), suspensions.within(36_100)]).toEqual([
    30_000, 3000, 0,
  ]);
});

test("a suspension counts towards neither the wall time nor a task's limit or time, and a new hello says so", async () => {
  const c = await startWithWalltime(3600);
  const call = c.define(`async (name) => {
    const fs = require("fs");
    fs.writeFileSync(name, "");
    while (!fs.existsSync("go")) await new Promise((resolve) => setTimeout(resolve, 20));
  }`);
  const [timeoutMs, suspendedMs, startedAtMs] = [5000, 6000, performance.now()];
  const ids = [
    ...c.submit([{ work: { command: "touch a; until [ -e go ]; do sleep 0.02; done" }, timeoutMs }]),
    ...c.submit([{ work: call("b"), timeoutMs }]),
  ];
  const [endless] = c.submit([{ work: { command: "touch c; sleep 600" }, timeoutMs }]);
  await Promise.all(["a", "b", "c"].map((name) => exists(c, name)));
  signalJob(c, "SIGTSTP", "SIGSTOP");
  await sleep(suspendedMs);
  signalJob(c, "SIGCONT");
  const { remainingMs = 0, lanes } = await c.hello(2);
  expect(lanes).toHaveLength(3);
  const usedMs = (c.hellos[0]?.remainingMs as number) - remainingMs;
  expect(usedMs).toBeGreaterThan(0);
  expect(usedMs).toBeLessThan(performance.now() - startedAtMs - suspendedMs + 1000);
  writeFiles(c.dir, { go: "" });
  for (const id of ids) {
    const { failure, ms } = await c.result(id);
    expect([failure, ms > 0 && ms < timeoutMs]).toEqual([undefined, true]);
  }
  expect(await c.summary([endless])).toEqual(["TASK_TIMEOUT"]);
  expect(performance.now() - startedAtMs).toBeGreaterThan(timeoutMs + suspendedMs - 1000);
});

test.each(["SGE_JOB_SPOOL_DIR", "_CONDOR_MACHINE_AD"])("with %s, a suspension uses up wall time", async (name) => {
  const env = { [DEADLINE_VARIABLE]: String(Math.ceil(Date.now() / 1000) + 3600), [name]: "/nowhere" };
  const c = await ScriptedCoordinator.start({ env });
  signalJob(c, "SIGSTOP");
  const stoppedAtMs = performance.now();
  await sleep(1000);
  const suspendedMs = performance.now() - stoppedAtMs;
  signalJob(c, "SIGCONT");
  const { remainingMs = Infinity } = await c.hello(2);
  expect((c.hellos[0]?.remainingMs as number) - remainingMs).toBeGreaterThan(suspendedMs);
});

test("a suspended job that is woken to be cancelled still reports its tasks", async () => {
  const c = await startWithWalltime(3600);
  const ids = c.submit([{ command: "touch on; sleep 600" }]);
  await exists(c, "on");
  signalJob(c, "SIGSTOP");
  await sleep(1000);
  signalJob(c, "SIGCONT", "SIGTERM");
  expect([await c.summary(ids), await c.exited]).toEqual([["NODE_LOST"], 0]);
  expect(c.messages[0]).toEqual({ type: "leaving", cause: "signal" });
});
