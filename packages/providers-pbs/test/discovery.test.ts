import type { Provider } from "@blockyard/core/providers";
import { expect, test } from "vitest";
import { answering, jobIn, scriptedHost } from "../../core/test/providers/helpers.js";
import { capture } from "./captures.js";
import { providerOf, requested } from "./helpers.js";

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
const discover = (provider: Provider, stdout: string) => provider.discover?.(scriptedHost({ pbsnodes: { stdout } }));
const big = { cores: 64, memoryMb: 262_144, gpus: 4 };

test("whole nodes are asked for with all their CPUs and memory", async () => {
  const provider = providerOf();
  const node = { cores: 8, memoryMb: 16_384, gpus: 2 };
  expect(await discover(provider, captured)).toEqual({ smallest: node, largest: node, notices: [] });
  expect(requested(provider)[0]).toBe("select=1:ncpus=8:mem=16gb:mpiprocs=1");
});

test("part of a node stays as hinted, with no GPUs", async () => {
  const provider = providerOf({ coresPerNode: 2 });
  expect(await discover(provider, captured)).toMatchObject({
    smallest: { cores: 2, gpus: 0 },
    largest: { cores: 2, memoryMb: 16_384, gpus: 0 },
  });
  expect(requested(provider)[0]).toBe("select=1:ncpus=2:mpiprocs=1");
});

test("unlike nodes give a range, and a request that any of them holds", async () => {
  const provider = providerOf();
  expect(await discover(provider, mixed)).toMatchObject({
    smallest: { cores: 16, memoryMb: 64_319, gpus: 0 },
    largest: big,
  });
  expect(requested(provider)[0]).toBe("select=1:ncpus=16:mem=64319mb:mpiprocs=1");
});

test.each([{ queue: "gpu" }, { chunkResources: { model: "milan" } }, { gpusPerNode: 4 }])(
  "%j narrows the nodes",
  async (options) => {
    expect((await discover(providerOf(options), mixed))?.smallest).toEqual(big);
  },
);

test("idle cores of whole nodes are counted", async () => {
  const discovery = await discover(providerOf({ coresPerNode: 2, nodeType: "wholenode" }), captured);
  expect(discovery?.notices).toEqual([expect.stringContaining("6 cores of each node's 8 will idle")]);
});

test("a request larger than every node is refused, since PBS would only say that it is not running", async () => {
  await expect(discover(providerOf({ coresPerNode: 12 }), captured)).rejects.toThrow(
    /has 12 cores; the most are 8 cores, 16G/,
  );
  const own = providerOf({ dropDirectives: ["select"], schedulerOptions: ["-l select=1:ncpus=12"] });
  await expect(discover(own, captured)).rejects.toThrow(/has 12 cores/);
  expect(await discover(providerOf({ coresPerNode: 12, discover: false }), captured)).toEqual({});
  expect(await discover(providerOf({ coresPerNode: 12 }), "")).toEqual({});
});

test("a server that is down is no reason to stop", async () => {
  const host = answering(() => capture("server-down", "pbsnodes"));
  await expect(providerOf().discover?.(host)).rejects.toMatchObject({ code: "SCHEDULER_UNAVAILABLE" });
});

test.each([
  [{ queue: "small" }, 3_600_000, true, /no dry run/],
  [{ queue: "small" }, 7_200_000, false, /allows walltime up to 01:00:00, not 02:00:00/],
  [{ queue: "nosuch" }, 60_000, false, /Unknown queue nosuch/],
  [{ queue: "small", nodesPerBlock: 3 }, 60_000, false, /lists only 2 nodes/],
])("checking %j for %d ms queues nothing", async (options, walltimeMs, ok, message) => {
  const host = answering((argv) => capture("nodes-and-queues", argv.join(" ")));
  const provider = providerOf(options);
  await provider.discover?.(host);
  expect(await provider.check?.(host, { ...jobIn("/run"), walltimeMs })).toEqual({
    ok,
    message: expect.stringMatching(message),
  });
  expect(host.calls.join()).not.toContain("qsub");
});

test("without pbsnodes, the size is left unknown", async () => {
  expect(await providerOf().discover?.(scriptedHost({}))).toEqual({});
});
