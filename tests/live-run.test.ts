import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { type OutputChunk, type StartEvent, start } from "blockyard";
import { expect, onTestFinished, test } from "vitest";
import { gatedYard, rehearsal } from "./gates.js";
import { expectNoProcesses, runCli, tempDir } from "./helpers.js";

const PATIENCE = { timeout: 40_000 };
const until = (file: string): string => `until [ -e ${file} ]; do sleep 0.05; done`;
const LOCAL = "executors: { local: { provider: { type: local, cores_per_node: 2, oversubscribe: true } } }";

async function listed(dir: string, ...args: string[]): Promise<Record<string, unknown>[]> {
  const { stdout } = await runCli(["tasks", "--json", ...args], dir);
  return stdout.split("\n").flatMap((line) => (line ? JSON.parse(line) : []));
}

async function states(dir: string, ...args: string[]): Promise<string[]> {
  return (await listed(dir, ...args)).map(({ key, state }) => `${key} ${state}`);
}

function follow(dir: string, ...args: string[]): { seen: () => string; ended: ReturnType<typeof runCli> } {
  const ended = runCli(["logs", "--follow", ...args], dir);
  let seen = "";
  ended.stdout.on("data", (bytes) => {
    seen += bytes;
  });
  return { seen: () => seen, ended };
}

test("a live run's tasks are listed, read, followed and cancelled one by one", async () => {
  const dir = tempDir({
    "a.yaml": `${LOCAL}
tasks:
  slow:
    matrix: { n: [1, 2, 3, 4] }
    run: echo $n >> started; echo "out $n"; echo "err $n" >&2; ${until("open")}; printf "end $n"
  next: { matrix: { n: [1, 2, 3, 4] }, needs: slow, run: "true" }`,
  });
  const cli = (command: string, ...args: string[]): ReturnType<typeof runCli> =>
    runCli([command, "a.yaml", ...args], dir);
  const run = cli("run");
  await expect.poll(() => readFileSync(join(dir, "started"), "utf8"), PATIENCE).toHaveLength(4);
  const [running, waiting, soFar, typo, empty] = await Promise.all([
    listed(dir, "a.yaml", "--running"),
    listed(dir, "a.yaml", "slow", "--waiting"),
    cli("logs", "slow[n=1]"),
    cli("cancel", "slwo"),
    cli("cancel", ""),
  ]);
  expect(running.map(({ key }) => key).sort()).toEqual(["slow[n=1]", "slow[n=2]"]);
  expect(running[0]).toMatchObject({ task: "slow", node: expect.any(String), seconds: expect.any(Number) });
  expect(waiting).toMatchObject(
    [3, 4].map((n) => ({ key: `slow[n=${n}]`, reason: expect.stringContaining("no slot") })),
  );
  expect(soFar.stdout).toMatch(/^==> slow\[n=1\]: running for .*\n--- stdout\nout 1\n--- stderr\nerr 1\n$/);
  expect(typo).toMatchObject({ exitCode: 2, stderr: expect.stringContaining("Did you mean slow?") });
  expect(empty.exitCode).toBe(2);

  const longest = async (): Promise<string[]> =>
    JSON.parse((await cli("status", "--json")).stdout).longest.map(({ key }: { key: string }) => key);
  await expect.poll(longest, PATIENCE).toEqual(expect.arrayContaining(["slow[n=1]", "slow[n=2]"]));

  const [first, fourth] = [follow(dir, "a.yaml", "slow[n=1]"), follow(dir, "a.yaml", "slow[n=4]", "--stdout")];
  await expect.poll(first.seen, PATIENCE).toContain("err 1");
  expect((await cli("cancel", "slow[n=3]")).stdout).toBe("Cancelled 1 waiting task: slow[n=3].");
  expect((await cli("cancel", "slow", "--where", "n=2")).stdout).toBe("Cancelled 1 running task: slow[n=2].");
  await expect.poll(fourth.seen, PATIENCE).toBe("out 4\n");
  writeFileSync(join(dir, "open"), "");
  expect(await fourth.ended).toMatchObject({ exitCode: 0, stdout: "out 4\nend 4" });
  expect((await first.ended).stdout).toMatch(/err 1\n--- stdout\nend 1\n==> slow\[n=1\]: succeeded after/);

  expect((await run).exitCode).toBe(1);
  expect(readFileSync(join(dir, "started"), "utf8").split("\n").sort()).toEqual(["", "1", "2", "4"]);
  const ends = ["succeeded", "cancelled", "cancelled", "succeeded", "succeeded", "skipped", "skipped", "succeeded"];
  expect((await listed(dir, "a.yaml")).map(({ state }) => state)).toEqual(ends);
  expect((await cli("logs", "slow[n=2]", "--stdout")).stdout).toBe("out 2");
  expect(await cli("cancel", "slow")).toMatchObject({ exitCode: 2, stderr: expect.stringContaining("is not live") });
  await expectNoProcesses(dir);
});

test("a program's run takes requests too, and a follower that has stopped reading holds up nothing", async () => {
  const { yard, dir, hold, end, untilStarted } = await gatedYard({
    local: { provider: rehearsal({ coresPerNode: 2 }) },
  });
  const flood = `echo first; ${until("flood")}; seq 3000000`;
  const loud = hold("loud", { name: "loud", stdout: "loud.txt" }, flood);
  const quiet = hold("quiet", { name: "quiet" }, "echo said");
  await untilStarted("quiet");
  const stuck = follow(dir, "loud", "--run-dir", "run", "--stdout");
  await expect.poll(stuck.seen, PATIENCE).toBe("first\n");
  stuck.ended.kill("SIGSTOP");
  writeFileSync(join(dir, "flood"), "");
  end("loud");
  await loud;
  stuck.ended.kill("SIGCONT");
  expect(`${(await stuck.ended).stdout}\n` === readFileSync(join(dir, "loud.txt"), "utf8")).toBe(true);

  expect(await states(dir, "--run-dir", "run")).toEqual(["quiet#2 running"]);
  const cancelled = expect(quiet).rejects.toMatchObject({ code: "CANCELLED", stdout: "said\n" });
  writeFileSync(join(dir, "quiet"), "a file of the task's name is no run file");
  expect((await runCli(["cancel", "quiet", "--run-dir", "run"], dir)).exitCode).toBe(0);
  await cancelled;
  expect(await yard.exec("echo on")).toMatchObject({ stdout: "on\n" });
});

test("a program hears of each attempt's start, and gets all its output as it is written", async () => {
  const dir = tempDir({ "old.txt": "left by an earlier run, and longer than what follows\n" });
  const yard = await start({ workDir: dir, executors: { local: { provider: rehearsal({ coresPerNode: 2 }) } } });
  onTestFinished(() => yard.close({ cancel: true }));
  const starts: StartEvent[] = [];
  yard.on("start", (event) => starts.push(event));
  const heard: Record<string, string> = {};
  const named = (name: string) => ({
    name,
    onOutput: ({ stream, text, attempt }: OutputChunk): void => {
      heard[`${name} ${stream} ${attempt}`] = (heard[`${name} ${stream} ${attempt}`] ?? "") + text;
    },
  });

  const abort = new AbortController();
  const call = yard.submit(() => new Promise((done) => setTimeout(done, 600_000, console.log("calling"))), [], {
    ...named("call"),
    signal: abort.signal,
  });
  const split = yard.exec(`printf 'a\\303'; ${until("open")}; printf '\\251'`, named("split"));
  await expect.poll(() => heard, PATIENCE).toEqual({ "call stdout 1": "calling\n", "split stdout 1": "a" });
  expect(starts.map(({ name }) => name).sort()).toEqual(["call", "split"]);
  abort.abort();
  await expect(call).rejects.toMatchObject({ code: "CANCELLED", stdout: "calling\n" });
  writeFileSync(join(dir, "open"), "");
  await Promise.all([
    split,
    yard.exec('echo "$BLOCKYARD_TASK $BLOCKYARD_ATTEMPT" >&2; [ $BLOCKYARD_ATTEMPT = 2 ]', {
      ...named("again"),
      retries: 1,
    }),
    yard.exec("echo new", { ...named("file"), stdout: "old.txt" }),
    yard.exec("seq 1000000", named("long")),
  ]);
  const { "long stdout 1": long, ...rest } = heard;
  expect(long === Array.from({ length: 1e6 }, (_, n) => `${n + 1}\n`).join("")).toBe(true);
  expect(rest).toEqual({
    "call stdout 1": "calling\n",
    "split stdout 1": "aé",
    "again stderr 1": "again 1\n",
    "again stderr 2": "again 2\n",
    "file stdout 1": "new\n",
  });
  expect(starts.filter(({ name }) => name === "again").map(({ attempt }) => attempt)).toEqual([1, 2]);

  await Promise.all(Array.from({ length: 500 }, (_, n) => yard.submit((x: number) => x, [n], { name: "quick" })));
  expect(starts.filter(({ name }) => name === "quick")).toHaveLength(500);
});
