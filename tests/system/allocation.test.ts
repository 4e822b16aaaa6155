import { existsSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { root } from "../helpers.js";
import { asRoot, expectNoJobs, type Project, project, queue } from "./helpers.js";

const ALLOCATION = { job: { provider: { type: "allocation", oversubscribe: true }, scaling: { max_blocks: 3 } } };

/** `count` tasks, none of which ends until all run at once. */
function meeting(count: number, report: string): Project {
  const run = `touch here-$n; until [ $(ls here-* | wc -l) -eq ${count} ]; do sleep 0.1; done; echo ${report}`;
  const tasks = { t: { run, matrix: { n: { from: 1, to: count } }, stdout: "results/$n" } };
  return project({ "run.json": JSON.stringify({ executors: ALLOCATION, tasks }) });
}

function results(work: Project): string[] {
  return readdirSync(join(work.dir, "results"))
    .map((name) => work.read(`results/${name}`).trim())
    .toSorted();
}

test("the example runs from a batch script on both of its nodes, and submits nothing", async () => {
  const names = ["sweep.yaml", "slurm.sh"];
  const work = project(
    Object.fromEntries(names.map((name) => [name, readFileSync(join(root, "examples/allocation", name))])),
  );
  const { exitCode } = await work.run(["sbatch", "--wait", "--output=job.out", "slurm.sh"]);
  expect(exitCode, work.read("job.out")).toBe(0);
  expect(results(work)).toHaveLength(16);
  expect(new Set(results(work).map((line) => line.split(" ").at(-1))).size).toBe(2);
  expect((await queue("--states=all")).filter(({ workDir }) => workDir === work.dir)).toHaveLength(1);
});

test("under salloc, unlike whole nodes each offer all their cores, until the job's own end", async () => {
  const early = "$(($(SLURM_TIME_FORMAT=%s squeue -h -j $SLURM_JOB_ID -o %e) - BLOCKYARD_DEADLINE))";
  const work = meeting(12, `$SLURMD_NODENAME ${early}`);
  const job = ["salloc", "--nodelist=n2,n3", "--exclusive", "--time=7"];
  const { stdout, stderr } = await work.run([...job, "blockyard", "run", "run.json", "--json"]);
  expect(JSON.parse(stdout), stderr).toMatchObject({ tasks: { succeeded: 12 }, blocks: { submitted: 1 } });
  const seen = results(work).map((line) => line.split(" "));
  expect(seen.map(([node]) => node)).toEqual([...Array(4).fill("n2"), ...Array(8).fill("n3")]);
  for (const [, seconds] of seen) expect(Math.abs(Number(seconds))).toBeLessThan(20);
  await expectNoJobs();
});

test("from inside one bound step, workers still get every core of the job, each its own", async () => {
  const work = meeting(4, "$SLURMD_NODENAME $(grep Cpus_allowed_list /proc/self/status | cut -f2)");
  const job = ["salloc", "--partition=pinned", "--nodes=2", "--ntasks-per-node=2"];
  const step = ["srun", "--nodes=1", "--ntasks=1", "--ntasks-per-node=1", "--cpu-bind=cores"];
  const { exitCode, stderr } = await work.run([...job, ...step, "blockyard", "run", "run.json"]);
  expect(exitCode, stderr).toBe(0);
  expect(results(work)).toEqual(["p1 0", "p1 1", "p2 0", "p2 1"]);
});

/** Runs one task from a batch script, and gives its output. */
async function inBatchJob(request: string, task: object): Promise<string> {
  const tasks = { t: { ...task, stdout: "result" } };
  const work = project({ "run.json": JSON.stringify({ executors: ALLOCATION, tasks }) });
  await work.run(["sbatch", "--wait", ...request.split(" "), "--output=job.out", "--wrap=blockyard run run.json"]);
  expect(work.read("job.out")).toContain("1 succeeded");
  return work.read("result").trim();
}

test.each(["--exclusive", "--ntasks=4 --gpus-per-task=1"])(
  "every GPU of a job with %s is there to use",
  async (request) => {
    const task = { run: "echo $CUDA_VISIBLE_DEVICES", resources: { gpus: 4 } };
    expect(await inBatchJob(`--partition=gpu ${request}`, task)).toBe("0,1,2,3");
  },
);

test("an MPI task spans the job's nodes", async () => {
  const task = { run: ["printenv", "SLURMD_NODENAME"], resources: { processes: 2, processes_per_node: 1 } };
  expect((await inBatchJob("--nodelist=n1,n2", task)).split("\n").toSorted()).toEqual(["n1", "n2"]);
});

test("when the job runs out of time the run says so, and the next job finishes it", async () => {
  const tasks = {
    // Starting late, the second task is cut short rather than too long for any block.
    early: { run: "sleep 25; echo ran >>early" },
    slow: { run: "[ -e second ] || sleep 600", needs: ["early"] },
  };
  const work = project({ "run.json": JSON.stringify({ executors: ALLOCATION, tasks }) });
  const first = await work.run(["salloc", "--time=1", "blockyard", "run", "run.json"]);
  expect(first.stderr).toMatch(/Slurm job \d+ has run out of time/);
  expect(first.exitCode).toBe(3);
  work.write({ second: "" });
  const second = await work.run(["salloc", "blockyard", "run", "run.json", "--json"]);
  expect(JSON.parse(second.stdout), second.stderr).toMatchObject({ tasks: { succeeded: 2, reused: 1 } });
  expect(work.read("early")).toBe("ran\n");
});

test("outside a job, or with the id of one that has ended, the error says what to do", async () => {
  const work = meeting(1, "never");
  expect(await work.blockyard(["run", "run.json"])).toMatchObject({
    exitCode: 2,
    stderr: expect.stringContaining("salloc"),
  });
  const stale = await work.blockyard(["run", "run.json"], { env: { SLURM_JOB_ID: "999999" } });
  expect(stale).toMatchObject({ exitCode: 2, stderr: expect.stringContaining("job 999999, which is not running") });
});

test.each([
  ["--ntasks=1", false],
  ["--exclusive", true],
  ["--partition=whole", true],
])("a job with %s has whole nodes: %s", async (request, whole) => {
  // Only on a shared node does a manager keep to the CPUs that it was granted, and say that it cannot pin them.
  const executors = { job: { provider: { type: "allocation" } } };
  const work = project({ "run.json": JSON.stringify({ executors, tasks: { t: { run: "true" } } }) });
  const { exitCode, stderr } = await work.run(["salloc", "--nodelist=n1", request, "blockyard", "run", "run.json"]);
  expect(exitCode, stderr).toBe(0);
  expect(String(stderr).includes("are not pinned"), String(stderr)).toBe(!whole);
});

/** Four tasks of 14 s, two at a time, in a job whose end is moved so that the run has 30 s. */
async function inEndingJob() {
  const run = "echo $BLOCKYARD_BLOCK >>begun; sleep 14; echo $BLOCKYARD_BLOCK >>ended";
  const tasks = { t: { run, matrix: { n: { from: 1, to: 4 } } } };
  const work = project({ "run.json": JSON.stringify({ executors: ALLOCATION, tasks }) });
  const script = "echo $SLURM_JOB_ID >id; until [ -e go ]; do sleep 0.1; done; blockyard run run.json";
  const running = work.run(["salloc", "--cpus-per-task=2", "sh", "-c", script]);
  const has = (name: string) => expect.poll(() => existsSync(join(work.dir, name)) && work.read(name)).toBeTruthy();
  await has("id");
  const update = async (change: string): Promise<void> => {
    const { exitCode, stderr } = await asRoot("login", [
      "scontrol",
      "update",
      `JobId=${work.read("id").trim()}`,
      change,
    ]);
    expect(exitCode, stderr).toBe(0);
  };
  await update("EndTime=now+30");
  work.write({ go: "" });
  await has("begun");
  return { work, running, update };
}

test("when the job has too little time for another task, the run stops and none is cut short", async () => {
  const { work, running } = await inEndingJob();
  const { exitCode, stdout, stderr } = await running;
  expect(stderr).toMatch(/Slurm job \d+ (is ending|has run out of time).*new job/s);
  expect(`${stdout}${stderr}`).not.toContain("Raise");
  expect(exitCode).toBe(3);
  expect(work.read("begun")).toMatch(/^(1\n)+$/);
  expect(work.read("ended")).toBe(work.read("begun"));
});

test("a job that is extended is used past its old end", async () => {
  const { work, running, update } = await inEndingJob();
  await update("TimeLimit=10");
  const { exitCode, stderr } = await running;
  expect(exitCode, stderr).toBe(0);
  expect(work.read("ended")).toBe(work.read("begun"));
});

test("under salloc, a suspension of the job is shown and waited out, in the same block", async () => {
  const run = "echo $SLURM_JOB_ID >>begun; until [ -e go ]; do sleep 0.1; done";
  const work = project({ "run.json": JSON.stringify({ executors: ALLOCATION, tasks: { t: { run } } }) });
  const running = work.run(["salloc", "blockyard", "run", "run.json", "--json"]);
  await expect.poll(() => existsSync(join(work.dir, "begun")) && work.read("begun")).toBeTruthy();
  const jobId = work.read("begun").trim();
  await asRoot("login", ["scontrol", "suspend", jobId]);
  await expect
    .poll(async () => (await work.blockyard(["status", "run.json"])).stdout, { interval: 2000 })
    .toContain("suspended");
  await asRoot("login", ["scontrol", "resume", jobId]);
  work.write({ go: "" });
  const { stdout, stderr } = await running;
  expect(JSON.parse(stdout), stderr).toMatchObject({ tasks: { succeeded: 1 }, blocks: { submitted: 1 } });
  expect(work.read("begun")).toBe(`${jobId}\n`);
});
