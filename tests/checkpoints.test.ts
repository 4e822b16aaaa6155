import { existsSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { decodePayload } from "@blockyard/core/protocol";
import { readHistory } from "@blockyard/journal";
import { execaSync } from "execa";
import { expect, test } from "vitest";
import { expectNoProcesses, processesOf, runCli, tempDir, writeFiles } from "./helpers.js";
import { expectFile, failureWith, startIn } from "./library-yards.js";
import { PYTHON, testWithPython } from "./python.js";

const node = { type: "local", cores_per_node: 4, oversubscribe: true };
const read = (dir: string, name: string): string => readFileSync(join(dir, name), "utf8");
const FOR_EVER = "while :; do sleep 0.05; done";
/** Its first attempt runs until it is warned, and then takes a while to save. */
const SAVER = `#!/bin/bash
echo "start $BLOCKYARD_RESTARTS"; echo "err $BLOCKYARD_RESTARTS" >&2; echo "part $BLOCKYARD_RESTARTS" >> "$1"
[[ $BLOCKYARD_RESTARTS == 0 ]] || exit 0
trap 'echo warned; sleep 0.5; echo saved; exit 0' \${2-TERM}
: > "$1.on"
${FOR_EVER}`;

function runFile(tasks: object, provider: object = {}): string {
  return JSON.stringify({ executors: { local: { provider: { ...node, ...provider } } }, tasks });
}

/** The tasks' last records, by key. */
function resultsOf(dir: string): Record<string, { stdout?: string; stderr?: string; value: unknown }> {
  const history = readHistory(join(dir, ".blockyard/run.yaml"));
  const entries = history.listedRows().map((row) => history.entry(row));
  const rows = entries.map(({ key, output, value }) => [key, { ...output, value: decodePayload(value) }]);
  history.close();
  return Object.fromEntries(rows);
}

/** What a scheduler does to preempt the job, where it signals only the managers. */
function preempt(dir: string): void {
  const managers = processesOf(dir).filter(({ command }) => /manager\S*\.mjs --run-dir \S+ --block/.test(command));
  expect(managers).not.toEqual([]);
  for (const { pid } of managers) process.kill(pid, "SIGTERM");
}

testWithPython(
  "commands and functions are warned before their block ends, and carry on with their output",
  async () => {
    const checkpoint = { before: "3s" };
    const tasks = {
      piped: { run: "./saver piped.out | cat; echo next step", outputs: ["piped.out"], checkpoint },
      filed: { run: "./saver f USR1", stdout: "log", stderr: "log", checkpoint: { ...checkpoint, signal: "USR1" } },
      js: { call: "./work.mjs#work", checkpoint: { ...checkpoint, signal: "SIGUSR1" } },
      py: { call: "./work.py#work", python: PYTHON, checkpoint },
    };
    const dir = tempDir({
      saver: SAVER,
      "run.yaml": runFile(tasks, { walltime: "9s" }),
      "work.mjs": `export async function work() {
      console.log("start", process.env.BLOCKYARD_RESTARTS);
      if (process.env.BLOCKYARD_RESTARTS !== "0") return "whole";
      setInterval(() => {}, 100);
      await new Promise((resolve) => process.once("SIGUSR1", resolve));
      console.log("saved");
      return "half";
    }`,
      "work.py": `import os, signal, time
def work():
    print("start", os.environ["BLOCKYARD_RESTARTS"])
    if os.environ["BLOCKYARD_RESTARTS"] != "0":
        return "whole"
    warned = []
    signal.signal(signal.SIGTERM, lambda *_: warned.append(1))
    while not warned:
        time.sleep(0.05)
    time.sleep(0.5)
    print("saved" * len(warned))
    return "half"
`,
    });
    const ran = await runCli(["run", "run.yaml"], dir);
    expect(ran.exitCode, `${ran.stdout}${ran.stderr}`).toBe(0);
    const { piped, js, py } = resultsOf(dir);
    expect(piped).toMatchObject({ stdout: "start 0\nwarned\nsaved\nstart 1\nnext step\n", stderr: "err 0\nerr 1\n" });
    expect(read(dir, "piped.out")).toBe("part 0\npart 1\n");
    expect(read(dir, "log")).toBe("start 0\nerr 0\nwarned\nsaved\nstart 1\nerr 1\n");
    for (const call of [js, py]) expect(call).toMatchObject({ value: "whole", stdout: "start 0\nsaved\nstart 1\n" });
    await expectNoProcesses(dir);
  },
);

test("a cancelled run waits for its task to save, the next carries on, and --rerun starts anew", async () => {
  const run = SAVER.replace("sleep 0.5", "sleep 3");
  const dir = tempDir({
    saver: run,
    "run.yaml": runFile({ t: { run: "./saver out", outputs: ["out"], checkpoint: true } }),
  });
  const first = runCli(["run", "run.yaml"], dir);
  await expectFile(dir, "out.on");
  expect((await runCli(["cancel", "run.yaml"], dir)).stderr).toContain("for its tasks to checkpoint");
  expect(await first).toMatchObject({ exitCode: 130, stderr: expect.stringContaining("for 1 task to checkpoint") });
  expect((await runCli(["run", "run.yaml"], dir)).exitCode).toBe(0);
  expect(resultsOf(dir).t?.stdout).toBe("start 0\nwarned\nsaved\nstart 1\n");
  expect(read(dir, "out")).toBe("part 0\npart 1\n");

  writeFiles(dir, { saver: '#!/bin/sh\necho "again $BLOCKYARD_RESTARTS" | tee -a out' });
  expect((await runCli(["run", "run.yaml", "--rerun", "t"], dir)).exitCode).toBe(0);
  expect([resultsOf(dir).t?.stdout, read(dir, "out")]).toEqual(["again 0\n", "again 0\n"]);
});

/** Each attempt adds its input to its output, and fails unfinished unless there is a file `last`. */
function entry(output: string, input = "in"): object {
  const run = `echo "$BLOCKYARD_RESTARTS$(cat ${input})" >> ${output}
    [[ -e last ]] || : > "$BLOCKYARD_CHECKPOINT_DIR/unfinished"`;
  return { run, inputs: [input], outputs: [output], checkpoint: { max_restarts: 0 } };
}

test("the next run carries on only from what is still the task's own", async () => {
  const tasks = {
    ...Object.fromEntries(["same", "rerun", "removed", "overwritten"].map((name) => [name, entry(name)])),
    edited: entry("edited", "other"),
    accepted: entry("accepted", "other"),
  };
  const dir = tempDir({ in: "a", other: "a", "run.yaml": runFile(tasks) });
  expect((await runCli(["run", "run.yaml"], dir)).exitCode).toBe(1);
  writeFiles(dir, { "run.yaml": runFile({ another: entry("overwritten", "other") }), other: "b" });
  expect((await runCli(["run", "run.yaml"], dir)).exitCode).toBe(1);

  rmSync(join(dir, "removed"));
  writeFiles(dir, { "run.yaml": runFile(tasks), last: "" });
  const ran = await runCli(["run", "run.yaml", "--rerun", "rerun", "--accept", "accepted"], dir);
  expect(ran).toMatchObject({ exitCode: 0, stderr: expect.stringContaining("starts anew, since other has changed") });
  const outputs = Object.fromEntries(Object.keys(tasks).map((name) => [name, read(dir, name)]));
  const anew = { rerun: "0a\n", removed: "0a\n", overwritten: "0a\n", edited: "0b\n" };
  expect(outputs).toEqual({ ...anew, same: "0a\n1a\n", accepted: "0a\n1b\n" });
  expect(JSON.parse((await runCli(["run", "run.yaml", "--json"], dir)).stdout).tasks).toMatchObject({ reused: 6 });
});

test("a result that rests on two versions of an input is out of date, even once the edit is undone", async () => {
  const run = `echo $BLOCKYARD_RESTARTS >> out; [[ ! -e last ]] || exit 0
    case $BLOCKYARD_RESTARTS in 0) echo b > in ;; 1) echo a > in ;; 2) : > last; exit 0 ;; esac
    : > "$BLOCKYARD_CHECKPOINT_DIR/warned"`;
  const dir = tempDir({
    in: "a\n",
    "run.yaml": runFile({ t: { run, inputs: ["in"], outputs: ["out"], checkpoint: true } }),
  });
  expect((await runCli(["run", "run.yaml"], dir)).stderr).toContain("so it will be out of date");
  expect(read(dir, "out")).toBe("0\n1\n2\n");
  expect((await runCli(["run", "run.yaml"], dir)).exitCode).toBe(0);
  expect(read(dir, "out")).toBe("0\n");
});

test("reload --rerun starts a running task anew", async () => {
  const run = `echo $BLOCKYARD_RESTARTS >> out; [[ ! -e on ]] || exit 0; : > on; ${FOR_EVER}`;
  const dir = tempDir({ "run.yaml": runFile({ t: { run, outputs: ["out"], checkpoint: true } }) });
  const running = runCli(["run", "run.yaml"], dir);
  await expectFile(dir, "on");
  await runCli(["reload", "run.yaml", "--rerun", "t"], dir);
  expect([(await running).exitCode, read(dir, "out")]).toEqual([0, "0\n"]);
});

test("an attempt is killed, without saving, once a later one has taken its folder", async () => {
  const dir = tempDir();
  const yard = await startIn(dir);
  const script = `[[ $BLOCKYARD_RESTARTS == 0 ]] || exit 0; trap 'echo saved' TERM
    echo -n "$BLOCKYARD_CHECKPOINT_DIR" > at; mv at on; ${FOR_EVER}`;
  const task = yard.exec(script, { checkpoint: true });
  await expectFile(dir, "on");
  const [folder, ledger] = [read(dir, "on"), "../ledger.json"];
  writeFileSync(
    join(folder, ledger),
    JSON.stringify({ ...JSON.parse(read(folder, ledger)), owner: "later", isOpen: false }),
  );
  expect((await task).stdout).toBe("");
});

test("a task says that it is finished or unfinished, and max_restarts bounds it", async () => {
  const dir = tempDir();
  const yard = await startIn(dir, { runDir: join(dir, "run") });
  const finishing = `trap ': > "$BLOCKYARD_CHECKPOINT_DIR/finished"; echo all; exit 0' TERM; : > on; ${FOR_EVER}`;
  const finished = yard.exec(finishing, { checkpoint: true });
  await expectFile(dir, "on");
  preempt(dir);
  expect((await finished).stdout).toBe("all\n");

  const endless = 'echo $BLOCKYARD_RESTARTS; : > "$BLOCKYARD_CHECKPOINT_DIR/unfinished"';
  const options = { key: "endless", retries: 3, checkpoint: { maxRestarts: 2 } };
  let followed = "";
  const gaveUp = failureWith("TASK_TIMEOUT", /after 2 restarts/);
  const first = yard.exec(endless, { ...options, onOutput: ({ text }) => (followed += text) });
  await expect(first).rejects.toMatchObject({ ...gaveUp, stdout: "0\n1\n2\n" });
  expect(followed).toBe("0\n1\n2\n");
  await expect(yard.exec(endless, options)).rejects.toMatchObject({ ...gaveUp, stdout: "0\n1\n2\n3\n4\n5\n" });
});

test("a cancelled task that does not stop in time is killed, and a value is only the last attempt's", async () => {
  const dir = tempDir();
  const yard = await startIn(dir);
  const controller = new AbortController();
  const script = `trap 'echo warned' TERM; : > on; ${FOR_EVER}`;
  const stubborn = yard.exec(script, { checkpoint: { before: "200ms" }, signal: controller.signal });
  await expectFile(dir, "on");
  controller.abort();
  await expect(stubborn).rejects.toMatchObject(failureWith("CANCELLED"));

  const run = 'echo $BLOCKYARD_RESTARTS; [[ $BLOCKYARD_RESTARTS == 1 ]] || : > "$BLOCKYARD_CHECKPOINT_DIR/unfinished"';
  writeFiles(dir, { "run.yaml": runFile({ t: { run, value: "json", checkpoint: true } }) });
  expect((await runCli(["run", "run.yaml"], dir)).exitCode).toBe(0);
  expect(resultsOf(dir).t?.value).toBe(1);
});

const hasProgram = (name: string): boolean =>
  execaSync("sh", ["-c", `command -v ${name}`], { reject: false }).exitCode === 0;

test("every MPI rank gets the signal once, and time to act", async ({ skip }) => {
  skip(!hasProgram("mpiexec.openmpi"), "Open MPI is not installed");
  const dir = tempDir({
    "bin/mpiexec": '#!/bin/sh\nexec mpiexec.openmpi "$@"',
    // Rank 0 fails at once, which is no reason to cut the other short if the task checkpoints.
    rank: `#!/bin/bash
[[ \${BLOCKYARD_RESTARTS-0} == 0 ]] || exit 0
log=$1.$BLOCKYARD_RANK; trap 'echo got >> $log' TERM; : > $log
until [[ -s $log ]]; do sleep 0.05; done
sleep $((BLOCKYARD_RANK * 2)); echo saved >> $log; exit $2`,
  });
  const env = { OMPI_ALLOW_RUN_AS_ROOT: "1", OMPI_ALLOW_RUN_AS_ROOT_CONFIRM: "1" };
  const options = { env, init: `PATH=${dir}/bin:$PATH`, resources: { processes: 2 } };
  const yard = await startIn(dir, {
    executors: { local: { provider: { type: "local", coresPerNode: 4, oversubscribe: true } } },
  });
  const controller = new AbortController();
  const ranks = ["plain.0", "plain.1", "saving.0", "saving.1"];
  const { signal } = controller;
  const ends = Promise.allSettled([
    yard.exec("./rank plain 0", { ...options, signal }),
    yard.exec("./rank saving 1", { ...options, signal, checkpoint: true }),
  ]);
  await expect.poll(() => ranks.filter((name) => existsSync(join(dir, name)))).toEqual(ranks);
  controller.abort();
  expect(await ends).toMatchObject(Array(2).fill({ reason: { code: "CANCELLED" } }));
  expect(ranks.map((name) => read(dir, name))).toEqual(Array(4).fill("got\nsaved\n"));

  // A launcher that ends the other ranks of a failed one has not warned them.
  const failing = yard.exec(["sh", "-c", "[ $BLOCKYARD_RANK = 1 ] || exit 3; sleep 60"], {
    ...options,
    checkpoint: true,
  });
  await expect(failing).rejects.toMatchObject({ code: "COMMAND_FAILED", attempts: 1 });
});
