import { once } from "node:events";
import { existsSync, readdirSync, readFileSync, rmSync } from "node:fs";
import { type AddressInfo, createServer } from "node:net";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { deserialize } from "node:v8";
import { DEADLINE_VARIABLE, type Endpoint, runFiles, type SavedResults } from "@blockyard/core/protocol";
import { expect, onTestFinished, test } from "vitest";
import { expectNoProcesses, processesOf, writeFiles } from "../../../tests/helpers.js";
import { signalProcess } from "../src/processes/stop.js";
import { ScriptedCoordinator } from "./scripted-coordinator.js";

const { start } = ScriptedCoordinator;
const WAIT_FOR_GO = { command: "touch on; until [ -e go ]; do sleep 0.02; done; echo went" };
const identity = (key: string) => ({ key, fingerprint: "f" });
const exists = (c: ScriptedCoordinator, file: string) => expect.poll(() => existsSync(join(c.dir, file))).toBe(true);

/** An endpoint that accepts and then says nothing, or one that refuses. */
async function uselessEndpoint(how: "silent" | "closed"): Promise<Endpoint & { port: number }> {
  const server = createServer((socket) => socket.on("error", () => {}).resume()).listen(0, "127.0.0.1");
  await once(server, "listening");
  const { port } = server.address() as AddressInfo;
  if (how === "closed") server.close();
  else onTestFinished(() => void server.close());
  return { host: "127.0.0.1", port };
}

function savedBy(c: ScriptedCoordinator): SavedResults[] {
  const folder = runFiles.saved(c.dir, "b1");
  return readdirSync(folder).map((name) => deserialize(readFileSync(join(folder, name))));
}

test("a manager passes over addresses that refuse or hang", async () => {
  const c = new ScriptedCoordinator();
  await c.listen();
  const useless = [await uselessEndpoint("closed"), await uselessEndpoint("silent")];
  c.writeContact({ endpoints: [...useless, { host: "127.0.0.1", port: c.port }] });
  c.startManager();
  expect(await c.hello(1)).toMatchObject({ block: "b1", lastId: 0, lanes: [], results: [] });
});

test("a manager that is never welcomed exits, listing each address and why it failed", async () => {
  const c = new ScriptedCoordinator();
  await c.listen();
  const [closed, silent] = [await uselessEndpoint("closed"), await uselessEndpoint("silent")];
  c.writeContact({ firstContactMs: 2500, endpoints: [closed, silent, { host: "127.0.0.1", port: c.port }] });
  writeFiles(c.dir, { key: "00".repeat(32) });
  c.startManager();
  expect(await c.exited).toBe(1);
  expect(c.log).toContain(`127.0.0.1:${closed.port}: connect ECONNREFUSED`);
  expect(c.log).toContain(`127.0.0.1:${silent.port}: connected, but no handshake followed`);
  expect(c.log).toContain(`127.0.0.1:${c.port}: what answered does not hold this run's key`);
  expect(c.hellos).toEqual([]);
});

test("a late block, whose contact file is gone, exits by itself", async () => {
  const c = new ScriptedCoordinator();
  await c.listen();
  rmSync(runFiles.contact(c.dir));
  c.startManager();
  expect(await c.exited).toBe(1);
  expect(c.log).toMatch(/The run has ended.*contact\.json: ENOENT/s);
});

test("a refused manager prints the refusal and exits with 1", async () => {
  const c = new ScriptedCoordinator();
  c.answer = { refusal: "wrong version" };
  await c.listen();
  c.startManager();
  expect([await c.exited, c.log]).toEqual([1, expect.stringContaining("wrong version")]);
});

test("a run can acknowledge results, which a later hello then leaves out", async () => {
  const c = await start();
  c.acknowledges = false;
  await c.run({ command: "echo one" });
  const ack = c.messages.findLast((message) => message.type === "results")?.sequence;
  const attempt = { id: 100, name: "job", number: 1, work: { command: "echo two" } };
  c.send({ type: "run", lane: c.lane(), attempts: [attempt], startWithinMs: 600_000, ack });
  await c.result(attempt.id);
  c.cut();
  expect((await c.hello(2)).results).toMatchObject([{ attempt: attempt.id }]);
});

test("after a cut, the hello tells what runs and what was never acknowledged, and old code numbers still hold", async () => {
  const c = await start();
  await c.run({ command: "echo acknowledged" });
  const [old, lane] = [c.define("() => 'old'"), c.lane()];
  c.acknowledges = false;
  const first = { work: old(), identity: identity("a") };
  const [done, running, waiting] = c.submit([first, { work: WAIT_FOR_GO, identity: identity("b") }, old()], lane);
  await Promise.all([c.result(done), exists(c, "on")]);
  c.acknowledges = true;
  c.cut();
  expect(await c.hello(2)).toMatchObject({
    manager: c.hellos[0]?.manager,
    node: c.node,
    lastId: waiting,
    lanes: [{ ...lane, attempts: [{ id: running, name: "job", identity: identity("b") }, { id: waiting }] }],
    results: [{ attempt: done, value: "old", identity: identity("a") }],
  });
  const renumbered = c.define("() => 'new'")();
  expect(renumbered.code).toBe(old().code);
  writeFiles(c.dir, { go: "" });
  expect(await c.summary([waiting, ...c.submit([renumbered], lane)])).toEqual(["old", "new"]);
  await c.run({ command: "true" });
  c.cut();
  expect((await c.hello(3)).results.filter(({ attempt }) => attempt <= (waiting as number))).toEqual([]);
});

test("a manager finds a new coordinator, with a new key, through the contact file", async () => {
  const [first, second] = [await start(), new ScriptedCoordinator()];
  await second.listen();
  writeFiles(first.dir, { key: second.key.toString("hex") });
  first.writeContact({ endpoints: [{ host: "127.0.0.1", port: second.port }] });
  first.cut();
  expect((await second.hello(1)).manager).toBe(first.hellos[0]?.manager);
  second.send({ type: "shutdown" });
  expect(await first.exited).toBe(0);
});

test("a silent coordinator is dialled again, but the manager's own pause counts for nothing", async () => {
  const c = await start({ contact: { heartbeatTimeoutMs: 2000, leaseMs: 2000 } });
  const [id] = c.submit([{ work: WAIT_FOR_GO, timeoutMs: 2000 }]);
  await exists(c, "on");
  c.manager.kill("SIGSTOP");
  writeFiles(c.dir, { go: "" });
  await sleep(2500);
  c.manager.kill("SIGCONT");
  expect([(await c.result(id)).failure, c.hellos.length]).toEqual([undefined, 1]);
  c.fallSilent();
  await c.hello(2);
  await expect.poll(() => c.log).toContain("silent for 2 s");
});

test("when the lease ends in a run that cannot be resumed, the tasks are ended", async () => {
  const c = await start({ contact: { leaseMs: 300 } });
  c.submit([WAIT_FOR_GO]);
  await exists(c, "on");
  c.answer = "drop";
  c.cut();
  expect(await c.exited).toBe(0);
  expect([processesOf(c.dir), existsSync(runFiles.saved(c.dir, "b1"))]).toEqual([[], false]);
});

test("in a resumable run, running tasks outlast the lease and their results are saved", async () => {
  const c = await start({ contact: { leaseMs: 300, resumable: true } });
  c.submit([{ work: WAIT_FOR_GO, identity: identity("a") }]);
  await exists(c, "on");
  c.answer = "drop";
  c.cut();
  await sleep(1000);
  writeFiles(c.dir, { go: "" });
  expect(await c.exited).toBe(0);
  const results = [{ identity: identity("a"), output: { exitCode: 0, stdout: "went\n" } }];
  expect(savedBy(c)).toMatchObject([{ node: "n1", leftAtMs: expect.any(Number), results }]);
});

test("on SIGTERM a manager says that it is leaving, lets its tasks save their state, and reports them lost", async () => {
  const c = await start({ contact: { resumable: true } });
  const command = "trap 'sleep 0.1; echo saved; exit 0' TERM; touch on; sleep 600 & wait";
  const ids = c.submit([{ work: { command }, identity: identity("a") }, { command: "true" }]);
  await exists(c, "on");
  c.manager.kill("SIGUSR1");
  c.manager.kill("SIGUSR2");
  c.manager.kill("SIGTERM");
  expect(await c.summary(ids)).toEqual(["NODE_LOST", "returned"]);
  expect((await c.result(ids[0])).output?.stdout).toBe("saved\n");
  expect(c.messages[0]).toEqual({ type: "leaving", cause: "signal" });
  expect([await c.exited, processesOf(c.dir), savedBy(c)]).toMatchObject([0, [], [{ results: [] }]]);
  expect(c.log).not.toContain("Debugger");
});

test("tasks that the scheduler signals before their manager are lost too, whatever they then do", async () => {
  const c = await start();
  const exits = [0, 1].flatMap((code) =>
    c.submit([{ command: `trap 'exit ${code}' TERM; touch on${code}; sleep 600 & wait` }]),
  );
  await Promise.all([exists(c, "on0"), exists(c, "on1")]);
  const others = processesOf(c.dir).filter(({ pid }) => pid !== c.manager.pid);
  for (const { pid } of others) signalProcess(pid, "SIGTERM");
  c.manager.kill("SIGTERM");
  expect(await c.summary(exits)).toEqual(["NODE_LOST", "NODE_LOST"]);
});

test("before its deadline a manager stops even a task that ignores the signal", async () => {
  const c = await start({ env: { [DEADLINE_VARIABLE]: String(Math.ceil(Date.now() / 1000) + 5) } });
  expect(c.hellos[0]?.remainingMs).toBeLessThan(6000);
  expect(["NODE_LOST", "returned"]).toContain((await c.summary(c.submit([{ command: "trap '' TERM; sleep 600" }])))[0]);
  expect(c.messages[0]).toEqual({ type: "leaving", cause: "walltime" });
  expect([await c.exited, processesOf(c.dir)]).toEqual([0, []]);
});

test("nothing outlives a manager that is killed, not even a task that spins, hides or ignores SIGTERM", async () => {
  const c = await start();
  c.submit([c.define("() => { process.on('SIGTERM', () => {}); require('fs').writeFileSync('a', ''); for (;;); }")()]);
  c.submit([{ command: "trap '' TERM; setsid sh -c 'sleep 600 &'; touch b; sleep 600" }]);
  await Promise.all([exists(c, "a"), exists(c, "b")]);
  expect(processesOf(c.dir).length).toBeGreaterThanOrEqual(6);
  c.manager.kill("SIGKILL");
  await expectNoProcesses(c.dir);
});
