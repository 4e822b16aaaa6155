import { expect, test } from "vitest";
import { jobIn, scriptedHost } from "../../core/test/providers/helpers.js";
import { flux } from "../src/scheduler.js";
import { capture, directivesOf, providerOf, replaying } from "./helpers.js";

const ask = async (argv: string[]): Promise<string> => (await replaying().run(argv)).stdout;

async function discovered(options: object) {
  const provider = providerOf(options);
  return { provider, found: await provider.discover?.(replaying()) };
}

test("whole nodes of the default queue are sized without a hint", async () => {
  const { found } = await discovered({});
  expect(found).toEqual({ smallest: { cores: 8, gpus: 0 }, largest: { cores: 8, gpus: 0 }, notices: [] });
});

test("the default wall time is cut to the queue's, and cores that will idle are counted", async () => {
  const { provider, found } = await discovered({ queue: "gpu", coresPerNode: 4, exclusive: true });
  expect(provider.layout.walltimeMs).toBe(1_800_000);
  expect(found).toMatchObject({ largest: { cores: 4, gpus: 4 } });
  expect(found?.notices).toEqual([
    expect.stringMatching(/^12 cores of each node's 16/),
    expect.stringMatching(/^Blocks last 30m/),
  ]);
});

test("a stopped queue is named", async () => {
  expect((await discovered({ queue: "paused" })).found?.notices).toEqual([expect.stringMatching(/paused is stopped/)]);
});

test.each([
  [{ coresPerNode: 9 }, /1 node with 9 cores, and Flux's queue batch has 0: the most on a node is 8 cores\./],
  [{ gpusPerNode: 1 }, /1 core and 1 GPU, and Flux's queue batch has 0/],
  [{ nodesPerBlock: 4 }, /needs 4 nodes .* has 3\./],
])("%j, which Flux would accept and fail, stops the run first", async (options, message) => {
  await expect(discovered(options)).rejects.toMatchObject({
    code: "INVALID_CONFIG",
    message: expect.stringMatching(message),
  });
});

test("GPUs that Flux does not count rule out no node", async () => {
  const { found } = await discovered({ gpusPerNode: 2, dropDirectives: ["gpus-per-slot"] });
  expect(found?.largest).toEqual({ cores: 8, gpus: 2 });
});

test("an unknown queue and a missing flux are left to the submission, and a dead broker is passing", async () => {
  expect((await discovered({ queue: "nope" })).found).toEqual({});
  expect(await providerOf().discover?.(scriptedHost({}))).toEqual({});
  for (const answer of [capture("jobs without a broker"), { stdout: "Down today" }]) {
    await expect(providerOf().discover?.(scriptedHost({ flux: answer }))).rejects.toMatchObject({
      code: "SCHEDULER_UNAVAILABLE",
    });
  }
});

test("failing nodes are avoided only while enough others are left", async () => {
  const { provider } = await discovered({ nodesPerBlock: 2 });
  expect(directivesOf(provider, { avoidHosts: ["n09.site.example"] })).toContain('--requires="not host:n09"');
  expect(directivesOf(provider, { avoidHosts: ["n08", "n09"] })).not.toContain("--requires");
});

test.each([
  [{}, true, /batch is open/],
  [{ queue: "gpu", walltime: "2h" }, false, /allows walltime up to 30m, not 2h/],
  [{ nodesPerBlock: 3 }, false, /allows nodes_per_block up to 2/],
  [{ queue: "closed" }, false, /closed is disabled/],
  [{ queue: "nope" }, false, /no queue called nope/],
])("checking %j", async (options, ok, message) => {
  const result = await providerOf(options).check?.(replaying({ "flux batch --dry-run": {} }), jobIn("/run"));
  expect(result).toEqual({ ok, message: expect.stringMatching(message) });
});

test("checking gives Flux's words for an option that it does not know", async () => {
  const host = replaying({ "flux batch --dry-run": capture("unknown option") });
  expect(await providerOf().check?.(host, jobIn("/run"))).toEqual({
    ok: false,
    message: expect.stringContaining("--nonsense"),
  });
});

test("init is told the queues and their nodes, and nothing where no instance answers", async () => {
  expect(await flux.findQueues(ask)).toEqual({ queues: ["batch", "gpu", "closed", "paused"], usual: "batch" });
  expect(await flux.findQueues(async () => "")).toBeUndefined();
  expect((await flux.describeSite?.(ask))?.queues).toEqual([
    { name: "batch", cores: 8, gpus: 0, longestMs: Infinity },
    { name: "gpu", cores: 16, gpus: 4, longestMs: 1_800_000 },
    { name: "paused", cores: 8, gpus: 0, longestMs: Infinity },
    { name: "paused", cores: 16, gpus: 4, longestMs: Infinity },
  ]);
});

test("a range of sizes ends at what the queue allows", async () => {
  expect((await discovered({ nodesPerBlock: { min: 1, max: 8 } })).provider.layout).toMatchObject({
    minNodes: 1,
    nodes: 2,
  });
  const { provider } = await discovered({ queue: "gpu", nodesPerBlock: { min: 1, max: 8 } });
  expect(provider.layout).toMatchObject({ minNodes: undefined, nodes: 1 });
});
