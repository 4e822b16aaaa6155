import { fileURLToPath } from "node:url";
import { workersSchema } from "@blockyard/core/resources";
import { execa } from "execa";
import { expect, test } from "vitest";
import { providerContract } from "../../../packages/core/test/providers/contract.js";
import { gridengine } from "../../../packages/providers-gridengine/src/scheduler.js";
import { blocksOf, linesOf } from "../../recovery-scenarios.js";
import { expectFailure, RUN, runFile } from "../batch-cases.js";
import { homes, jobIds, loginHost, project } from "../helpers.js";

providerContract("Grid Engine", () => ({
  host: loginHost(),
  folder: homes.login,
  provider: (options) =>
    gridengine.provider(
      gridengine.schema.parse({ type: "gridengine", coresPerNode: 1, ...options }),
      workersSchema.parse({}),
    ),
  forgottenJobId: "999999",
}));

/** `count` tasks, none of which ends until all run at once. Each notes `report` in `seen`. */
function meeting(count: number, report: string): object {
  const run = `echo ${report} >>seen; until [[ $(wc -l <seen) == ${count} ]]; do sleep 0.1; done`;
  return { meet: { run, matrix: { n: { from: 1, to: count } } } };
}

test("a two-node block has its slots on each host, runs MPI across them, and shows a task only its own", async () => {
  const sum = { run: "./allreduce", resources: { processes: 4 }, stdout: "sums", needs: ["meet"] };
  const here = runFile({ nodes_per_block: 2, cores_per_node: 2 }, { ...meeting(4, "$(hostname) $PE $NSLOTS"), sum });
  const source = fileURLToPath(new URL("../fixtures/allreduce.c", import.meta.url));
  await execa("mpicc.openmpi", ["-o", "allreduce", source], { cwd: here.dir });
  const { stdout, stderr } = await here.blockyard(RUN);
  expect(JSON.parse(stdout), stderr).toMatchObject({ tasks: { succeeded: 5 }, blocks: { submitted: 1 } });
  expect(linesOf(here.dir, "seen").sort()).toEqual(["n1 per2 1", "n1 per2 1", "n2 per2 1", "n2 per2 1"]);
  const sums = linesOf(here.dir, "sums").map((line) => line.split(" ").slice(1, 4).join(" "));
  expect(sums.sort()).toEqual(["4 6 n1", "4 6 n1", "4 6 n2", "4 6 n2"]);
});

test("memory and GPUs are asked for by the slot, with enough address space for Node.js", async () => {
  const run = "ulimit -v >seen; qstat -j $JOB_ID | grep 'hard resource' >>seen";
  const here = runFile({ cores_per_node: 2, mem_per_node: "400M", gpus_per_node: 1 }, { work: { run } });
  const { exitCode, stderr } = await here.blockyard(RUN);
  expect(exitCode, stderr).toBe(0);
  expect(stderr).toContain("asks for 2G a node and not 400M");
  const [limit, requests = ""] = linesOf(here.dir, "seen");
  expect(limit).toBe(String(2 * 1024 * 1024));
  expect(requests.split(/[\s,]+/)).toEqual(expect.arrayContaining(["h_vmem=1024M", "gpu=0.5", "h_rt=3600"]));
});

test.each([
  [{ scheduler_options: ["-l h_vmem=500M"] }, /500M of address space, too little for Node.js/],
  [{ worker_init: "exit 99" }, /exited with code 99/],
  [{ worker_init: "(exit 100)" }, /worker_init failed with exit code 100/],
])("with %j jobs fail with the cause, and are neither run again nor kept", async (provider, words) => {
  await expectFailure(runFile(provider), words, 3);
});

test.each([
  [{ scheduler_options: ["-l swap_free=0"] }, 0, /cannot tell beforehand/],
  [{ queue: "short.q" }, 1, /no suitable queues/],
  [{ queue: "nope" }, 1, /unknown queue "nope"/],
])("plan --check judges %j without queueing it", async (provider, exitCode, words) => {
  const result = await runFile(provider).blockyard(["plan", "run.yaml", "--check"]);
  expect(result.stdout + result.stderr).toMatch(words);
  expect(result.exitCode).toBe(exitCode);
  expect(await jobIds(true)).toEqual([]);
});

test("a job that could never run is refused, and one that asks for a measured value is not", async () => {
  await expectFailure(runFile({ queue: "short.q" }), /No queue could ever run this job/);
  const here = runFile({ scheduler_options: ["-l swap_free=0"] });
  expect((await here.blockyard(RUN)).exitCode).toBe(0);
  expect(blocksOf(here.dir)).toHaveLength(1);
});

test("inside a job, an allocation uses its uneven hosts until its queue's limit, and submits nothing", async () => {
  const executors = { job: { provider: { type: "allocation", oversubscribe: true } } };
  const here = project({
    "run.yaml": JSON.stringify({ executors, tasks: meeting(5, "$(hostname) $((BLOCKYARD_DEADLINE - EPOCHSECONDS))") }),
    "nodes.mjs": `import { discoverAllocation } from "blockyard";
      console.log((await discoverAllocation()).toJSON().map((node) => node.cores.length).join());`,
    "job.sh":
      "#$ -S /bin/bash -cwd -j y -o job.out -q short.q -pe mpi 5\nnode nodes.mjs >nodes && blockyard run run.yaml",
  });
  const { exitCode } = await here.run(["qsub", "-sync", "y", "job.sh"]);
  expect(exitCode, here.read("job.out")).toBe(0);
  expect(here.read("nodes")).toBe("4,1\n");
  const seen = linesOf(here.dir, "seen").map((line) => line.split(" "));
  expect(new Set(seen.map(([host]) => host))).toEqual(new Set(["n1", "n2"]));
  for (const [, seconds] of seen) expect(Number(seconds)).toSatisfy((left: number) => left > 0 && left <= 60);
});
