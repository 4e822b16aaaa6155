import { parseConfig } from "@blockyard/core/config/parse";
import type { Provider } from "@blockyard/core/providers/provider";
import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { formatDirective, parseDirectives } from "../src/directives.js";
import { pbsSchema } from "../src/provider.js";
import { formatSize, formatWalltime, parseSize, parseWalltime } from "../src/units.js";
import { capture } from "./captures.js";
import { answering, jobIn, pbs } from "./cluster.js";

function lines(provider: Provider, job: object = {}): string[] {
  const script = provider.render({ ...jobIn("/run"), ...job });
  return [...script.matchAll(/^#PBS (.*)$/gm)].map(([, line]) => line as string);
}

const resources = (provider: Provider): string[] => lines(provider).flatMap((line) => /^-l (.*)/.exec(line)?.[1] ?? []);

test("the hints write one select, and reach the estimate", () => {
  const provider = pbs({
    queue: "debug",
    account: 1234,
    nodesPerBlock: 2,
    coresPerNode: 4,
    memPerNode: "1.5G",
    gpusPerNode: 2,
  });
  expect(lines(provider)).toEqual([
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
  expect(resources(pbs(options)).filter((each) => !each.startsWith("walltime"))).toEqual(expected);
});

test("what scheduler_options say reaches the layout", () => {
  const schedulerOptions = ["-l select=3:ncpus=4:mem=8gb:ngpus=1,walltime=10:00", "-l place=scatter:excl"];
  const provider = pbs({ schedulerOptions, dropDirectives: ["select"] });
  expect(provider.layout).toMatchObject({
    nodes: 3,
    walltimeMs: 600_000,
    exclusive: true,
    hints: { memoryMb: 8192, gpus: 1 },
  });
  // A budget shortens the user's wall time too.
  expect(lines(provider, { walltimeMs: 90_000 }).filter((line) => line.includes("walltime"))).toEqual([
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
  const provider = pbs({ dropDirectives: ["select"], schedulerOptions: [`-l ${select}`], ...options });
  expect(provider.layout.hints.cores).toBe(cores);
});

test.each(["24GB", "24GiB", "24g", 24])("%s of memory is 24gb", (memPerNode) => {
  expect(resources(pbs({ coresPerNode: 1, memPerNode }))[0]).toContain(":mem=24gb:");
});

test.each([
  ["10m", "00:10:00"],
  ["36h", "36:00:00"],
  ["1-12:00:00", "36:00:00"],
])("a wall time of %s is %s", (walltime, text) => {
  expect(resources(pbs({ walltime }))).toContain(`walltime=${text}`);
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
  expect(lines(pbs(), jobIn("/home/josé"))).toContain("-o /dev/null");
  expect(lines(pbs(), jobIn("/home/a b"))).toContain("-o '/home/a b/pbs.log'");
});

test("times, sizes and directives read back as they were written", () => {
  const text = fc.string({ minLength: 1 });
  const property = fc.property(fc.nat(), text, (amount, value) => {
    expect(parseWalltime(formatWalltime(amount * 1000))).toBe(amount * 1000);
    expect(parseSize(formatSize(amount))).toBe(amount);
    expect(parseDirectives(formatDirective({ flag: "-A", value }))).toEqual([{ flag: "-A", value }]);
    expect(pbsSchema.safeParse({ type: "pbs", schedulerOptions: [value, `-l ${value}`] })).toHaveProperty("success");
  });
  fc.assert(property, { seed: 1 });
});

describe("discovery", () => {
  const captured = capture("nodes-and-queues", "pbsnodes").stdout;
  const vnode = (name: string, available: object, more = ""): string =>
    `${name}\n${more}${Object.entries(available)
      .map(([key, value]) => `     resources_available.${key} = ${value}\n`)
      .join("")}\n`;
  const mixed = [
    vnode("login", { host: "login", ncpus: 0, mem: "0kb" }),
    vnode("small", { host: "small", ncpus: 16, mem: "65863412kb", model: "rome" }),
    vnode("big", { host: "big", ncpus: 0, model: "milan" }, "     queue = gpu\n"),
    vnode("big[0]", { host: "big", ncpus: 32, mem: "128gb", ngpus: 2 }),
    vnode("big[1]", { host: "big", ncpus: 32, mem: "128gb", ngpus: 2, scratch: "@big[0]" }),
  ].join("");
  const discover = (provider: Provider, stdout: string) =>
    provider.discover?.(answering(() => ({ stdout, stderr: "", exitCode: 0, timedOut: false })).host);
  const big = { cores: 64, memoryMb: 262_144, gpus: 4 };

  test("whole nodes are asked for with all their CPUs and memory", async () => {
    const provider = pbs();
    const node = { cores: 8, memoryMb: 16_384, gpus: 2 };
    expect(await discover(provider, captured)).toEqual({ smallest: node, largest: node, notices: [] });
    expect(resources(provider)[0]).toBe("select=1:ncpus=8:mem=16gb:mpiprocs=1");
  });

  test("part of a node stays as hinted, with no GPUs", async () => {
    const provider = pbs({ coresPerNode: 2 });
    expect(await discover(provider, captured)).toMatchObject({
      smallest: { cores: 2, gpus: 0 },
      largest: { cores: 2, memoryMb: 16_384, gpus: 0 },
    });
    expect(resources(provider)[0]).toBe("select=1:ncpus=2:mpiprocs=1");
  });

  test("unlike nodes give a range, and a request that any of them holds", async () => {
    const provider = pbs();
    expect(await discover(provider, mixed)).toMatchObject({
      smallest: { cores: 16, memoryMb: 64_319, gpus: 0 },
      largest: big,
    });
    expect(resources(provider)[0]).toBe("select=1:ncpus=16:mem=64319mb:mpiprocs=1");
  });

  test.each([{ queue: "gpu" }, { chunkResources: { model: "milan" } }, { gpusPerNode: 4 }])(
    "%j narrows the nodes",
    async (options) => {
      expect((await discover(pbs(options), mixed))?.smallest).toEqual(big);
    },
  );

  test("idle cores of whole nodes are counted", async () => {
    const discovery = await discover(pbs({ coresPerNode: 2, nodeType: "wholenode" }), captured);
    expect(discovery?.notices).toEqual([expect.stringContaining("6 cores of each node's 8 will idle")]);
  });

  test("a request larger than every node is refused, since PBS would only say that it is not running", async () => {
    await expect(discover(pbs({ coresPerNode: 12 }), captured)).rejects.toThrow(
      /has 12 cores; the most are 8 cores, 16G/,
    );
    const own = pbs({ dropDirectives: ["select"], schedulerOptions: ["-l select=1:ncpus=12"] });
    await expect(discover(own, captured)).rejects.toThrow(/has 12 cores/);
    expect(await discover(pbs({ coresPerNode: 12, discover: false }), captured)).toEqual({});
    expect(await discover(pbs({ coresPerNode: 12 }), "")).toEqual({});
  });

  test("a server that is down is no reason to stop", async () => {
    const { host } = answering(() => capture("server-down", "pbsnodes"));
    await expect(pbs().discover?.(host)).rejects.toMatchObject({ code: "SCHEDULER_UNAVAILABLE" });
  });
});

test.each([
  [{ queue: "small" }, 3_600_000, true, /no dry run/],
  [{ queue: "small" }, 7_200_000, false, /allows walltime up to 01:00:00, not 02:00:00/],
  [{ queue: "nosuch" }, 60_000, false, /Unknown queue nosuch/],
  [{ queue: "small", nodesPerBlock: 3 }, 60_000, false, /lists only 2 nodes/],
])("checking %j for %d ms queues nothing", async (options, walltimeMs, ok, message) => {
  const { host, calls } = answering((argv) => capture("nodes-and-queues", argv.join(" ")));
  const provider = pbs(options);
  await provider.discover?.(host);
  expect(await provider.check?.(host, { ...jobIn("/run"), walltimeMs })).toEqual({
    ok,
    message: expect.stringMatching(message),
  });
  expect(calls.flat()).not.toContain("qsub");
});
