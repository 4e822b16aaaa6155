import { existsSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { expectNoProcesses, runCli, runProgram, writeFiles } from "../helpers.js";
import { type ExecutorSketch, gated, resultOf, slurmProgram, slurmRunFile } from "./programs.js";
import { type StandIn, standInSlurm } from "./stand-in.js";

const LIVE = /PENDING|RUNNING/;
const ONE_TASK = 'await yard.exec("true"); return blocks();';

function start(slurm: StandIn, body: string, executor: ExecutorSketch = {}) {
  const provider = { coresPerNode: 1, address: "127.0.0.1", pollInterval: "100ms", ...executor.provider };
  return runProgram(slurmProgram({ ...executor, provider }, body), slurm.dir, slurm.options);
}

async function run(slurm: StandIn, body: string, executor?: ExecutorSketch) {
  const result = await resultOf(start(slurm, body, executor));
  expect(slurm.states().join()).not.toMatch(LIVE);
  await expectNoProcesses(slurm.dir);
  return result;
}

function campaign(hooks: Parameters<typeof standInSlurm>[0], provider: object = {}, scaling: object = {}): StandIn {
  const executor = { provider: { cores_per_node: 1, address: "127.0.0.1", ...provider }, scaling };
  return standInSlurm(hooks, { "run.json": slurmRunFile(executor, { work: { run: "true" } }) });
}

test("a job that the scheduler forgets is replaced", async () => {
  const slurm = standInSlurm({ sbatch: '[[ -e $slurm/forgot ]] || { touch "$slurm/forgot"; echo 900; exit; }' });
  expect(await run(slurm, ONE_TASK)).toMatchObject([{ jobId: "900", state: "ended" }, { state: "running" }]);
});

test("a job on another cluster is followed and cancelled there, and no extra block is asked for", async () => {
  const slurm = standInSlurm({ sbatch: 'record other; echo "$id;other"; exit' });
  const body = `
    yard.exec("true").catch(() => {});
    await until(() => fs.readFileSync("slurm/calls", "utf8").split("squeue").length > 4);
    const seen = blocks();
    await yard.close({ cancel: true });
    return seen;`;
  expect(await run(slurm, body)).toMatchObject([{ jobId: "1;other", state: "queued" }]);
  expect(slurm.states()).toEqual(["CANCELLED"]);
});

test("a failed status call's usable rows still count", async () => {
  const slurm = standInSlurm({
    sbatch: 'if mkdir "$slurm/first"; then record; note FAILED 256; echo "$id"; exit; fi',
    squeue: "trap 'exit 35' EXIT",
  });
  const body = `
    const tasks = [1, 2].map(() => yard.exec(${JSON.stringify(gated("go"))}));
    await until(() => begun("go") === 2);
    open("go");
    await Promise.all(tasks);
    return blocks().map(({ state }) => state);`;
  expect(await run(slurm, body, { scaling: { maxBlocks: 2 } })).toEqual(["ended", "running", "running"]);
});

test("a submit that timed out is found by its tag, adopted and cancelled at the end", async () => {
  const timeout = "sbatch: error: Batch job submission failed: Socket timed out on send/recv operation";
  const slurm = standInSlurm({ sbatch: `record; start; echo "${timeout}" >&2; exit 1` });
  const body = 'await yard.exec("true"); await until(() => blocks()[0].jobId); return blocks();';
  expect(await run(slurm, body)).toMatchObject([{ jobId: "1" }]);
  expect(slurm.calls("sbatch")).toHaveLength(1);
});

test("with 500 blocks, status calls are bounded and never overlap, and results arrive while one is stalled", async () => {
  const slurm = standInSlurm({
    // Only the first job runs. The rest are just numbers, queued until the first cancel.
    sbatch: '[[ ! -e $slurm/jobs/1 ]] || { grep -c ^sbatch "$slurm/calls"; exit; }',
    squeue: `[[ $* == *--jobs=* ]] || exit 0
      mkdir "$slurm/asking" || touch "$slurm/overlapped"
      trap 'rmdir "$slurm/asking"' EXIT
      while [[ -e $slurm/../stall ]]; do touch "$slurm/../stalled"; sleep 0.05; done
      [[ -e $slurm/cancelled ]] || flag jobs | tr , '\\n' | sed -n '/^1$/!s/$/|PENDING|0|Priority/p'
      visible | awk '{ print $1 "|" $2 "|0|None" }'
      exit`,
    scancel: 'touch "$slurm/cancelled"',
  });
  const body = `
    await until(() => blocks("queued").length === 499 && blocks("running").length === 1);
    open("stall");
    await until(() => fs.existsSync("stalled"));
    const results = await Promise.all([1, 2, 3].map((n) => yard.submit((n) => n * 2, [n])));
    fs.rmSync("stall");
    return results;`;
  const scaling = { minBlocks: 500, maxBlocks: 500, maxQueuedBlocks: 500, maxSubmitsPerMinute: 100_000 };
  expect(await run(slurm, body, { provider: { pollInterval: "1s" }, scaling })).toEqual([2, 4, 6]);
  const sizes = [...slurm.calls("squeue"), ...slurm.calls("scancel")].map((call) => call.match(/\d+/g)?.length ?? 0);
  expect(Math.max(...sizes)).toBe(100);
  expect(existsSync(join(slurm.dir, "slurm/overlapped"))).toBe(false);
}, 400_000);

test("without accounting the run completes, with one notice", async () => {
  const slurm = campaign({ sacct: 'echo "Slurm accounting storage is disabled" >&2; exit 1' });
  const { exitCode, stderr } = await runCli(["run", "run.json"], slurm.dir, slurm.options);
  expect(exitCode, stderr).toBe(0);
  expect(stderr.match(/accounting/g)).toHaveLength(1);
});

test("a full queue is waited for", async () => {
  const refusal = "sbatch: error: QOSMaxSubmitJobPerUserLimit";
  const slurm = standInSlurm({
    sbatch: `(($(grep -c ^sbatch "$slurm/calls") > 2)) || { echo ${refusal} >&2; exit 1; }`,
  });
  expect(await run(slurm, 'await yard.exec("true"); return notices;')).toEqual([expect.stringContaining(refusal)]);
  expect(slurm.calls("sbatch")).toHaveLength(3);
});

test("the previewed script asks for the GPUs, and the site's refusal reaches the user word for word", async () => {
  const refusal = "sbatch: error: GPU jobs on this system must use an account that ends in -gpu.";
  const slurm = campaign({ sbatch: `echo "${refusal}" >&2; exit 1` }, { gpus_per_node: 2 }, { max_blocks: 5 });
  const plan = await runCli(["plan", "run.json", "--json"], slurm.dir, slurm.options);
  expect(JSON.parse(plan.stdout).executors.cpu.script).toContain("#SBATCH --gres=gpu:2\n");
  expect(slurm.calls("s")).toEqual([]);

  const { exitCode, stdout, stderr } = await runCli(["run", "run.json"], slurm.dir, slurm.options);
  expect({ exitCode, said: stdout + stderr }).toEqual({ exitCode: 1, said: expect.stringContaining(refusal) });
  expect(slurm.calls("sbatch")).toHaveLength(1);
});

test.each([
  [
    { scheduler_options: ["--mem=1G", "--mem-per-gpu=1G"] },
    {},
    /run\.json.*provider\.scheduler_options\[1\].*--mem-per-gpu=1G and --mem=1G/,
  ],
  [{ core_per_node: 2 }, {}, /core_per_node.*cores_per_node/],
  [{}, { max_block: 2 }, /max_block\b.*max_blocks/],
])("%j %j is bad input, and nothing is submitted", async (provider, scaling, message) => {
  const slurm = campaign({}, provider, scaling);
  const result = await runCli(["run", "run.json"], slurm.dir, slurm.options);
  expect(result).toMatchObject({ exitCode: 2, stderr: expect.stringMatching(message) });
  expect(slurm.calls("s")).toEqual([]);
});

test("plan says plainly when whole nodes will be charged", async () => {
  const slurm = campaign({}, { cores_per_node: undefined });
  expect((await runCli(["plan", "run.json"], slurm.dir, slurm.options)).stdout).toMatch(
    /whole\s+nodes\s+will\s+be\s+charged/,
  );
});

test("plan refuses GPU work on part of a node that asks for none, as run does", async () => {
  const tasks = { train: { run: "true", resources: { gpus: 1 } } };
  const slurm = standInSlurm({}, { "run.json": slurmRunFile({ provider: { cores_per_node: 2 } }, tasks) });
  const { exitCode, stderr } = await runCli(["plan", "run.json"], slurm.dir, slurm.options);
  expect(stderr).toMatch(/0 GPUs \/ 1 GPU = 0.*set gpus_per_node/);
  expect(exitCode).toBe(2);
});

test("a block that hangs before connecting has a deadline, and its error has the end of its output", async () => {
  const slurm = standInSlurm({});
  const body = 'return yard.exec("true").catch((error) => ({ ...error, message: error.message }));';
  const provider = { workerInit: "echo waiting for a licence; sleep 600" };
  expect(await run(slurm, body, { provider, scaling: { startupTimeout: "2s" } })).toMatchObject({
    code: "BLOCK_FAILED",
    message: expect.stringMatching(/startup_timeout.*waiting for a licence/s),
    logPath: expect.stringMatching(/job\.log$/),
  });
  expect(slurm.states()).toEqual(["CANCELLED", "CANCELLED", "CANCELLED"]);
});

test.each(["close", "Ctrl-C"])(
  "three queued blocks and a submission in flight are all cancelled by %s",
  async (how) => {
    const slurm = standInSlurm({
      sbatch: `if [[ -e $slurm/jobs/3 ]]; then
        touch "$slurm/../in-flight"
        until [[ -e $slurm/../ending ]]; do sleep 0.05; done
      fi
      record; echo "$id"; exit`,
    });
    const body = `
    for (let i = 0; i < 4; i++) yard.exec("true").catch(() => {});
    yard.on("block", ({ state }) => state === "releasing" && open("ending"));
    await until(() => fs.existsSync("close"));
    await yard.close({ cancel: true });`;
    const running = start(slurm, body, { scaling: { maxBlocks: 4 } });
    await expect.poll(() => existsSync(join(slurm.dir, "in-flight"))).toBe(true);
    if (how === "close") writeFiles(slurm.dir, { close: "" });
    else running.kill("SIGINT");
    expect((await running).exitCode).toBe(how === "close" ? 0 : 130);
    expect(slurm.states()).toEqual(Array(4).fill("CANCELLED"));
  },
);

test("managers that dial together while the coordinator is blocked for 5 s all register", async () => {
  const slurm = standInSlurm({
    srun: `while [[ $1 == --* ]]; do shift; done
      until [[ -e $slurm/../blocked ]]; do sleep 0.05; done
      for node in {1..12}; do SLURMD_NODENAME=n$node "$@" & done
      wait; exit`,
  });
  const body = `
    await until(() => blocks("queued", "starting").length === 1);
    open("blocked");
    Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 5000);
    await until(() => yard.nodes().length === 12);
    return blocks();`;
  const executor = { provider: { nodesPerBlock: 12 }, scaling: { minBlocks: 1 } };
  expect(await run(slurm, body, executor)).toMatchObject([{ state: "running", cores: 12 }]);
});

test("a manager of another version is refused with both versions and its path, and other blocks carry on", async () => {
  const slurm = standInSlurm({
    srun: `while [[ $1 == --* ]]; do shift; done
      if ((SLURM_JOB_ID == 2)); then
        for word; do [[ $word != *manager*.mjs ]] || manager=$word; done
        sed -E 's/(PROTOCOL_VERSION = )[0-9]+/\\1999/' "$manager" >"$slurm/other-manager.mjs"
        exec "\${@/#"$manager"/$slurm/other-manager.mjs}"
      fi`,
  });
  const body = `
    const task = yard.exec(${JSON.stringify(`${gated("go")}; echo $BLOCKYARD_ATTEMPT`)});
    await until(() => blocks("ended").length > 0);
    open("go");
    return { attempt: (await task).stdout, said: notices.join() };`;
  expect(await run(slurm, body, { scaling: { initBlocks: 2, maxBlocks: 2 } })).toEqual({
    attempt: "1\n",
    said: expect.stringMatching(/other-manager\.mjs.*version 999.*version \d/),
  });
});
