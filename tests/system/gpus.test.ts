import { readdirSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { expectNoJobs, type Project, project, queue, slurm } from "./helpers.js";

// The cluster's four GPUs are Slurm's own bookkeeping over empty device files. Its grants and variables are real.
const FILTERS = "$(env | grep -E '^(CUDA_VISIBLE|ROCR_VISIBLE|HIP_VISIBLE|GPU_DEVICE|ZE_AFFINITY)_' | paste -sd' ')";

function onGpuNode(provider: object, workers: object, tasks: object): Project {
  const gpu = {
    provider: { type: "slurm", partition: "gpu", oversubscribe: true, poll_interval: "500ms", ...provider },
    workers,
  };
  return project({ "run.json": JSON.stringify({ executors: { gpu }, tasks }) });
}

/** `count` tasks, none of which ends until all run at once. */
function meeting(count: number): object {
  const run = `touch here-$n; until [ $(ls here-* | wc -l) -eq ${count} ]; do sleep 0.1; done; echo "${FILTERS}"`;
  return { run, matrix: { n: { from: 1, to: count } }, stdout: "results/$n" };
}

async function results(work: Project): Promise<string[]> {
  const { exitCode, stderr } = await work.blockyard(["run", "run.json"]);
  expect(exitCode, stderr).toBe(0);
  return readdirSync(join(work.dir, "results"))
    .map((name) => work.read(`results/${name}`).trim())
    .sort();
}

const seeing = (...lists: string[]): string[] => lists.map((list) => `CUDA_VISIBLE_DEVICES=${list}`);

async function occupyFirstTwo(): Promise<void> {
  await slurm("sbatch", "--partition=gpu", "--gres=gpu:2", "--output=/dev/null", "--wrap=sleep 600");
  await expect.poll(() => queue()).toMatchObject([{ state: "RUNNING" }]);
}

test("with two of four GPUs granted, tasks see only those two, and a task without GPUs sees none", async () => {
  const plain = { run: `echo "${FILTERS}"`, resources: { gpus: 0 }, stdout: "results/plain" };
  const work = onGpuNode(
    { cores_per_node: 4, gpus_per_node: 2 },
    { gpus_per_worker: 0.5 },
    { shared: meeting(4), plain },
  );
  await occupyFirstTwo();
  expect(await results(work)).toEqual(seeing("", "2", "2", "3", "3"));
});

test("listed accelerators are positions in the grant, and write the request", async () => {
  const work = onGpuNode({ cores_per_node: 2 }, { available_accelerators: ["0,1"] }, { pair: meeting(1) });
  await occupyFirstTwo();
  expect(await results(work)).toEqual(seeing("2,3"));
});

test("an exclusive node with no hints offers all its GPUs", async () => {
  expect(await results(onGpuNode({}, { gpus_per_worker: 1 }, { each: meeting(4) }))).toEqual(
    seeing("0", "1", "2", "3"),
  );
  await expectNoJobs();
});

test("two ranks at 1.5 GPUs use three devices and share the middle one", async () => {
  const resources = { processes: 2, gpus_per_process: 1.5 };
  const ranks = { run: 'echo "$BLOCKYARD_RANK $CUDA_VISIBLE_DEVICES"', resources, stdout: "results/ranks" };
  const [lines = ""] = await results(onGpuNode({ cores_per_node: 4, gpus_per_node: 4 }, {}, { ranks }));
  expect(lines.split("\n").sort()).toEqual(["0 0,1", "1 1,2"]);
  await expectNoJobs();
});

test("a job that was granted no GPUs refuses GPU work, and keeps off the node's devices", async () => {
  const work = onGpuNode(
    { cores_per_node: 2, oversubscribe: false },
    {},
    { one: { run: "true", resources: { gpus: 1 } } },
  );
  const { exitCode, stdout, stderr } = await work.blockyard(["run", "run.json"]);
  expect(exitCode).not.toBe(0);
  expect(stdout + stderr).toMatch(/0 GPUs \/ 1 GPU = 0/);
  await expectNoJobs();
});

test("discoverAllocation reads a real job's nodes, sizes and devices", async () => {
  const work = project({
    "nodes.mjs": `import { discoverAllocation } from "blockyard";
      for (const { name, cores, memoryMb, gpus } of await discoverAllocation({ threadsPerCore: 1 })) {
        console.log(name, String(cores.length), String(memoryMb), gpus.map(({ id }) => id).join() || "none");
      }`,
  });
  const whole = await work.run([
    "salloc",
    "--nodelist=n[1-2]",
    "--exclusive",
    "--mem-per-cpu=700M",
    "node",
    "nodes.mjs",
  ]);
  expect(whole.stdout, whole.stderr).toBe("n1 4 2800 none\nn2 4 2800 none");
  await occupyFirstTwo();
  const job = ["--partition=gpu", "--gres=gpu:2", "--cpus-per-task=3", "--mem=1G"];
  await work.run(["sbatch", "--wait", "--output=job.out", ...job, "--wrap=node nodes.mjs"]);
  expect(work.read("job.out")).toBe("n3 3 1024 2,3\n");
});
