import { expect, test } from "vitest";
import { jobIn } from "../../core/test/providers/helpers.js";
import { gridengine } from "../src/scheduler.js";
import { parseMemoryMb, parseTimeMs } from "../src/syntax.js";
import { fixture, providerOf, type SiteSketch, site } from "./helpers.js";

const EXCLUSIVE = { excl: "BOOL EXCL YES YES 0 1000" };
const counted = (how: string, usual = "0", type = "MEMORY"): string => `${type} <= YES ${how} ${usual} 0`;

/** The directives that size a block, and what the user is told. */
async function requested(options: object, sketch?: SiteSketch, job: object = {}) {
  const provider = providerOf(options);
  const discovery = await provider.discover?.(site(sketch));
  const lines = [...provider.render({ ...jobIn("/run"), ...job }).matchAll(/^#\$ (.*)/gm)].map(([, line = ""]) => line);
  const sizing = lines.filter((line) => /^-(pe|par|l (?!h_rt))/.test(line)).join(" ");
  return { lines, sizing, discovery, layout: provider.layout, notices: provider.layout.notices?.join("\n") };
}

test.each<[object, SiteSketch, string, RegExp?]>([
  [{ coresPerNode: 1 }, {}, ""],
  [{ coresPerNode: 2 }, {}, "-pe smp 2"],
  [{ coresPerNode: 2, threadsPerCore: 2 }, {}, "-pe smp 4"],
  [{ coresPerNode: 2, nodesPerBlock: 2 }, {}, "-pe per2 4"],
  [{ coresPerNode: 3, nodesPerBlock: 2 }, { takesRule: true }, "-pe mpi 6 -par 3"],
  [{ nodesPerBlock: 2 }, { resources: EXCLUSIVE }, "-pe mpi 8 -l excl=true", /whole nodes will be charged/],
  [{}, {}, "-pe smp 4", /no resource for exclusive use/],
  [{ coresPerNode: 1, parallelEnvironment: "per2" }, {}, "-pe per2 2", /per2 gives 2 slots on each host/],
  [{ coresPerNode: 3 }, { rules: {} }, "", /each block has one slot/],
  [{ coresPerNode: 4, memPerNode: "8G" }, { resources: { mem: counted("YES") } }, "-pe smp 4 -l mem=2048M"],
  [{ coresPerNode: 4, memPerNode: "8G" }, { resources: { mem: counted("JOB") } }, "-pe smp 4 -l mem=8192M"],
  [{ coresPerNode: 1, memPerNode: "8G" }, { resources: { mem_free: counted("NO") } }, "", /set memory_resource/],
  [
    { coresPerNode: 4, memPerNode: "8G", memoryResource: "h_rss" },
    { resources: { h_rss: counted("NO") } },
    "-pe smp 4 -l h_rss=2048M",
  ],
  [
    { coresPerNode: 4, memPerNode: "7G" },
    { resources: { h_vmem: counted("YES") } },
    "-pe smp 4 -l h_vmem=2048M",
    /8G a node and not 7G/,
  ],
  [{ coresPerNode: 1 }, { resources: { h_vmem: counted("YES", "512M") } }, "-l h_vmem=2048M", /address space/],
  [{ coresPerNode: 4 }, { resources: { h_vmem: counted("YES", "1G") } }, "-pe smp 4"],
  [{ coresPerNode: 1, memPerNode: "1G", memoryFlag: "none" }, { resources: { mem: counted("YES") } }, ""],
  [{ coresPerNode: 4, gpusPerNode: 2 }, { resources: { gpu: counted("YES", "0", "INT") } }, "-pe smp 4 -l gpu=0.5"],
  [{ coresPerNode: 4, gpusPerNode: 2 }, { resources: { gpus: counted("HOST", "0", "RSMAP") } }, "-pe smp 4 -l gpus=2"],
  [{ coresPerNode: 1, gpusPerNode: 2 }, {}, "", /counts no GPUs/],
])("%j at the site %j asks for %j", async (options, sketch, sizing, notice = /^$/) => {
  expect(await requested(options, sketch)).toMatchObject({ sizing, notices: expect.stringMatching(notice) });
});

test.each<[object, SiteSketch, RegExp]>([
  [{ coresPerNode: 5 }, {}, /the most are 4/],
  [{ coresPerNode: 3, nodesPerBlock: 2 }, {}, /3 slots on each of 2 hosts.*mpi \(allocation_rule \$fill_up\)/],
  [{ coresPerNode: 2, parallelEnvironment: "mpi" }, {}, /mpi cannot give 2 slots on one host/],
  [{ coresPerNode: 2, parallelEnvironment: "nope" }, {}, /nope cannot give.*smp/],
  [{ coresPerNode: 2, nodesPerBlock: 2 }, { rules: { loose: "2" } }, /no control_slaves/],
  [{ memPerNode: "1G", memoryResource: "ram" }, {}, /no resource ram/],
  [{ coresPerNode: 4, gpusPerNode: 1 }, { resources: { gpu: counted("YES", "0", "RSMAP") } }, /whole devices/],
])("%j at the site %j is refused", async (options, sketch, message) => {
  await expect(requested(options, sketch)).rejects.toMatchObject({
    code: "INVALID_CONFIG",
    message: expect.stringMatching(message),
  });
});

test("a block is sized by what it asks for, unless the host is its own", async () => {
  expect(await requested({})).toMatchObject({ layout: { exclusive: false }, discovery: { largest: { cores: 4 } } });
  expect(await requested({}, { resources: EXCLUSIVE })).toMatchObject({ layout: { exclusive: true } });
  expect(await requested({ coresPerNode: 3 }, { rules: {} })).toMatchObject({ layout: { hints: { cores: 1 } } });
});

test("a job has its own size and time, and keeps off failing hosts if it can", async () => {
  const job = { nodes: 3, walltimeMs: 36 * 3_600_000, avoidHosts: ["n1", "n2"] };
  const { lines } = await requested({ coresPerNode: 2, nodesPerBlock: 4 }, {}, job);
  expect(lines).toEqual(expect.arrayContaining(["-pe per2 6", "-l h_rt=36:00:00", "-soft -l h=!n1&!n2 -hard"]));
});

test("the user's options replace those of their kind", async () => {
  const options = {
    coresPerNode: 1,
    memPerNode: "1G",
    schedulerOptions: ["#$ -m a -l arch=lx, mem=3G"],
    dropDirectives: ["-r"],
  };
  const { lines } = await requested(options, { resources: { mem: counted("YES") } });
  expect(lines.filter((line) => /-m |mem|-r /.test(line))).toEqual(["-m a -l arch=lx, mem=3G"]);
});

test.each([
  [{ schedulerOptions: ["-l a=1,h_rt=5"] }, /Set `walltime`/],
  [{ schedulerOptions: ["-cwd -pe smp 4"] }, /parallelEnvironment/],
  [{ schedulerOptions: ["h_vmem=4G"] }, /must be options of qsub/],
  [{ workerInit: "true\n#$ -N other" }, /qsub would obey/],
  [{ account: "a -N b" }, /one word/],
])("%j is refused before anything is asked", (options, message) => {
  expect(() => providerOf(options)).toThrow(message);
});

test("PBS's commands are not taken for Grid Engine's, and its qsub is never run", async () => {
  const host = site({}, () => ({ exitCode: 2, stderr: "qstat: invalid option -- 'h'\nusage: \nqstat [-f] [-J]" }));
  await expect(providerOf().discover?.(host)).rejects.toThrow("Use type: pbs");
  expect(host.calls).toEqual(["qstat -help"]);
});

test("init offers the queue that allows the longest jobs first", async () => {
  const facts = await gridengine.describeSite?.(async () => fixture("qstat-queues.xml"));
  expect(facts?.queues).toMatchObject([
    { name: "all.q", cores: 4, longestMs: undefined },
    { name: "short.q", longestMs: 60_000 },
  ]);
});

test("a manager counts its own host's slots, over all its queues", () => {
  const env = { SGE_JOB_SPOOL_DIR: "/spool", PE_HOSTFILE: "/hosts", NSLOTS: "8", HOSTNAME: "n1" };
  const hosts = "n1.site 2 a.q@n1 UNDEFINED\nn2.site 3 a.q@n2 UNDEFINED\nn1.site 3 b.q@n1 UNDEFINED\n";
  expect(gridengine.probe(env, () => hosts)).toEqual({ cpus: 5 });
  expect(gridengine.probe({ JOB_ID: "1", NSLOTS: "8" }, () => hosts)).toBeUndefined();
});

test("times and sizes are read as Grid Engine means them", () => {
  expect(["120", "1::1", "2:00:00:00", "INFINITY"].map(parseTimeMs)).toEqual([
    120_000,
    3_601_000,
    172_800_000,
    undefined,
  ]);
  expect(["1.5G", "1g", "2097152", "0"].map(parseMemoryMb)).toEqual([1536, 953, 2, undefined]);
});
