import { join } from "node:path";
import { parseConfig } from "@blockyard/core/config";
import type { BlockJob, Provider } from "@blockyard/core/providers";
import { workersSchema } from "@blockyard/core/resources";
import { expect, test } from "vitest";
import { providerContract } from "../../packages/core/test/providers/contract.js";
import { slurmSchema } from "../../packages/providers-slurm/src/options.js";
import { slurmProvider } from "../../packages/providers-slurm/src/provider.js";
import { asRoot, homes, loginHost, project, slurm } from "./helpers.js";

function providerOf(options: object): Provider {
  return slurmProvider(
    parseConfig(slurmSchema, { type: "slurm", ...options }, { keys: "camel" }),
    workersSchema.parse({}),
  );
}

providerContract("Slurm", () => ({
  host: loginHost(),
  folder: homes.login,
  provider: (options) => providerOf({ coresPerNode: 1, ...options }),
  forgottenJobId: "999999",
}));

/** Runs a block whose manager is `script`, and gives its log. */
async function logOf(options: object, script: string, { host = loginHost(), folder = "block" } = {}): Promise<string> {
  const workDir = join(project().dir, folder);
  const job: BlockJob = {
    ...{ tag: `by-${Date.now()}`, workDir, scriptPath: join(workDir, "job.sh"), logPath: join(workDir, "job.log") },
    managerCommand: ["bash", "-c", script],
  };
  const provider = providerOf(options);
  await provider.discover?.(host);
  await host.writeFile(job.scriptPath, provider.render(job));
  expect(await provider.submit(host, job)).toMatchObject({ type: "accepted" });
  const ids = await provider.find(host, job.tag);
  await expect.poll(() => provider.status(host, ids)).toMatchObject([{ type: "gone", end: expect.any(String) }]);
  const lines = Buffer.from((await host.readFile(job.logPath)) ?? [])
    .toString()
    .trim()
    .split("\n");
  return lines
    .filter((line) => !line.includes("lacks support for cpu binding"))
    .sort()
    .join("\n");
}

const GRANT = 'echo "$SLURMD_NODENAME $SLURM_CPUS_ON_NODE ${CUDA_VISIBLE_DEVICES-none}"';

test.each([
  [{ partition: "whole", nodesPerBlock: 3 }, "n1 4 none\nn2 4 none\nn3 8 none"],
  [{ partition: "gpu" }, "n3 8 0,1,2,3"],
  [{ partition: "gpu", coresPerNode: 3, gpusPerNode: 2, memPerNode: "2G", memoryFlag: "per-gpu" }, "n3 3 0,1"],
  [{ partition: "gpu", schedulerOptions: ["-n1 -c4", "--gpus-per-task=2"] }, "n3 4 0,1"],
  [{ partition: "gpu", coresPerNode: 2, gpusPerNode: 2, schedulerOptions: ["--gpu-bind=single:1"] }, "n3 2 0,1"],
  [{ partition: "gpu", exclusive: true, gpusPerNode: 2, schedulerOptions: ["--cpus-per-gpu=2"] }, "n3 8 0,1"],
  [{ partition: "pinned", schedulerOptions: ["-w p1 -n2 --ntasks-per-core=1"] }, "p1 2 none"],
  [{ partition: "pinned", schedulerOptions: ["-w p1 --oversubscribe"] }, "p1 1 none"],
  [
    { partition: "pinned", nodesPerBlock: 2, schedulerOptions: ["--ntasks-per-node=2", "--export=NONE"] },
    "p1 2 none\np2 2 none",
  ],
])("one manager per node sees all that it was granted: %j", async (options, expected) => {
  expect(await logOf(options, GRANT)).toBe(expected);
});

test("--tres-per-task is one manager's grant", async ({ skip }) => {
  skip(!(await slurm("sbatch", "--help")).includes("--tres-per-task"), "Slurm before 23.02 has no such option");
  expect(await logOf({ partition: "gpu", schedulerOptions: ["--tres-per-task=cpu=3,gres/gpu=2"] }, GRANT)).toBe(
    "n3 3 0,1",
  );
});

test("a REST token and srun's own defaults neither stop the managers nor take their output", async () => {
  const workerInit = "export SLURM_JWT=token SRUN_OUTPUT=/dev/null SLURM_OOM_KILL_STEP=1";
  expect(await logOf({ coresPerNode: 1, workerInit }, "echo $SLURM_OOM_KILL_STEP")).toBe("0");
});

test("a suspended job is told from a running one", async () => {
  const { dir } = project();
  const id = await slurm("sbatch", "--parsable", `--chdir=${dir}`, "--wrap=sleep 600");
  const status = () => providerOf({}).status(loginHost(), [id]);
  await expect.poll(status).toEqual([{ type: "running" }]);
  await asRoot("login", ["scontrol", "suspend", id]);
  await expect.poll(status).toEqual([{ type: "suspended" }]);
  await asRoot("login", ["scontrol", "resume", id]);
  await expect.poll(status).toEqual([{ type: "running" }]);
});

test("an error that every command prints holds nothing up", async () => {
  const host = loginHost({ LD_PRELOAD: "/no/such/tracker.so" });
  expect(await host.run(["squeue"])).toMatchObject({ exitCode: 0, stderr: expect.stringContaining("ERROR:") });
  const provider = providerOf({});
  expect(await provider.status(host, ["999998", "999999"])).toEqual([{ type: "gone" }, { type: "gone" }]);
  expect(await provider.find(host, "by-none")).toEqual([]);
  await provider.cancel(host, ["999999"]);
  expect(await provider.discover?.(host)).toMatchObject({ largest: { cores: 8 } });
});

test("a manager's CPU mask is the node's whole grant", async () => {
  expect(await logOf({ partition: "pinned", schedulerOptions: ["-n2"] }, "nproc")).toBe("2");
});

test("the variables of another job, and the user's own defaults, change neither the job nor what is seen of it", async () => {
  const host = loginHost({
    ...{ SLURM_MEM_PER_CPU: "500", SLURM_NTASKS: "4", SLURM_CPU_BIND: "mask_cpu:0x8", CUDA_VISIBLE_DEVICES: "0,1" },
    ...{ SBATCH_PARTITION: "gpu", SBATCH_JOB_NAME: "mine", SQUEUE_PARTITION: "gpu", SINFO_PARTITION: "gpu" },
    SBATCH_ACCOUNT: "chem",
  });
  const script = 'echo "$SLURM_JOB_PARTITION ${CUDA_VISIBLE_DEVICES-none} $SLURM_JOB_ACCOUNT"';
  const options = { partition: "pinned", coresPerNode: 1, memPerNode: "1G" };
  expect(await logOf(options, script, { host })).toBe("pinned none chem");
});

test.each(['50%j "a" #1 é', "back\\slash %j"])(
  "the log and the working directory may be in the folder %s",
  async (folder) => {
    expect((await logOf({ coresPerNode: 1 }, "pwd", { folder })).endsWith(`/${folder}`)).toBe(true);
  },
);

test("a job with the user's own name and output is still found, and still has a log", async () => {
  const schedulerOptions = ["-J mine", "-o mine.out", "-e mine.err"];
  const script = "echo out; echo err >&2; until grep -q err mine.err && grep -q out mine.out; do sleep 0.1; done";
  expect(await logOf({ coresPerNode: 1, schedulerOptions }, script)).toBe("err\nout");
});

test("with no time of its own, the deadline is the one that Slurm chose", async () => {
  const script = 'echo $((BLOCKYARD_DEADLINE - $(SLURM_TIME_FORMAT=%s squeue -h -j "$SLURM_JOB_ID" -o %S)))';
  expect(await logOf({ coresPerNode: 1, dropDirectives: ["time"] }, script)).toBe("1800");
});

test("discovery reads the partitions' shapes", async () => {
  expect(await slurm("sinfo", "-h", "-p", "shared", "-o", "%c")).toBe("4+");
  expect(await providerOf({}).discover?.(loginHost())).toMatchObject({
    smallest: { cores: 4, memoryMb: 32_000, gpus: 0 },
    largest: { cores: 8, memoryMb: 64_000, gpus: 4 },
  });
  const idle = await providerOf({ partition: "whole", coresPerNode: 1 }).discover?.(loginHost());
  expect(idle?.notices).toContainEqual(expect.stringMatching(/^3 cores of each node's 4 will idle/));
});
