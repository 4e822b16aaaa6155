import { parseConfig } from "@blockyard/core/config";
import { expect, test } from "vitest";
import { jobIn } from "../../core/test/providers/helpers.js";
import { pbsSchema } from "../src/options.js";
import { directivesOf, providerOf, requested } from "./helpers.js";

test("the hints write one select, and reach the estimate", () => {
  const provider = providerOf({
    queue: "debug",
    account: 1234,
    nodesPerBlock: 2,
    coresPerNode: 4,
    memPerNode: "1.5G",
    gpusPerNode: 2,
  });
  expect(directivesOf(provider)).toEqual([
    "-N blockyard-test",
    "-q debug",
    "-A 1234",
    "-l select=2:ncpus=4:mem=1536mb:ngpus=2:mpiprocs=1",
    "-l place=scatter",
    "-l walltime=01:00:00",
    "-W tolerate_node_failures=all",
    "-o /run/pbs.log",
    "-j oe",
    "-k oed",
    "-r n",
    "-m n",
  ]);
  expect(provider.layout).toMatchObject({
    nodes: 2,
    hints: { cores: 4, memoryMb: 1536, gpus: 2 },
    exclusive: false,
    notices: [],
  });
});

test.each([
  ["no core count takes whole nodes", {}, ["select=1:mpiprocs=1", "place=scatter:exclhost"]],
  [
    "threads are counted",
    { coresPerNode: 32, threadsPerCore: 2, nodeType: "wholenode" },
    ["select=1:ncpus=64:mpiprocs=1", "place=scatter:exclhost"],
  ],
  [
    "memory can be left out",
    { coresPerNode: 1, memPerNode: 24, memoryFlag: "none" },
    ["select=1:ncpus=1:mpiprocs=1", "place=scatter"],
  ],
  [
    "GPUs can have another name",
    { coresPerNode: 1, gpusPerNode: 1, gpuResource: "gpus" },
    ["select=1:ncpus=1:gpus=1:mpiprocs=1", "place=scatter"],
  ],
  [
    "site resources go in the chunk or beside it",
    {
      coresPerNode: 2,
      chunkResources: { cpu_type: "milan", mpiprocs: 2 },
      jobResources: { filesystems: "home:eagle" },
    },
    ["select=1:ncpus=2:mpiprocs=2:cpu_type=milan", "place=scatter", "filesystems=home:eagle"],
  ],
  [
    "the user's place is the only one",
    { coresPerNode: 2, schedulerOptions: ["#PBS -lplace=scatter:excl"] },
    ["select=1:ncpus=2:mpiprocs=1", "place=scatter:excl"],
  ],
  [
    "parts can be dropped",
    { coresPerNode: 2, gpusPerNode: 6, dropDirectives: ["ngpus", "-l place"] },
    ["select=1:ncpus=2:mpiprocs=1"],
  ],
  [
    "the user's select follows dropping ours",
    { dropDirectives: ["select"], schedulerOptions: ["-l select=2:ncpus=3"] },
    ["place=scatter", "select=2:ncpus=3"],
  ],
  ["place goes with select", { dropDirectives: ["select"] }, []],
])("%s", (_, options, expected) => {
  expect(requested(providerOf(options)).filter((each) => !each.startsWith("walltime"))).toEqual(expected);
});

test("what scheduler_options say reaches the layout", () => {
  const schedulerOptions = ["-l select=3:ncpus=4:mem=8gb:ngpus=1,walltime=10:00", "-l place=scatter:excl"];
  const provider = providerOf({ schedulerOptions, dropDirectives: ["select"] });
  expect(provider.layout).toMatchObject({
    nodes: 3,
    walltimeMs: 600_000,
    exclusive: true,
    hints: { memoryMb: 8192, gpus: 1 },
  });
  // A budget shortens the user's wall time too.
  expect(directivesOf(provider, { walltimeMs: 90_000 }).filter((line) => line.includes("walltime"))).toEqual([
    "-l walltime=00:01:30",
  ]);
});

test.each([
  ["select=2:ncpus=128:mpiprocs=128:ompthreads=1", {}, 128],
  ["select=1:ncpus=64", { threadsPerCore: 2 }, 32],
  ["select=1:ncpus=64", { coresPerNode: 8 }, 8],
  ["select=1:ncpus=4+1:ncpus=8", {}, undefined],
  ["select=1:ncpus=4:ompthreads=1+1:ncpus=8:ompthreads=1", {}, 4],
  ["select=1:ncpus=4,place=excl", {}, undefined],
])("the user's own %s with %j gives a core count of %s", (select, options, cores) => {
  const provider = providerOf({ dropDirectives: ["select"], schedulerOptions: [`-l ${select}`], ...options });
  expect(provider.layout.hints.cores).toBe(cores);
});

test.each(["24GB", "24GiB", "24g", 24])("%s of memory is 24gb", (memPerNode) => {
  expect(requested(providerOf({ coresPerNode: 1, memPerNode }))[0]).toContain(":mem=24gb:");
});

test.each([
  ["10m", "00:10:00"],
  ["36h", "36:00:00"],
  ["1-12:00:00", "36:00:00"],
])("a wall time of %s is %s", (walltime, text) => {
  expect(requested(providerOf({ walltime }))).toContain(`walltime=${text}`);
});

test.each([
  [{ scheduler_options: ["-l select=1:ngpus=1"] }, /silently ignore a second one.*chunk_resources/],
  [{ job_resources: { select: 2 } }, /silently ignore a second one/],
  [{ scheduler_options: ["-l mem=4gb"] }, /refuses -l mem beside select.*mem_per_node/],
  [{ scheduler_options: ["-l filesystems=home,ngpus=2"] }, /gpus_per_node/],
  [{ scheduler_options: ["-l nodes=2:ppn=4"] }, /nodes_per_block/],
  [{ job_resources: { ompthreads: 2 } }, /chunk_resources/],
  [{ chunk_resources: { ncpus: 2 } }, /cores_per_node/],
  [{ chunk_resources: { walltime: 10 } }, /job_resources/],
  [{ chunk_resources: { model: "a:ncpus=9" } }, /one value/],
  [{ scheduler_options: ["-l place=scatter", "-l place=excl"] }, /given twice.*"scatter" and "excl"/],
  [{ job_resources: { filesystems: "a" }, scheduler_options: ["-l filesystems=b"] }, /given twice/],
  [{ nodes_per_block: 2, scheduler_options: ["-l place=excl"] }, /on one host/],
  [{ exclusive: true, scheduler_options: ["-l place=scatter"] }, /contradicts `exclusive`/],
  [{ walltime: "1h", scheduler_options: ["-l walltime=10:00"] }, /contradicts `walltime` \(1h\)/],
  [{ scheduler_options: ["-l walltime=1-00:00:00"] }, /cannot read the wall time/],
  [{ queue: "a", scheduler_options: ["-q b"] }, /contradicts `queue`/],
  [
    { cores_per_node: 8, drop_directives: ["select"], scheduler_options: ["-l select=1:ncpus=2"] },
    /contradicts `cores_per_node`/,
  ],
  [
    { nodes_per_block: 2, drop_directives: ["select"], scheduler_options: ["-l select=1+2"] },
    /contradicts `nodes_per_block`/,
  ],
  [{ nodes_per_block: 2, drop_directives: ["select"] }, /has one node/],
  [{ drop_directives: ["-N"] }, /cannot be dropped/],
  [{ scheduler_options: ["-N mine"] }, /finds it again/],
  [{ scheduler_options: ["-J 1-4"] }, /not an array/],
  [{ scheduler_options: ["-W block=true"] }, /would not return/],
  [{ scheduler_options: ["--partition=debug"] }, /not an option of qsub/],
  [{ scheduler_options: ["-m abe # mail"] }, /"#" is not an option/],
  [{ scheduler_options: ["-l", "a=b"] }, /needs a value in the same entry/],
  [{ scheduler_options: ["-M o'neil"] }, /never closed/],
  [{ account: "a\nrm x" }, /one line/],
  [{ node_type: "shared" }, /needs a core count/],
  [{ walltime: "01:00" }, /hours or minutes/],
])("%j is refused before PBS sees it", (options, message) => {
  const parse = () => parseConfig(pbsSchema, { type: "pbs", ...options }, { keys: "snake" });
  expect(parse).toThrow(expect.objectContaining({ code: "INVALID_CONFIG", message: expect.stringMatching(message) }));
});

test("PBS is given no output path that it would refuse", () => {
  expect(directivesOf(providerOf(), jobIn("/home/josé"))).toContain("-o /dev/null");
  expect(directivesOf(providerOf(), jobIn("/home/a b"))).toContain("-o '/home/a b/pbs.log'");
});

test("with walltime dropped, no length is assumed for a block unless one is stated", () => {
  const walltimeOf = (options: object) => providerOf({ dropDirectives: ["walltime"], ...options }).layout.walltimeMs;
  expect(walltimeOf({})).toBeUndefined();
  expect(walltimeOf({ walltime: "2h" })).toBe(7_200_000);
  expect(walltimeOf({ schedulerOptions: ["-l walltime=00:10:00"] })).toBe(600_000);
});

const range = { nodesPerBlock: { min: 1, max: 8 } };

test.each([1, 3, 8])("in a range of sizes, a job of %i nodes has the script of a block of that fixed size", (nodes) => {
  for (const more of [{}, { launcher: "mpiexec" }]) {
    const fixed = providerOf({ ...more, nodesPerBlock: nodes }).render(jobIn("/run"));
    expect(providerOf({ ...more, ...range }).render({ ...jobIn("/run"), nodes })).toBe(fixed);
  }
});

test.each([
  [
    { schedulerOptions: ["-l select=8:ncpus=4"], dropDirectives: ["select"] },
    /select=8:ncpus=4 suits one size of block/,
  ],
  [{ dropDirectives: ["select"] }, /without select suits one size of block/],
  [{ schedulerOptions: ["-l place=pack"] }, /Add scatter/],
])("%j is refused beside a range of sizes", (options, message) => {
  expect(() => providerOf({ ...range, ...options })).toThrow(message);
});
