import { execFileSync } from "node:child_process";
import { existsSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { open } from "node:fs/promises";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import type { CommandWork, Result } from "@blockyard/core/protocol";
import { describe, expect, test } from "vitest";
import { expectNoProcesses, isAlive, tempDir, writeFiles } from "../../../tests/helpers.js";
import { ALL_DIVIDED } from "../src/runners/shell/driver.js";
import { type Order, type Script, ScriptedCoordinator } from "./scripted-coordinator.js";

/** Takes in the manager's orphans, after making some of its own, so that other tests' orphans end no batch. */
const ADOPTER = `
import ctypes, os, subprocess, sys
ctypes.CDLL(None).prctl(36, 1, 0, 0, 0)
for _ in range(int(sys.argv[1])):
    os.fork() or os._exit(0)
sys.exit(subprocess.call(sys.argv[2:]))`;

const start = (script: Script = {}, orphans = 0) =>
  ScriptedCoordinator.start({ prefix: ["python3", "-c", ADOPTER, String(orphans)], ...script });

const range = (count: number, from = 0) => Array.from({ length: count }, (_, i) => from + i);
const lines = (c: ScriptedCoordinator, file: string) =>
  existsSync(join(c.dir, file)) ? readFileSync(join(c.dir, file), "utf8").split("\n").slice(0, -1).map(Number) : [];
const results = (c: ScriptedCoordinator, ids: readonly number[]) => Promise.all(ids.map((id) => c.result(id)));
const outputOf = (i: number) => ({ exitCode: 0, stdout: `out${i}`, stderr: `err${i}` });

/** Prints "yes" if the command before it had a divider. */
const FOLLOWS_DIVIDER = `if [[ \${__by_answer-} == "${ALL_DIVIDED} 0" ]]; then echo yes; fi`;
const wasBatched = ({ output }: Result) => output?.stdout === "yes\n";
const managerOf = (c: ScriptedCoordinator) =>
  Number(readFileSync(`/proc/${c.manager.pid}/task/${c.manager.pid}/children`, "utf8").split(" ")[0]);

/** Runs quick commands until the next ones will be given to the shell together. */
async function readyForBatches(c: ScriptedCoordinator, init?: string): Promise<ScriptedCoordinator> {
  const quick = range(8).map(() => ({ command: FOLLOWS_DIVIDER, init }));
  const last = async () => (await results(c, c.submit(quick))).at(-1) as Result;
  await expect.poll(async () => wasBatched(await last()), { interval: 0 }).toBe(true);
  return c;
}

const stepText = (i: number) => `echo ${i} >> calls; printf out${i}; printf err${i} >&2`;

const PARENT = { command: ["/bin/sh", "-c", "cat /proc/$PPID/comm"] };
const parentOf = async (c: ScriptedCoordinator) => (await c.run(PARENT)).output?.stdout;

/** Runs quick bare programs until Python starts them, and takes them in batches. */
async function readyForSpawner(c: ScriptedCoordinator): Promise<ScriptedCoordinator> {
  const isReady = async () => {
    const all = await results(c, c.submit([...range(48).map(() => ({ command: ["true"] })), PARENT]));
    return all.at(-1)?.output?.stdout.startsWith("python") && all.at(-1)?.usage === undefined;
  };
  await expect.poll(isReady, { interval: 0 }).toBe(true);
  return c;
}

describe.each([
  ["by the shell", readyForBatches, (text: string): CommandWork => ({ command: text })],
  ["by the spawner", readyForSpawner, (text: string): CommandWork => ({ command: ["bash", "-c", text] })],
])("in batches run %s", (_, ready, script) => {
  const step = (i: number) => script(stepText(i));

  /** Its result, after checking that those before and after it in its batch are what they would be alone. */
  async function amidBatch(c: ScriptedCoordinator, order: Order): Promise<Result> {
    await ready(c);
    writeFiles(c.dir, { calls: "" });
    const all = await results(c, c.submit([step(0), step(1), order, step(2), step(3)]));
    const [middle] = all.splice(2, 1);
    expect(all.map(({ output, failure }) => failure ?? output)).toEqual(range(4).map(outputOf));
    expect([lines(c, "calls"), c.repeats]).toEqual([range(4), []]);
    return middle as Result;
  }

  test("a failure, a crash or a refusal in a batch costs only its own command", async () => {
    const c = await start();
    expect(await amidBatch(c, script("echo no; echo why >&2; exit 3"))).toMatchObject({
      failure: { code: "COMMAND_FAILED" },
      output: { exitCode: 3, stdout: "no\n", stderr: "why\n" },
    });
    expect((await amidBatch(c, { command: ["sleep", "0.03"] })).ms).toBeGreaterThanOrEqual(30);
    expect((await amidBatch(c, { command: ["/bin/sh", "-c", "kill -INT 0"] })).output?.signal).toBe("SIGINT");
    expect((await amidBatch(await start(), { command: ["no-such-program"] })).output?.exitCode).toBe(127);
    expect((await amidBatch(c, { command: ["echo", "a\0b"] })).failure?.message).toContain("NUL");
    expect(await amidBatch(c, { command: ["/bin/sh", "-c", "echo last; kill -KILL $PPID"] })).toMatchObject({
      failure: { code: "WORKER_CRASHED" },
      output: { stdout: "last\n" },
    });
    expect((await amidBatch(c, { command: "echo {", value: "json" })).failure?.message).toContain("not JSON");
  });

  test("a batched command gets its folders, files and value", async () => {
    for (const name of ["new/file", "file"]) {
      const c = await start();
      const { output } = await amidBatch(c, { command: "echo 7", surroundings: { stdout: name } });
      expect([output?.stdoutFile, readFileSync(join(c.dir, name), "utf8")]).toEqual([join(c.dir, name), "7\n"]);
    }
    for (const stdout of [undefined, "shared.json"]) {
      const c = await ready(await start());
      const ids = c.submit(range(6).map((i) => ({ command: `echo ${i}`, surroundings: { stdout }, value: "json" })));
      expect(await c.summary(ids)).toEqual(range(6));
    }
    const c = await start();
    expect((await amidBatch(c, { command: 'cat "$given"', files: { given: "text" } })).output?.stdout).toBe("text");
  });

  test("what a batched command leaves running writes to that command's output, or is ended", async () => {
    const c = await start();
    for (const how of ["", "setsid "]) {
      const { output } = await amidBatch(c, script(`${how}sh -c 'sleep 0.05; echo late' &`));
      expect(output?.stdout).toBe("late\n");
    }
    const { output } = await amidBatch(c, script("setsid sleep 600 >/dev/null 2>&1 & echo $!"));
    expect(isAlive(Number(output?.stdout))).toBe(false);
    expect(c.notices.join()).toContain("left processes running");
  });

  test("output of any size or kind stays whole in a batch", async () => {
    const c = await start();
    const { output } = await amidBatch(c, script("head -c 3000000 /dev/zero; head -c 200000 /dev/zero >&2"));
    expect([readFileSync(output?.stdoutFile as string).length, output?.stderr.length]).toEqual([3_000_000, 200_000]);
    const variables = (await amidBatch(c, script("set; declare -p; echo end"))).output?.stdout;
    expect(variables).not.toContain("printf out2");
    expect(variables).toMatch(/^BASH=.*\ndeclare .*\nend\n$/ms);

    await ready(c);
    const binary = await results(
      c,
      c.submit(range(8, 0o370).map((byte) => ({ ...script(`printf '\\${byte.toString(8)}'`), exactOutput: true }))),
    );
    expect(binary.map(({ output }) => [...readFileSync(output?.stdoutFile as string)])).toEqual(
      range(8, 0o370).map((byte) => [byte]),
    );
  });

  test("a batched command inherits only its streams, which block whatever the last one did", async () => {
    const c = await start();
    const look = script("cat /proc/self/fdinfo/1 /proc/self/fdinfo/2 | grep flags; grep flags /proc/self/fdinfo/1");
    const descriptors = { command: ["ls", "/proc/self/fd"] };
    const spoil = script("dd oflag=nonblock status=none; dd oflag=nonblock status=none >&2");
    const outputs = async (orders: Order[]) => (await results(c, c.submit(orders))).map(({ output }) => output?.stdout);
    const alone = await outputs([look, descriptors]);
    await ready(c);
    expect((await outputs([spoil, look, descriptors])).slice(1)).toEqual(alone);
    await outputs([spoil]);
    expect(await outputs([look, descriptors])).toEqual(alone);
  });

  test("a long command in a batch holds back no result, and is timed, measured and stopped as if alone", async () => {
    const c = await start();
    const timed = await amidBatch(c, { work: script("echo begun; sleep 600"), timeoutMs: 500 });
    expect(timed).toMatchObject({ failure: { code: "TASK_TIMEOUT" }, output: { stdout: "begun\n" } });
    expect(timed.ms).toBeGreaterThanOrEqual(500);
    expect(timed.usage?.peakMemoryMb).toBeGreaterThan(0);

    await ready(c);
    writeFiles(c.dir, { calls: "" });
    const lane = c.lane();
    const ids = c.submit([step(0), step(1), script("echo 2 >> calls; sleep 600"), step(3), step(4)], lane);
    expect((await results(c, ids.slice(0, 2))).map(({ output }) => output)).toEqual([0, 1].map(outputOf));
    await expect.poll(() => lines(c, "calls")).toEqual(range(3));
    c.send({ type: "recall", lane: lane.id });
    c.send({ type: "cancel", attempts: ids.slice(2, 3) });
    expect(await c.summary(ids.slice(2))).toEqual(["CANCELLED", "returned", "returned"]);
    expect(lines(c, "calls")).toEqual(range(3));
  });

  test("however recalls and cancels fall, a command is returned only if it never ran", async () => {
    const c = await start();
    const endings = new Map<number, string>();
    for (const round of range(8)) {
      await ready(c);
      const [lane, numbers] = [c.lane(), range(100, round * 100)];
      // A batch must outlast its slice, so that it is stopped part of the way through.
      const ids = c.submit(
        numbers.map((i) => script(`${stepText(i)}; ${i % 3 ? "" : "sleep 0.008"}`)),
        lane,
      );
      await c.ending(ids[round * 3]);
      if (round % 2) c.send({ type: "recall", lane: lane.id });
      else c.send({ type: "cancel", attempts: ids.filter((id) => id % 3 === 0) });
      for (const [index, i] of numbers.entries()) {
        const ending = await c.ending(ids[index]);
        endings.set(i, ending === "returned" ? ending : (ending.failure?.code ?? "ran"));
        if (ending === "returned") continue;
        if (ending.failure) expect([ending.failure.code, (ids[index] as number) % 3]).toEqual(["CANCELLED", 0]);
        else expect(ending.output).toEqual(outputOf(i));
      }
    }
    expect([...endings.values()]).toContain("returned");
    expect(lines(c, "calls").filter((i) => endings.get(i) !== "CANCELLED")).toEqual(
      [...endings.keys()].filter((i) => endings.get(i) === "ran"),
    );
  });

  test("a batch ends with its slice even while the manager is stalled", async () => {
    const c = await ready(await start());
    const pid = managerOf(c);
    const stall = `kill -STOP ${pid}; sleep 0.1`;
    const ids = c.submit([step(0), script(`echo 1 >> calls; ${stall}`), step(2), step(3)]);
    await expect.poll(() => readFileSync(`/proc/${pid}/status`, "utf8")).toMatch(/^State:\s+T/m);
    await sleep(500);
    const started = lines(c, "calls");
    process.kill(pid, "SIGCONT");
    expect(started).toEqual([0, 1]);
    await results(c, ids);
    expect(lines(c, "calls")).toEqual(range(4));
  });

  test("a manager that is killed in the middle of a batch leaves nothing running", async () => {
    const c = await ready(await start());
    c.submit(range(2000).map(step));
    await expect.poll(() => lines(c, "calls").length, { interval: 5 }).toBeGreaterThan(10);
    process.kill(managerOf(c), "SIGKILL");
    await expectNoProcesses(c.dir);
  });
});

test("batched commands of every form run once, in order, each with its own output, name and time", async () => {
  const c = await readyForBatches(await start({ files: { "sub/keep": "" } }));
  const say = 'echo "$1" >> "$2/calls"; printf "$BLOCKYARD_TASK"; printf "$1" >&2';
  const forms = (i: number) => [
    { command: ["/bin/sh", "-c", say, "sh", String(i), c.dir] },
    { command: ["sh", "-c", say, "sh", String(i), c.dir] },
    { command: `set -- ${i} ..; ${say}`, surroundings: { cwd: "sub" } },
    { command: `sh -c '${say}' sh "$n" .`, surroundings: { env: { n: String(i) } } },
  ];
  const all = await results(c, c.submit(range(300).map((i) => ({ name: `t${i}`, work: forms(i)[i % 4] as never }))));
  expect(all.map(({ output }) => output)).toEqual(
    range(300).map((i) => ({ exitCode: 0, stdout: `t${i}`, stderr: String(i) })),
  );
  expect(lines(c, "calls")).toEqual(range(300));
  expect(all.filter(({ ms }) => !(ms > 0))).toEqual([]);
});

test("commands are not batched where an init has turned their streams away from the manager", async () => {
  const c = await start();
  await results(c, c.submit(range(200).map((i) => ({ command: `echo ${i}`, init: "exec > log" }))));
  expect(lines(c, "log")).toEqual(range(200));
  await readyForBatches(c, "set -o posix; IFS=1; LC_ALL=C; ulimit -n 32");
});

test("commands are not batched where the list of orphans is long", async () => {
  const c = await start({}, 400);
  const all = await results(c, c.submit(range(200).map(() => ({ command: FOLLOWS_DIVIDER }))));
  expect(all.filter((result) => result.failure ?? wasBatched(result))).toEqual([]);
});

test("a worker is free once its last result is out, also on its way to batches and the spawner", async () => {
  const c = await start();
  const workers = new Set<string | undefined>();
  const command = ["/bin/sh", "-c", "echo $BLOCKYARD_WORKER; read -r name < /proc/$PPID/comm; echo $name >&2"];
  const parent = async () => {
    const { output } = await c.run({ command });
    workers.add(output?.stdout);
    return output?.stderr;
  };
  await expect.poll(parent, { interval: 0 }).toMatch(/^python/);
  expect(workers.size).toBe(1);
});

test("a program that the spawner starts has the surroundings that the shell gives it", async () => {
  const c = await start({ env: { LANG: "C", LC_ALL: "", odd: "a=b\né" } });
  // posix_spawn leaves the C library's two private signals ignored.
  const status =
    "grep -E '^(Umask|Sig(Blk|Ign)|Cpus_allowed_list)' /proc/self/status | sed -E '/Ign/s/\\S{9}(.{7})$/\\1/'";
  const looks = [
    ["env"],
    ["/bin/sh", "-c", `${status}; pwd; cat /proc/self/limits /proc/self/oom_score_adj; readlink /proc/self/fd/0`],
    ["/bin/sh", "-c", 'read -r pid _ _ _ group _ < /proc/self/stat; echo $((pid - group)) "$@"', "sh", "", "$(x) é"],
  ];
  const seen = async () => {
    const all = await results(c, c.submit(looks.map((command) => ({ name: "é $x", number: 2, work: { command } }))));
    return all.map(({ output }) => [output?.exitCode, output?.stdout.split("\n").sort()]);
  };
  const before = await seen();
  await readyForSpawner(c);
  expect(await seen()).toEqual(before);
  expect(await parentOf(c)).toMatch(/^python/);
});

test.each<[string, CommandWork]>([
  ["a script with no #! line", { command: ["./bin/plain"] }],
  ["a program in a folder that PATH names with a tilde", { command: ["mine"] }],
  ["a string", { command: "echo 0 >> calls" }],
  ["a program with variables", { command: ["sh", "-c", "echo $n >> calls"], surroundings: { env: { n: "0" } } }],
  ["a program with a folder", { command: ["sh", "-c", "echo 0 >> ../calls"], surroundings: { cwd: "bin" } }],
])("the spawner leaves %s to a new shell, which runs it once", async (_, order) => {
  const home = tempDir({ "bin/mine": "#!/bin/sh\necho 0 >> calls", "later/mine": "#!/bin/sh\necho wrong" });
  const env = { HOME: home, PATH: `/usr/bin:/bin:~/bin:${home}/later:${process.env.PATH}` };
  const c = await readyForSpawner(await start({ env, files: { "bin/plain": "#!" } }));
  writeFileSync(join(c.dir, "bin/plain"), "echo 0 >> calls\n");
  expect((await c.run(order)).output).toEqual({ exitCode: 0, stdout: "", stderr: "" });
  expect([lines(c, "calls"), await parentOf(c)]).toEqual([[0], "bash\n"]);
});

test("the spawner does not pass over a broken program for a later one of that name", async () => {
  const files = { "a/tool": "#!/no/such/interpreter\n", "b/tool": "#!/bin/sh\n" };
  const c = await readyForSpawner(await start({ files, env: { PATH: `a:b:${process.env.PATH}` } }));
  expect((await c.run({ command: ["tool"] })).failure?.code).toBe("COMMAND_FAILED");
});

test("a task that checkpoints, and that the spawner has left, is not stopped by its own first try", async () => {
  const c = await readyForSpawner(await start());
  const work = { command: "echo $BLOCKYARD_RESTARTS >> calls; sleep 1.5" };
  const checkpoint = { run: "r", submission: "s", signal: "TERM", beforeMs: 1000, maxRestarts: 5 } as const;
  const result = await c.run({ work, checkpoint });
  expect([result.failure, lines(c, "calls")]).toEqual([undefined, [0]]);
});

test("a Python that never starts costs no task", async () => {
  const c = await start({ env: { LD_LIBRARY_PATH: "lib" }, files: { "lib/keep": "" } });
  // Python needs this library, and bash does not. Opening a named pipe waits for ever.
  execFileSync("mkfifo", [join(c.dir, "lib/libm.so.6")]);
  const all = await results(c, c.submit(range(600).map(() => ({ command: ["/bin/true"] }))));
  expect([all.filter(({ failure }) => failure), await parentOf(c)]).toEqual([[], "bash\n"]);
});

test("a cancel while Python is being started does not cost later tasks the spawner", async () => {
  const c = await start({ env: { LD_LIBRARY_PATH: "lib" }, files: { "lib/keep": "" } });
  const library = join(c.dir, "lib/libm.so.6");
  execFileSync("mkfifo", [library]);
  // It opens once Python has opened it, and Python then waits to read.
  const pipe = open(library, "w");
  let ids: number[];
  do ids = c.submit(range(48).map(() => ({ command: ["/bin/true"] })));
  while (Array.isArray(await Promise.race([results(c, ids), pipe])));
  rmSync(library);
  c.send({ type: "cancel", attempts: ids });
  await Promise.all(ids.map((id) => c.ending(id)));
  await (await pipe).close();
  expect(await parentOf(await readyForSpawner(c))).toMatch(/^python/);
});

test("a warning to every process ends neither the spawner nor a program that traps it", async () => {
  const c = await readyForSpawner(await start());
  const command = ["/bin/sh", "-c", "trap 'echo warned' USR1; kill -USR1 $PPID $$; echo on"];
  expect((await c.run({ command })).output).toEqual({ exitCode: 0, stdout: "warned\non\n", stderr: "" });
  expect(await parentOf(c)).toMatch(/^python/);
});
