import { existsSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { isAlive, processesOf, writeFiles } from "../../../tests/helpers.js";
import { signalProcess } from "../src/processes/stop.js";
import { type Order, ScriptedCoordinator } from "./scripted-coordinator.js";

const { start } = ScriptedCoordinator;
const exist = (c: ScriptedCoordinator, ...files: string[]) =>
  expect.poll(() => files.filter((file) => !existsSync(join(c.dir, file)))).toEqual([]);
const UNTIL_GO = "until [ -e go ]; do sleep 0.02 || true; done";

test.each(["TERM", "KILL"])("a task that sends its parent SIG%s ends alone", async (signal) => {
  const c = await start();
  const neighbour = c.submit([{ command: `touch on; ${UNTIL_GO}` }]);
  await exist(c, "on");
  const script = `kill -${signal} $PPID; sleep 600`;
  const culprits: Order[] = [
    { command: script },
    { command: "stop", init: `stop() { ${script}; }` },
    { command: ["sh", "-c", script] },
    c.define(`() => { process.kill(process.ppid, "SIG${signal}"); for (;;); }`)(),
  ];
  const ids = culprits.flatMap((culprit) => c.submit([culprit]));
  expect(await c.summary(ids)).toEqual(ids.map(() => "WORKER_CRASHED"));
  writeFiles(c.dir, { go: "" });
  expect(await c.summary([...neighbour, ...c.submit([{ command: "true" }])])).toEqual([undefined, undefined]);
});

test("a worker that a scheduler's SIGTERM ends before its manager hears is lost, not crashed", async () => {
  const c = await start();
  const call = c.define(
    `() => { require("fs").writeFileSync("b", ""); for (;;) Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0); }`,
  );
  const ids = [{ command: ": > a; sleep 600" }, call()].flatMap((order) => c.submit([order]));
  await exist(c, "a", "b");
  // The guardian ignores the signal.
  const others = processesOf(c.dir).filter(
    ({ pid, command }) => pid !== c.manager.pid && !command.includes("guardian"),
  );
  for (const { pid } of others) signalProcess(pid, "SIGTERM");
  await expect.poll(() => others.filter(({ pid }) => isAlive(pid))).toEqual([]);
  c.manager.kill("SIGTERM");
  expect(await c.summary(ids)).toEqual(["NODE_LOST", "NODE_LOST"]);
});

test.each([
  ["USR1", "the manager"],
  ["USR1", "every process"],
  ["USR2", "the manager"],
  ["USR2", "every process"],
])("SIG%s to %s warns each task once, and they carry on", async (name, whom) => {
  const c = await start();
  const trapping = (file: string) => `trap 'echo warned; : > ${file}.warned' ${name}; : > ${file}; ${UNTIL_GO}`;
  const call = c.define(`async () => {
    const fs = require("fs");
    process.on("SIG${name}", () => (console.log("warned"), fs.writeFileSync("d.warned", "")));
    fs.writeFileSync("d", "");
    while (!fs.existsSync("go")) await new Promise((resolve) => setTimeout(resolve, 20));
  }`);
  const orders = [{ command: trapping("a") }, { command: ["sh", "-c", trapping("b")] }, call()];
  const ids = orders.flatMap((order) => c.submit([order]));
  const unprepared = c.submit([{ command: `: > e; ${UNTIL_GO}` }]);
  const deaf = c.submit([{ command: ["sh", "-c", `: > f; ${UNTIL_GO}`], init: `trap '' ${name}` }]);
  const idle = { command: "true", init: "echo >> inits" };
  await c.run(idle);
  await exist(c, "a", "b", "d", "e", "f");

  const pids = whom === "the manager" ? [c.manager.pid as number] : processesOf(c.dir).map(({ pid }) => pid);
  for (const pid of pids) signalProcess(pid, `SIG${name}` as NodeJS.Signals);
  await exist(c, "a.warned", "b.warned", "d.warned");
  // Long enough for a second warning to come.
  expect((await c.run({ ...idle, command: "sleep 1; wc -l < inits" })).output?.stdout).toBe("1\n");
  writeFiles(c.dir, { go: "" });
  for (const id of ids) {
    const { failure, output } = await c.result(id);
    expect([failure, output?.stdout]).toEqual([undefined, "warned\n"]);
  }
  expect(await c.summary([...unprepared, ...deaf])).toEqual([
    whom === "the manager" ? undefined : "NODE_LOST",
    undefined,
  ]);
});

test("a warning passes over a script that does not trap it, to the program that does", async () => {
  const c = await start({ files: { program: `#!/bin/sh\ntrap 'echo warned; exit' USR1; : > on; ${UNTIL_GO}` } });
  const [id] = c.submit([{ command: "./program; echo on" }]);
  await exist(c, "on");
  c.manager.kill("SIGUSR1");
  expect((await c.result(id)).output?.stdout).toBe("warned\non\n");
});

test.each(["the manager", "every process"])(
  "a script of one program that traps a warning to %s goes on",
  async (whom) => {
    const program = `#!/bin/sh\ntrap 'echo warned; : > $1.warned' USR1; : > $1; ${UNTIL_GO}`;
    const c = await start({ files: { program } });
    const ids = ['sh program "a" 2>&1\n', "./program \\\n  b"].flatMap((command) => c.submit([{ command }]));
    await exist(c, "a", "b");
    const pids = whom === "the manager" ? [c.manager.pid as number] : processesOf(c.dir).map(({ pid }) => pid);
    for (const pid of pids) signalProcess(pid, "SIGUSR1");
    await exist(c, "a.warned", "b.warned");
    writeFiles(c.dir, { go: "" });
    expect(await c.summary(ids)).toEqual([undefined, undefined]);
  },
);

test("a script of one command still means a function, an alias or a builtin, and a longer one runs whole", async () => {
  const c = await start();
  const init = "shopt -s expand_aliases; alias date='echo alias'; ls() { echo function; }";
  const said = { ls: "function\n", date: "alias\n", "type -t cd": "builtin\n", "cat /dev/null && echo on": "on\n" };
  for (const [command, stdout] of Object.entries(said))
    expect((await c.run({ command, init })).output?.stdout).toBe(stdout);
});

test("a task whose init is ended by a warning is lost, not failed", async () => {
  const c = await start();
  const ids = c.submit([{ command: "true", init: "sh -c ': > on; exec sleep 600'" }]);
  await exist(c, "on");
  for (const { pid } of processesOf(c.dir)) signalProcess(pid, "SIGUSR1");
  expect(await c.summary(ids)).toEqual(["NODE_LOST"]);
});

test("a daemon with no environment, session or streams of its task's is ended", async () => {
  const c = await start();
  const script =
    "(env -i setsid sh -c 'echo $$ > pid; exec sleep 41' >/dev/null 2>&1 &); until [ -s pid ]; do sleep 0.02; done; cat pid; rm pid";
  const call = c.define("(script) => void require('child_process').execSync(script, { stdio: 'inherit' })");
  for (const order of [{ command: script }, call(script)]) {
    const pid = Number((await c.run(order)).output?.stdout);
    expect([pid > 1, isAlive(pid)]).toEqual([true, false]);
  }
});

test("BASH_ENV is read once for a warm shell, and reaches its tasks", async () => {
  const c = await start({ files: { profile: "echo >> reads" }, env: { BASH_ENV: "./profile" } });
  expect((await c.run({ command: "echo $BASH_ENV; wc -l < reads" })).output?.stdout).toBe("./profile\n1\n");
});
