// A real coordinator, whose provider starts one process that plays every manager of a block.
import assert from "node:assert";
import { once } from "node:events";
import { resolve } from "node:path";
import { fileURLToPath } from "node:url";
import { start } from "blockyard";
import { build } from "esbuild";
import { execaNode } from "execa";

const SLOTS = 64;
const { managers, tasks } = JSON.parse(process.argv[2]);
const figure = (name, value) => console.log(`FIGURE ${name} ${value}`);

const outfile = resolve("crowd.mjs");
const entry = fileURLToPath(new URL("crowd.mjs", import.meta.url));
const banner = { js: "import{createRequire}from'node:module';const require=createRequire(import.meta.url);" };
const nodePaths = [fileURLToPath(new URL("../../packages/app/node_modules", import.meta.url))];
await build({ entryPoints: [entry], outfile, nodePaths, banner, bundle: true, platform: "node", format: "esm" });

let crowd;
const provider = {
  type: "simulated",
  layout: { nodes: managers, hints: { cores: SLOTS }, oversubscribe: true, onHost: true, pollIntervalMs: 500 },
  render: () => "",
  async submit(_host, { managerCommand }) {
    const args = [
      ...managerCommand.slice(managerCommand.indexOf("--run-dir")),
      "--managers",
      String(managers),
      "--slots",
      String(SLOTS),
    ];
    crowd = execaNode(outfile, args, { stdio: "inherit", reject: false });
    return { type: "accepted", jobId: "1" };
  },
  status: async (_host, ids) =>
    ids.map(() => ({ type: crowd.exitCode === null && !crowd.signalCode ? "running" : "gone" })),
  find: async () => [],
  cancel: async () => void crowd.kill(),
};

function cpuUsSince(before) {
  const { user, system } = process.cpuUsage(before);
  return user + system;
}

const began = performance.now();
const atStart = process.cpuUsage();
const yard = await start({ executors: { crowd: { provider, scaling: { minBlocks: 1 } } } });
const registered = () => yard.status().blocks[0]?.hosts.length ?? 0;
while (registered() < managers && performance.now() - began < 120_000)
  await new Promise((done) => setTimeout(done, 100));
assert.equal(registered(), managers, "Not every manager registered");
figure("registered", registered());
figure("registerMs", performance.now() - began);
figure("registerCpuMs", cpuUsSince(atStart) / 1000);

const same = (value) => value;
async function runAll(count) {
  const values = await Promise.all(Array.from({ length: count }, (_, index) => yard.submit(same, [index])));
  assert(values.every((value, index) => value === index));
}

await runAll(tasks / 4);
const before = process.cpuUsage();
await runAll(tasks);
figure("cpuUs", cpuUsSince(before) / tasks);

crowd.send("count");
const [batch] = await once(crowd, "message");
figure("batch", batch);
await yard.close();
