import { join } from "node:path";
import type { Host } from "@blockyard/core/providers";
import type { Probe } from "@blockyard/core/resources";
import { expect, test } from "vitest";
import { tempDir } from "../../../../tests/helpers.js";
import { devices, probeOf } from "../../../core/test/resources/samples.js";
import { allocationOf, type DiscoverOptions } from "../../src/scheduling/discover.js";

interface Given {
  readonly probe?: Probe;
  readonly qstat?: string;
  readonly options?: DiscoverOptions;
}

/** One line per node: name, cores, memory and devices. */
async function discover(env: Record<string, string>, { probe = probeOf(), qstat, options = {} }: Given = {}) {
  const answer = {
    exitCode: qstat ? 0 : 255,
    timedOut: false,
    stdout: qstat ?? "",
    stderr: qstat ? "" : "Connection refused",
  };
  const host = { run: async () => answer } as Partial<Host> as Host;
  const nodes = await allocationOf({ env, probe, host }, options);
  return [...nodes].map((n) => `${n.name} ${n.cores.length} ${n.memoryMb ?? "-"} [${n.gpus.map(({ id }) => id)}]`);
}

function nodefile(text: string): string {
  return join(tempDir({ nodefile: text }), "nodefile");
}

test("outside a job, it is this machine", async () => {
  expect(await discover({}, { probe: probeOf({ gpus: 2 }, { coreQuota: 3 }) })).toEqual(["n 3 65536 [0,1]"]);
});

test("Slurm's nodes each have their own size", async () => {
  const env = { SLURM_JOB_NODELIST: "n[1-3]", SLURM_JOB_CPUS_PER_NODE: "4(x2),8", SLURM_MEM_PER_CPU: "500" };
  expect(await discover(env)).toEqual(["n1 4 2000 []", "n2 4 2000 []", "n3 8 4000 []"]);
  expect((await discover(env, { options: { threadsPerCore: 2 } }))[2]).toBe("n3 4 4000 []");
});

test("on one of the job's nodes, threads and memory are measured and device ids are the inherited ones", async () => {
  const probe = probeOf({}, { hostname: "g2", cores: [{ cpus: [0, 1], numa: 0 }], inheritedGpus: devices(2, 3) });
  const env = { SLURM_JOB_NODELIST: "g[1-2]", SLURM_JOB_CPUS_PER_NODE: "2(x2)", SLURM_GPUS_PER_NODE: "a100:2" };
  expect(await discover(env, { probe })).toEqual(["g1 1 - [0,1]", "g2 1 65536 [2,3]"]);
});

test("where Slurm counts a two-thread core as one CPU, every core is found", async () => {
  const probe = probeOf({}, { hostname: "n1", cores: [0, 1].map((cpu) => ({ cpus: [cpu, cpu + 64], numa: 0 })) });
  expect(await discover({ SLURM_JOB_NODELIST: "n1", SLURM_JOB_CPUS_PER_NODE: "2" }, { probe })).toEqual([
    "n1 2 65536 []",
  ]);
});

test("PBS's server says what each node of the node file was granted", async () => {
  const env = { PBS_JOBID: "7.head", NCPUS: "1", PBS_NODEFILE: nodefile("b.site\nb.site\na.site\n") };
  const qstat = [
    "Job Id: 7.head",
    "    job_state = R",
    "    exec_host = b/0*8+a/0*2",
    "    exec_vnode = (b:ncpus=8:mem=2097152kb:ngpus=2)+(a:ncpus=2)",
  ].join("\n");
  expect(await discover(env, { qstat })).toEqual(["b.site 8 2048 [0,1]", "a.site 2 - []"]);
});

test("without the server, the node file and NCPUS have to do", async () => {
  const env = { PBS_JOBID: "7.head", NCPUS: "2", PBS_NODEFILE: nodefile("a\r\na\r\na\r\nb\r\n") };
  expect(await discover(env)).toEqual(["a 3 - []", "b 2 - []"]);
});

test("a missing node file is an error, not a quiet single machine", async () => {
  await expect(discover({ PBS_NODEFILE: join(tempDir(), "gone") })).rejects.toThrow(/PBS_NODEFILE cannot be read/);
});
