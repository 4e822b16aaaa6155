import { expect, test } from "vitest";
import { type Answer, scriptedHost } from "../../core/test/providers/helpers.js";
import { capture } from "./captures.js";
import { job, providerOf, requested } from "./helpers.js";

const MIXED = [
  "shared*|4|1:4:1|32000|(null)|1-00:00:00|NO|(null)",
  "shared*|8|2:4:1|64000|gpu:fake:4|1-00:00:00|NO|(null)",
  "big|128|2:64:1|256000|(null)|infinite|NO|(null)",
];

async function discover(options: object, rows: string[], sacct: Answer = {}) {
  const provider = providerOf(options);
  const host = scriptedHost({
    sinfo: { stdout: rows.join("\n") },
    sacct,
    squeue: {},
    sbatch: { stderr: "to start at" },
  });
  return { provider, host, found: await provider.discover?.(host) };
}

test("whole nodes of the default partition range from its smallest shape to its largest", async () => {
  expect((await discover({}, MIXED)).found).toEqual({
    smallest: { cores: 4, memoryMb: 32_000, gpus: 0 },
    largest: { cores: 8, memoryMb: 64_000, gpus: 4 },
    notices: [],
  });
});

test("part of a node is what was asked for: no GPUs, and memory still to be measured", async () => {
  const { found } = await discover({ cores_per_node: 2 }, MIXED);
  expect(found?.smallest).toEqual({ cores: 2, gpus: 0 });
  expect(found?.largest).toEqual({ cores: 2, memoryMb: 64_000, gpus: 0 });
});

test("only nodes that have the hinted GPUs count", async () => {
  expect((await discover({ gpus_per_node: 2 }, MIXED)).found?.smallest).toEqual({
    cores: 8,
    memoryMb: 64_000,
    gpus: 2,
  });
});

test("threads per core are discovered and reach the request", async () => {
  const { provider } = await discover({ cores_per_node: 4 }, ["p*|256|2:64:2|500000|(null)|infinite|NO|(null)"]);
  expect(requested(provider)).toContain("--cpus-per-task=8");
  expect(provider.layout.hints).toEqual({ cores: 4, gpus: 0, threadsPerCore: 2 });
});

test("a site that counts cores as CPUs is asked for cores, whatever threads they have", async () => {
  const { provider } = await discover({ cores_per_node: 4 }, ["p*|128|2:64:2|500000|(null)|infinite|NO|(null)"]);
  expect(requested(provider)).toContain("--cpus-per-task=4");
});

test("a constraint picks the nodes, outside the default partition if need be", async () => {
  const rows = [
    "cpu*|256|2:64:2|515000|(null)|infinite|NO|cpu,milan",
    "gpu|128|1:64:2|257000|gpu:a100:4(S:0-3)|infinite|NO|gpu,hbm40g",
    "gpu|128|1:64:2|258000|gpu:a100:4(S:0-3)|infinite|NO|gpu,hbm80g",
  ];
  const { found } = await discover({ constraint: "gpu&hbm80g" }, rows);
  expect(found?.smallest).toEqual({ cores: 64, memoryMb: 258_000, gpus: 4 });
  expect(found?.largest).toEqual(found?.smallest);
});

test.each([
  [{ node_type: "wholenode" }, "NO"],
  [{}, "EXCLUSIVE"],
])("4 cores of a whole node warn how many will idle: %j on %s", async (options, sharing) => {
  const { found } = await discover({ cores_per_node: 4, ...options }, [
    `p*|128|2:64:1|256000|(null)|infinite|${sharing}|(null)`,
  ]);
  expect(found?.notices).toEqual([expect.stringMatching(/^124 cores of each node's 128 will idle/)]);
});

test("the default wall time shrinks to the partition's limit, but a stated one is kept and fails the check", async () => {
  const short = ["gpu*|8|2:4:1|64000|(null)|30:00|NO|(null)"];
  const byDefault = await discover({}, short);
  expect(requested(byDefault.provider)).toContain("--time=00:30:00");
  expect(byDefault.found?.notices).toEqual([expect.stringContaining("30m")]);
  expect(await byDefault.provider.check?.(byDefault.host, job)).toMatchObject({ ok: true });

  const { provider, host } = await discover({ walltime: "2h" }, short);
  expect(provider.layout.walltimeMs).toBe(7_200_000);
  expect(await provider.check?.(host, job)).toEqual({ ok: false, message: expect.stringMatching(/2h.*allows 30m/) });
});

test("without accounting there is one notice, and sacct is not asked again", async () => {
  const { provider, host, found } = await discover({}, MIXED, {
    exitCode: 1,
    stderr: "Slurm accounting storage is disabled",
  });
  expect(found?.notices).toEqual([expect.stringContaining("accounting is off")]);
  expect(await provider.status(host, ["7"])).toEqual([{ type: "gone" }]);
  expect(host.calls.filter((call) => call.startsWith("sacct"))).toHaveLength(1);
});

test("an unknown partition, or no sinfo, leaves the size unknown", async () => {
  expect((await discover({ partition: "nope" }, [])).found).toEqual({ notices: [] });
  expect(await providerOf().discover?.(scriptedHost({}))).toEqual({ notices: [] });
});

test("a controller that does not answer is told apart from an empty partition", async () => {
  const host = scriptedHost({ sinfo: capture("controller-down", "sinfo -h") });
  await expect(providerOf().discover?.(host)).rejects.toMatchObject({ code: "SCHEDULER_UNAVAILABLE" });
});
