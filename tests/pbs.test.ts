import { spawnSync } from "node:child_process";
import { existsSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { describe, expect, test } from "vitest";
import { realPbs, usePbs } from "../packages/providers-pbs/test/helpers.js";
import { standInPbs } from "../packages/providers-pbs/test/stand-in.js";
import { root, runCli, runProgram, tempDir, writeFiles } from "./helpers.js";
import { command, expectNothingLeft, myJobs, outputs, REACH, run, writeRun } from "./pbs-runs.js";
import { hasSshClient, sshServer } from "./ssh-server.js";

// These run against stand-in commands, or with BLOCKYARD_TEST_PBS=real against the PBS on PATH.

test("a run grows to several two-node blocks, shrinks to none, grows again and leaves nothing", async () => {
  const dir = usePbs();
  const { stdout, stderr } = await runProgram(
    `import { start } from "blockyard";
    const provider = {
      type: "pbs", nodesPerBlock: 2, coresPerNode: 1, oversubscribe: true, pollInterval: "500ms", walltime: "10m",
      workerInit: "export FROM_INIT=yes", ...${JSON.stringify(REACH)},
    };
    const yard = await start({ executors: { pbs: { provider, scaling: { maxBlocks: 5, idleTimeout: "1s" } } } });
    const live = () => yard.status().blocks.filter(({ state }) => state !== "ended").length;
    // No task can end until all four run at once.
    const meet = 'touch here-$PBS_JOBID-$PBS_NODENUM; until [ $(ls here-* | wc -l) -eq 4 ]; do sleep 0.1; done';
    const tasks = [1, 2, 3, 4].map(() => yard.exec(meet + '; echo $BLOCKYARD_BLOCK $PBS_NODENUM $FROM_INIT'));
    const first = (await Promise.all(tasks)).map(({ stdout }) => stdout.trim()).sort();
    while (live() > 0) await new Promise((resolve) => setTimeout(resolve, 100));
    const again = await yard.submit((a, b) => a * b, [6, 7]);
    await yard.close();
    console.log(JSON.stringify({ first, again, ends: yard.status().blocks.map(({ end }) => end) }));`,
    dir,
  );
  expect(stderr).toBe("");
  expect(JSON.parse(stdout)).toEqual({
    first: ["1 0 yes", "1 1 yes", "2 0 yes", "2 1 yes"],
    again: 42,
    ends: ["released", "released", "released"],
  });
  await expectNothingLeft(dir);
});

test("tasks get their own thread count, not PBS's, and are not pinned on a shared node", async () => {
  const dir = usePbs();
  const report = "echo $OMP_NUM_THREADS $NCPUS; grep Cpus_allowed_list /proc/self/status";
  const provider = { cores_per_node: 1, oversubscribe: false, chunk_resources: { ompthreads: 5 } };
  writeRun(dir, provider, { look: { run: report, stdout: "out/look" } });
  const { exitCode, stderr } = await run(dir);
  expect(exitCode, stderr).toBe(0);
  expect(outputs(dir)).toEqual([`1 5\n${command("grep", "Cpus_allowed_list", "/proc/self/status")}`]);
  await expectNothingLeft(dir);
});

test("with no hints, pbsnodes sizes the request, and no more blocks are asked for than the work fills", async () => {
  const dir = usePbs();
  const tasks = { t: { run: "echo $NCPUS", matrix: { n: { from: 1, to: 8 } }, stdout: "out/$n" } };
  writeRun(dir, { cores_per_node: undefined }, tasks, { scaling: { max_blocks: 5 } });
  const { stdout, stderr } = await run(dir);
  expect(JSON.parse(stdout), stderr).toMatchObject({ tasks: { succeeded: 8 }, blocks: { submitted: 1 } });
  expect(stderr).toContain("whole nodes will be charged");
  expect(Math.min(...outputs(dir).map(Number))).toBeGreaterThanOrEqual(8);
  await expectNothingLeft(dir);
});

test("a task whose block is deleted from outside runs again in another", async () => {
  const dir = usePbs();
  const script = "if [ -e job ]; then echo again; else echo $PBS_JOBID >job.new; mv job.new job; sleep 600; fi";
  writeRun(dir, {}, { t: { run: script, stdout: "out/t" } });
  const running = run(dir);
  await expect.poll(() => existsSync(join(dir, "job"))).toBe(true);
  command("qdel", readFileSync(join(dir, "job"), "utf8").trim());
  const { stdout, stderr } = await running;
  expect(JSON.parse(stdout), stderr).toMatchObject({ tasks: { succeeded: 1 }, blocks: { submitted: 2 } });
  expect(outputs(dir)).toEqual(["again"]);
  await expectNothingLeft(dir);
});

test("Ctrl-C deletes running and queued jobs alike", async () => {
  const dir = usePbs();
  const tasks = { t: { run: "touch started; sleep 600", matrix: { n: { from: 1, to: 3 } } } };
  writeRun(dir, { cores_per_node: 1, exclusive: true }, tasks, { scaling: { max_blocks: 3 } });
  const running = run(dir);
  await expect.poll(() => existsSync(join(dir, "started")) && myJobs("QR").length, { interval: 500 }).toBe(3);
  running.kill("SIGINT");
  expect((await running).exitCode).toBe(130);
  await expectNothingLeft(dir);
});

test.each([
  ["an unknown queue", { queue: "nosuch" }, /qsub: Unknown queue/],
  ["more nodes than exist", { nodes_per_block: 5000 }, /Can Never Run: /],
  ["more cores than a node has", { cores_per_node: 5000 }, /No node that pbsnodes lists has 5,000 cores/],
  [
    "a failing worker_init",
    { worker_init: "echo no such module >&2; exit 127" },
    /127.*no such module|no such module.*127/s,
  ],
])("%s ends the run with the reason", async (_, provider, reason) => {
  const dir = usePbs();
  writeRun(dir, provider, { t: { run: "true" } });
  const { exitCode, stderr } = await run(dir);
  expect(stderr).toMatch(reason);
  expect([1, 2]).toContain(exitCode);
  await expectNothingLeft(dir);
});

test("plan --check asks PBS, and queues nothing", async () => {
  const dir = usePbs();
  writeRun(dir, {}, { t: { run: "true" } });
  expect(await runCli(["plan", "run.json", "--check"], dir)).toMatchObject({
    exitCode: 0,
    stdout: expect.stringContaining("is open"),
  });
  writeRun(dir, { queue: "nosuch" }, { t: { run: "true" } });
  const refused = await runCli(["plan", "run.json", "--check"], dir);
  expect(refused.exitCode).not.toBe(0);
  expect(refused.stdout + refused.stderr).toContain("Unknown queue");
  expect(myJobs("QHRE")).toEqual([]);
});

const hasMpi = spawnSync("mpicc", ["--version"]).status === 0;

// The stand-in's node file names hosts that do not exist, so only a real PBS can start managers with a real mpiexec.
test.skipIf(!hasMpi).each(realPbs ? ["pbsdsh", "mpiexec"] : ["pbsdsh"])(
  "an MPI task spans both nodes of a block whose managers %s started",
  async (launcher) => {
    const dir = usePbs();
    command("mpicc", "-o", join(dir, "allreduce"), join(root, "tests/system/fixtures/allreduce.c"));
    const worker_init = "export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 FROM_INIT=yes";
    const tasks = {
      sum: { run: ["./allreduce"], resources: { processes: 4 }, stdout: "out/sum" },
      look: {
        run: "echo $BLOCKYARD_NODE $OMP_NUM_THREADS $FROM_INIT",
        resources: { processes: 2, threads_per_process: 2 },
        stdout: "out/look",
      },
    };
    writeRun(dir, { nodes_per_block: 2, launcher, worker_init }, tasks);
    const { exitCode, stderr } = await run(dir);
    expect(exitCode, stderr).toBe(0);
    const [look = [], sum = []] = outputs(dir).map((text) => text.split("\n"));
    expect(sum.map((line) => line.slice(0, 5)).toSorted()).toEqual(["0 4 6", "1 4 6", "2 4 6", "3 4 6"]);
    expect(look).toEqual(Array(2).fill(expect.stringMatching(/ 2 yes$/)));
    expect(new Set(look).size).toBe(2);
    await expectNothingLeft(dir);
  },
);

const hasMpich = spawnSync("mpicc.mpich", ["--version"]).status === 0;

test.skipIf(!hasMpich || realPbs)("MPICH starts ranks through PBS, whose node file has full names", async () => {
  const { home } = standInPbs();
  command("mpicc.mpich", "-o", join(home, "allreduce"), join(root, "tests/system/fixtures/allreduce.c"));
  // Hydra starts ranks on a host that it takes for its own without asking PBS, so the name is looked at too.
  const script = 'sort -u "$BLOCKYARD_HOSTFILE"; $BLOCKYARD_LAUNCH ./allreduce | cut -c1-5 | sort';
  const tasks = { sum: { run: script, resources: { processes: 2, launch: "manual" }, stdout: "out/sum" } };
  writeRun(home, { nodes_per_block: 2, cores_per_node: 1, worker_init: "PATH=$HOME/hydra:$PATH" }, tasks);
  const { exitCode, stderr } = await run(home);
  expect(exitCode, stderr).toBe(0);
  expect(outputs(home)).toEqual([expect.stringMatching(/^[^.\n]+\.cluster\.example\n0 2 1\n1 2 1$/)]);
});

test.skipIf(!hasSshClient)("over SSH, inputs go up, blocks run on PBS and results come back", async () => {
  const workdir = usePbs();
  const { home, configFile } = await sshServer();
  // Only the far side's login shell can find PBS.
  const profile = readFileSync(join(home, ".bash_profile"), "utf8");
  writeFiles(home, { ".bash_profile": `${profile}PATH='${dirname(command("sh", "-c", "command -v qsub"))}':$PATH\n` });
  const dir = tempDir({ "in/n": "21" });
  const ssh = { host: "far", config_file: configFile, workdir, upload: ["in/"], download: ["out/"] };
  writeRun(
    dir,
    { nodes_per_block: 2, ssh },
    { t: { run: "echo $((2 * $(cat in/n))) $PBS_ENVIRONMENT", stdout: "out/t" } },
  );
  const { exitCode, stderr } = await runCli(["run", "run.json"], dir, { env: { PATH: "/usr/bin:/bin" } });
  expect(exitCode, stderr).toBe(0);
  expect(outputs(dir)).toEqual(["42 PBS_BATCH"]);
  await expectNothingLeft(workdir);
});

describe.skipIf(realPbs)("faults of the server", () => {
  test("a job whose qsub failed after making it is adopted, not repeated", async () => {
    const pbs = standInPbs();
    writeRun(pbs.home, {}, { t: { run: "true" } });
    pbs.loseNextAnswer();
    const { exitCode, stderr } = await run(pbs.home);
    expect(exitCode, stderr).toBe(0);
    expect(pbs.jobs()).toHaveLength(1);
    await expectNothingLeft(join(pbs.home, ".blockyard"));
  });

  test("while the server is down, tasks go on and no block is replaced", async () => {
    const pbs = standInPbs({ history: false });
    const tasks = { t: { run: "touch started; until [ -e go ]; do sleep 0.1; done" } };
    writeRun(pbs.home, {}, tasks, { scaling: { max_blocks: 3 } });
    const running = run(pbs.home);
    await expect.poll(() => existsSync(join(pbs.home, "started"))).toBe(true);
    pbs.configure({ down: true });
    const asked = pbs.calls("qstat");
    await expect.poll(() => pbs.calls("qstat")).toBeGreaterThan(asked + 1);
    pbs.configure({ down: false });
    writeFiles(pbs.home, { go: "" });
    expect((await running).exitCode).toBe(0);
    expect(pbs.calls("qsub")).toBe(1);
  });

  test("a full queue delays blocks, and fails nothing", async () => {
    const pbs = standInPbs({ queues: { workq: { maxQueued: 0 } } });
    writeRun(pbs.home, {}, { t: { run: "true" } });
    const running = run(pbs.home);
    await expect.poll(() => pbs.calls("qsub")).toBeGreaterThan(0);
    pbs.configure({ queues: { workq: {} } });
    expect((await running).exitCode).toBe(0);
    expect(pbs.calls("qsub")).toBeGreaterThan(1);
    expect(pbs.jobs()).toHaveLength(1);
  });
});

test.each([
  ["polaris", 4, ["select=2:ncpus=64:ngpus=4:mpiprocs=1", "place=scatter", "filesystems=home:eagle"]],
  ["aurora", 12, ["select=2:ncpus=208:mpiprocs=1", "place=scatter", "filesystems=home:flare"]],
  ["derecho", 128, ["select=2:ncpus=128:mem=235gb:mpiprocs=128:ompthreads=1", "job_priority=economy"]],
])("the %s example plans %d workers per node and the site's request", async (site, workers, resources) => {
  const { stdout, stderr } = await runCli(["plan", `${site}.yaml`, "--json"], join(root, "examples/pbs-sites"));
  const [plan] = Object.values<{ workers_per_node: number; script: string }>(
    JSON.parse(stdout || "{}").executors ?? {},
  );
  expect(plan?.workers_per_node, stderr).toBe(workers);
  expect(plan?.script.split("\n")).toEqual(expect.arrayContaining(resources.map((each) => `#PBS -l ${each}`)));
});
