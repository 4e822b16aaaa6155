import { hostname } from "node:os";
import { parseConfig } from "@blockyard/core/config/parse";
import { workersSchema } from "@blockyard/core/config/workers";
import { LocalHost } from "@blockyard/core/hosts/local";
import { formatJobId } from "@blockyard/core/providers/local-processes";
import type { Provider } from "@blockyard/core/providers/provider";
import { expect, onTestFinished, test, vi } from "vitest";
import { providerContract } from "../../../core/test/providers/contract.js";
import { answering, jobIn, scriptedHost } from "../../../core/test/providers/helpers.js";
import { standInPbs } from "../../../providers-pbs/test/stand-in.js";
import { allocationProvider, allocationSchema } from "../../src/allocation/provider.js";

function allocation(env: Record<string, string | undefined>, options: object = {}): Provider {
  return allocationProvider(allocationSchema.parse({ type: "allocation", ...options }), workersSchema.parse({}), env);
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
    message: expect.stringMatching(/neither SLURM_JOB_ID nor PBS_JOBID is set.*salloc/),
  });
});

test.each([{ nodes_per_block: 2 }, { ssh: { host: "login" } }])("%j makes no sense in an allocation", (options) => {
  expect(() => parseConfig(allocationSchema, { type: "allocation", ...options }, { keys: "snake" })).toThrow(
    /Remove this/,
  );
});

test("the one block has the job's nodes, and only the time that is left when it starts", async () => {
  vi.useFakeTimers({ toFake: ["Date"] });
  onTestFinished(() => void vi.useRealTimers());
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
