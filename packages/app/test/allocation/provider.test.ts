import { hostname } from "node:os";
import { parseConfig } from "@blockyard/core/config";
import { offerNode } from "@blockyard/core/engine";
import type { Provider } from "@blockyard/core/providers";
import { workersSchema } from "@blockyard/core/resources";
import { LocalHost } from "@blockyard/hosts/local";
import { allocationProvider, allocationSchema } from "@blockyard/runtime";
import { probeNode } from "@blockyard/worker-pool/probe";
import { expect, test, vi } from "vitest";
import { tempDir } from "../../../../tests/helpers.js";
import { providerContract } from "../../../core/test/providers/contract.js";
import { answering, jobIn, scriptedHost } from "../../../core/test/providers/helpers.js";
import { standInPbs } from "../../../providers-pbs/test/stand-in.js";
import { formatJobId } from "../../../runtime/src/local/processes.js";
import { machineOf, Processor, range } from "../../../worker-pool/test/probe/machines.js";
import { SCHEDULERS } from "../../src/config/schedulers.js";
import { useFakeClock } from "../fake-clock.js";

function allocation(env: Record<string, string | undefined>, options: object = {}): Provider {
  return allocationProvider(
    allocationSchema(SCHEDULERS).parse({ type: "allocation", ...options }),
    workersSchema.parse({}),
    SCHEDULERS,
    env,
  );
}

const saying = (stdout: string, stderr = "") => answering(() => ({ stdout, stderr, exitCode: stderr ? 1 : 0 }));

async function insideJob() {
  const host = new LocalHost();
  const pbs = standInPbs();
  await host.writeFile(`${pbs.home}/job.sh`, "#!/bin/bash\nsleep 600\n");
  const { stdout } = await host.run(["qsub", "-l", "select=2,place=scatter", "job.sh"], { cwd: pbs.home });
  await expect.poll(() => host.readFile(`${pbs.home}/0.nodes`)).toBeDefined();
  vi.stubEnv("PBS_JOBID", stdout.trim());
  vi.stubEnv("PBS_NODEFILE", `${pbs.home}/0.nodes`);
  return {
    host,
    folder: pbs.home,
    provider: ({ workerInit }) => allocation({ PBS_JOBID: stdout.trim() }, { workerInit }),
    forgottenJobId: formatJobId({ pid: 4_000_000, machine: hostname(), folder: pbs.home }),
  };
}

// Its jobs are followed by the local provider's code.
providerContract("allocation, inside a two-node job of the stand-in PBS", insideJob, "launching");

test("outside a job there is a plan, but no run", async () => {
  const provider = allocation({});
  expect(provider.render(jobIn("/run"))).toContain("node manager.mjs");
  await expect(provider.discover?.(saying(""))).rejects.toMatchObject({
    code: "INVALID_CONFIG",
    message: expect.stringMatching(/neither .*SLURM_JOB_ID nor .* is set.*salloc/),
  });
});

test.each([{ nodes_per_block: 2 }, { ssh: { host: "login" } }])("%j makes no sense in an allocation", (options) => {
  expect(() =>
    parseConfig(allocationSchema(SCHEDULERS), { type: "allocation", ...options }, { keys: "snake" }),
  ).toThrow(/Remove this/);
});

test("the one block has the job's nodes, and only the time that is left when it starts", async () => {
  useFakeClock({ toFake: ["Date", "performance"] });
  const provider = allocation({ SLURM_JOB_ID: "42" });
  await provider.discover?.(saying("43|PENDING|1|9:00:00|OK\n42|RUNNING|3|1:00:00|NO\n"));
  expect(provider.layout).toMatchObject({ nodes: 3, walltimeMs: 3_600_000, exclusive: true, maxBlocks: 1 });

  const job = { ...jobIn("/run"), walltimeMs: provider.layout.walltimeMs };
  vi.advanceTimersByTime(50 * 60_000);
  expect(provider.render(job)).toMatch(/BLOCKYARD_DEADLINE=.* \+ 600\)/);
  expect(provider.layout.walltimeMs).toBe(3_600_000);
  vi.advanceTimersByTime(9.5 * 60_000);
  expect(await provider.submit(saying("42|RUNNING|3|0:30|NO\n"), job)).toMatchObject({
    type: "rejected",
    limit: true,
    message: expect.stringContaining("Slurm job 42 has run out of time"),
  });
});

test("a scheduler that does not answer only delays the block", async () => {
  const down = saying("", "slurm_load_jobs error: Unable to contact slurm controller");
  const provider = allocation({ SLURM_JOB_ID: "42" });
  await expect(provider.discover?.(down)).rejects.toMatchObject({ code: "SCHEDULER_UNAVAILABLE" });
  expect(await provider.submit(down, jobIn("/run"))).toMatchObject({ type: "busy" });
});

test("under PBS, hints are held to the grant, and each node is told its own CPUs", async () => {
  const job =
    "Job Id: 7\n job_state = R\n exec_host = a/0*4+b/0*2\n exec_vnode = (a:ncpus=4:mem=8gb)+(b:ncpus=2:mem=4gb)\n";
  const provider = allocation({ PBS_JOBID: "7" }, { coresPerNode: 64 });
  await provider.discover?.(saying(job));
  expect(provider.layout).toMatchObject({ nodes: 2, exclusive: false, hints: { cores: 2, memoryMb: 4096 } });
  expect(provider.render(jobIn("/run"))).toContain("a) export NCPUS=4 ;;\nb) export NCPUS=2 ;;");
});

test("where PBS's server cannot be asked, the node file gives the nodes, with a notice", async () => {
  const { home } = standInPbs({ down: true });
  const host = new LocalHost();
  await host.writeFile(`${home}/nodes`, "a.site\na.site\na.site\nb.site\n");
  const provider = allocation({ PBS_JOBID: "7", PBS_NODEFILE: `${home}/nodes`, NCPUS: "2" });
  expect(await provider.discover?.(host)).toEqual({
    notices: [expect.stringMatching(/cannot connect to server.*PBS_NODEFILE. Set walltime/)],
  });
  expect(provider.layout).toMatchObject({ nodes: 2, exclusive: false });
  expect(provider.render(jobIn("/run"))).toContain("a) export NCPUS=3 ;;\nb) export NCPUS=2 ;;");

  const ended = saying("", "qstat: Unknown Job Id 7");
  const stale = allocation({ PBS_JOBID: "7", PBS_NODEFILE: `${home}/nodes` });
  await expect(stale.discover?.(ended)).rejects.toThrow("which is not running");
});

test("under Slurm, the managers' step asks for the GPUs that every node has", async () => {
  const host = scriptedHost({
    squeue: { stdout: "42|RUNNING|2|1:00:00|NO\n" },
    scontrol: { stdout: "JobId=42 JobName=x\n Nodes=n[1-2] CPU_IDs=0-3 Mem=0 GRES=gpu:2(IDX:0-1)\n" },
  });
  const provider = allocation({ SLURM_JOB_ID: "42" });
  await provider.discover?.(host);
  expect(provider.render(jobIn("/run"))).toMatch(/unset \$\{!SLURM_GPUS\*\}.*srun --nodes=2 .*--gres=gpu:2 /s);
});

/** Slurm says of job 42 whatever `job.row` holds, and no block is really started. */
function slurmSaying(row: string) {
  const job = { row };
  const host = answering(([program]) => ({ stdout: program === "squeue" ? `42|${job.row}|OK\n` : "" }));
  return { job, host: Object.assign(host, { start: async () => 4_000_000 }), block: jobIn(tempDir()) };
}

test("a second block starts only if a task could finish in it, by the end that the job has now", async () => {
  useFakeClock({ toFake: ["Date", "performance"] });
  const { job, host, block } = slurmSaying("RUNNING|1|0:40");
  const provider = allocation({ SLURM_JOB_ID: "42" });
  const submit = () => provider.submit(host, { ...block, walltimeMs: 40_000, neededMs: 12_000 });
  await provider.discover?.(host);
  expect(await submit()).toMatchObject({ type: "accepted" });
  vi.advanceTimersByTime(27_000);
  job.row = "RUNNING|1|0:13";
  expect(await submit()).toMatchObject({ limit: true, message: expect.stringContaining("job 42 is ending") });

  vi.advanceTimersByTime(600_000);
  job.row = "SUSPENDED|1|0:30";
  expect(await submit()).toMatchObject({ type: "busy", message: "Slurm job 42 is suspended" });
  job.row = "RUNNING|1|0:30";
  expect(await submit()).toMatchObject({ type: "accepted" });
  expect(provider.render(block)).toMatch(/BLOCKYARD_DEADLINE=.* \+ 30\)/);
  job.row = "TIMEOUT|1|0:00";
  expect(await submit()).toMatchObject({ limit: true, message: expect.stringContaining("job 42 has ended") });
});

test("setting the clock back gives the job no more time", async () => {
  useFakeClock({ toFake: ["Date", "performance"] });
  const { host, block } = slurmSaying("RUNNING|1|10:00");
  const provider = allocation({ SLURM_JOB_ID: "42" });
  await provider.discover?.(host);
  vi.setSystemTime(Date.now() - 3_600_000);
  expect(provider.render(block)).toMatch(/BLOCKYARD_DEADLINE=.* \+ 600\)/);
});

test("where qstat's hosts cannot be read, the node file gives them and the job's end is kept", async () => {
  const host = saying("Job Id: 7\n job_state = R\n exec_host = ?\n Resource_List.walltime = 01:00:00\n");
  const provider = allocation({ PBS_JOBID: "7", PBS_NODEFILE: `${tempDir({ nodes: "a\nb\n" })}/nodes` });
  expect(await provider.discover?.(host)).toEqual({ notices: [expect.stringContaining("exec_host")] });
  expect(provider.layout.nodes).toBe(2);
  expect(provider.layout.walltimeMs).toBeGreaterThan(3_500_000);
});

test.each([
  ["cores, and confines it", 64, 16, "64|2|32", 16, true],
  ["cores, confines it, and has no sinfo", 64, 16, undefined, 16, true],
  ["cores, and it has them all", 16, 16, "16|1|16", 16, true],
  ["cores, and confines nothing", 64, 64, "64|2|32", 16, false],
  ["threads, and confines it", 64, 8, "128|2|32", 8, true],
  ["threads, and it has half of them, unconfined", 16, 16, "32|1|16", 8, false],
])("a job of 16 CPUs on two-thread cores, where Slurm counts %s", async (_, size, inMask, shape, cores, pinned) => {
  const provider = allocation({ SLURM_JOB_ID: "42" });
  const squeue = { stdout: "42|RUNNING|1|1:00:00|OK|n1\n" };
  await provider.discover?.(scriptedHost({ squeue, ...(shape && { sinfo: { stdout: `${shape}\n` } }) }));
  const processor = new Processor(size, 2);
  const files = processor.files(processor.cpus(range(0, inMask)));
  const probe = await probeNode(SCHEDULERS, machineOf(files, { SLURM_JOB_ID: "42", SLURM_CPUS_ON_NODE: "16" }));
  const { node } = offerNode(probe, {
    schedulers: SCHEDULERS,
    name: "n1",
    layout: provider.layout,
    workers: workersSchema.parse({}),
  });
  expect([node.cores.length, node.pinned]).toEqual([cores, pinned]);
});
