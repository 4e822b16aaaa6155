import { readFileSync, statSync } from "node:fs";
import { availableParallelism } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { parseCpuList } from "@blockyard/core/resources";
import { expect, test } from "vitest";
import { expectNoProcesses, isAlive, processesOf, runProgram, tempDir, writeFiles } from "./helpers.js";
import { expectFile, failureWith, gate, startIn } from "./library-yards.js";

const pidsIn = (dir: string) => readFileSync(join(dir, "pids"), "utf8").trim().split("\n").map(Number);
const managersOf = (dir: string) =>
  processesOf(dir).filter(({ command }) => command.startsWith(process.execPath) && command.includes("--block"));

test.skipIf(availableParallelism() < 2)("a function and a command that run together have disjoint CPUs", async (t) => {
  const dir = tempDir();
  const yard = await startIn(dir, { executors: { local: {} } });
  await yard.exec("true");
  if (yard.status().executors.local?.workersPerNode === 1) t.skip("the CPUs are threads of one core");
  const [fromFunction, fromCommand] = await Promise.all([
    yard.submit(async () => {
      const { existsSync, readFileSync, writeFileSync } = await import("node:fs");
      writeFileSync("function", "");
      while (!existsSync("command")) await new Promise((resolve) => setTimeout(resolve, 10));
      return readFileSync("/proc/self/status", "utf8");
    }, []),
    yard.exec("touch command; until [ -e function ]; do sleep 0.01; done; cat /proc/self/status"),
  ]);
  const [ours = [], theirs = []] = [fromFunction, fromCommand.stdout].map((status) =>
    parseCpuList(/Cpus_allowed_list:\s*(\S+)/.exec(status)?.[1] ?? ""),
  );
  expect(Math.min(ours.length, theirs.length)).toBeGreaterThan(0);
  expect(ours.filter((cpu) => theirs.includes(cpu))).toEqual([]);
});

test("a task that floods its output, reads stdin, exits or leaves a child harms no other", async () => {
  const dir = tempDir();
  const yard = await startIn(dir, { runDir: join(dir, "run") });
  const bystanders = () => Array.from({ length: 300 }, (_, i) => yard.submit((x) => x, [i]));
  const before = bystanders();
  const flood = yard.exec(["head", "-c", "50000000", "/dev/zero"]);
  const chatter = yard.submit(() => {
    for (let i = 0; i < 20_000; i++) console.log("x".repeat(99));
  }, []);
  const reader = yard.exec("wc -c");
  const quitter = yard.submit(() => process.exit(7), []);
  const leaver = yard.exec("sleep 600 & echo $!");
  const after = bystanders();
  await expect(quitter).rejects.toMatchObject({ ...failureWith("WORKER_CRASHED", /code 7/), attempts: 1 });
  expect(statSync((await flood).stdoutFile as string).size).toBe(50_000_000);
  expect([await chatter, Number((await reader).stdout), isAlive(Number((await leaver).stdout))]).toEqual([
    undefined,
    0,
    false,
  ]);
  for (const tasks of [before, after]) expect(await Promise.all(tasks)).toEqual(tasks.map((_, i) => i));
});

test("OOM spread: of four workers, only the one that outgrows its memory fails, and its retries are bounded", async () => {
  const dir = tempDir();
  const provider = { type: "local", coresPerNode: 4, memPerNode: "400M", oversubscribe: true } as const;
  const workers = { memPerWorker: "100M", enforceMemory: true };
  const yard = await startIn(dir, { executors: { local: { provider, workers } } });
  const neighbours = ["a", "b", "c"].map((name) => yard.submit(gate, [name]));
  for (const name of ["a", "b", "c"]) await expectFile(dir, `${name}.started`);
  const hog = () => {
    for (const all = []; ; ) all.push(Array(1e5).fill(0.5));
  };
  await expect(yard.submit(hog, [])).rejects.toMatchObject({ ...failureWith("OUT_OF_MEMORY"), attempts: 1 });
  writeFiles(dir, { a: "", b: "", c: "" });
  expect(await Promise.all(neighbours)).toEqual(["a", "b", "c"]);
  await expect(yard.submit(hog, [], { retries: 1 })).rejects.toMatchObject({ code: "OUT_OF_MEMORY", attempts: 2 });
});

test("unsettled task: when its manager is killed, a task's processes end and it runs again", async () => {
  const dir = tempDir({ pids: "" });
  const yard = await startIn(dir, { runDir: join(dir, "run") });
  const command = "echo $$ >> pids; [ $BLOCKYARD_ATTEMPT = 2 ] || sleep 600";
  const [rerun, given] = [yard.exec(command), yard.exec(command, { maxNodeLosses: 0 })];
  await expect.poll(() => pidsIn(dir).length).toBe(2);
  const [first, jobId] = [pidsIn(dir), yard.status().blocks[0]?.jobId];
  for (const { pid } of managersOf(dir)) process.kill(pid, "SIGKILL");
  await expect(given).rejects.toMatchObject({ code: "NODE_LOST", node: expect.any(String), jobId });
  expect((await rerun).exitCode).toBe(0);
  await expect.poll(() => first.filter(isAlive)).toEqual([]);
});

test("late result: a paused manager's task runs elsewhere, settles once, and the stale attempt is killed", async () => {
  const dir = tempDir({ pids: "" });
  const provider = { type: "local", nodesPerBlock: 2, coresPerNode: 1, oversubscribe: true } as const;
  const options = { executors: { local: { provider } }, runDir: join(dir, "run"), heartbeatTimeout: "3s" };
  const yard = await startIn(dir, options);
  const task = yard.exec("echo $$ >> pids; [ $BLOCKYARD_ATTEMPT = 2 ] || sleep 600; echo $BLOCKYARD_ATTEMPT");
  await expect.poll(() => pidsIn(dir)[0] !== 0 && yard.nodes().length).toBe(2);
  const parentOf = (pid: number) => Number(/PPid:\s*(\d+)/.exec(readFileSync(`/proc/${pid}/status`, "utf8"))?.[1]);
  const stale = pidsIn(dir)[0] as number;
  const managers = managersOf(dir).map(({ pid }) => pid);
  let manager = stale;
  while (!managers.includes(manager)) manager = parentOf(manager);
  process.kill(manager, "SIGSTOP");
  expect((await task).stdout).toBe("2\n");
  process.kill(manager, "SIGCONT");
  await expect.poll(() => isAlive(stale)).toBe(false);
  expect(yard.status().tasks).toMatchObject({ total: 1, succeeded: 1, running: 0 });
  // Both slots can be had again, and no third.
  const held = ["a", "b", "c"].map((name) => yard.submit(gate, [name]));
  for (const name of ["a", "b"]) await expectFile(dir, `${name}.started`);
  expect(yard.status().tasks).toMatchObject({ running: 2, waiting: 1 });
  writeFiles(dir, { a: "", b: "", c: "" });
  await Promise.all(held);
});

const WAITING_PROGRAM = (options: string) => `
  import { start } from "blockyard";
  const yard = await start({ runDir: "run", ${options} });
  const { stdout } = await yard.exec("touch on; until [ -e go ]; do sleep 0.05; done; echo $BLOCKYARD_ATTEMPT");
  console.log(stdout.trim(), yard.status().blocks.length);
  await yard.close();`;

test("a coordinator that was itself paused declares nobody dead for it", async () => {
  const dir = tempDir();
  const program = runProgram(WAITING_PROGRAM('heartbeatTimeout: "3s"'), dir);
  await expectFile(dir, "on");
  process.kill(program.pid as number, "SIGSTOP");
  await sleep(5000);
  process.kill(program.pid as number, "SIGCONT");
  writeFiles(dir, { go: "" });
  expect(await program).toMatchObject({ exitCode: 0, stdout: "1 1" });
});

test("when the coordinator is killed and never comes back, everything ends after its task and the lease", async () => {
  const dir = tempDir();
  const program = runProgram(WAITING_PROGRAM('lease: "5s"'), dir);
  await expectFile(dir, "on");
  process.kill(program.pid as number, "SIGKILL");
  writeFiles(dir, { go: "" });
  await expectNoProcesses(dir);
});

test("a node without taskset runs its tasks unpinned, with one notice", async () => {
  const dir = tempDir({ "bin/taskset": "#!/bin/sh\nexit 127" });
  const provider = { type: "local", nodesPerBlock: 2, workerInit: `export PATH=${dir}/bin:$PATH` } as const;
  const yard = await startIn(dir, { executors: { local: { provider: { ...provider, oversubscribe: true } } } });
  const notices: string[] = [];
  yard.on("notice", ({ message }) => notices.push(message));
  expect([await yard.submit(() => 1, []), (await yard.exec("echo 2")).stdout]).toEqual([1, "2\n"]);
  await expect.poll(() => yard.nodes().length).toBe(2);
  expect(notices.filter((message) => message.includes("taskset"))).toHaveLength(1);
});
