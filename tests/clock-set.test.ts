import { existsSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { runCli, tempDir, writeFiles } from "./helpers.js";

/** Sets the wall clock of Blockyard's own command, and of nothing that it starts, once the file `set` exists. */
const settable = (byMs: number) => `
  import { existsSync } from "node:fs";
  if (process.argv[1]?.endsWith("cli.js")) {
    const { now } = Date;
    Date.now = () => now() + (existsSync("set") ? ${byMs} : 0);
  }`;

test.each([
  ["back", -3_600_000],
  ["ahead", 3_600_000],
])("a run whose clock is set %s an hour goes on, and tells how long it really took", async (_, byMs) => {
  const dir = tempDir({
    "clock.mjs": settable(byMs),
    // The second task needs a block that is asked for after the jump.
    "run.yaml": `
      executors:
        one: { provider: { type: local, walltime: 10m, cores_per_node: 1, oversubscribe: true } }
        two: { provider: { type: local, walltime: 10m, cores_per_node: 1, oversubscribe: true } }
      tasks:
        first: { executor: one, run: "touch begun; until [ -e go ]; do sleep 0.05; done" }
        second: { executor: two, needs: [first], run: "true" }`,
  });
  const env = { NODE_OPTIONS: `--import=${join(dir, "clock.mjs")}` };
  const running = runCli(["run", "run.yaml", "--json"], dir, { env });
  await expect.poll(() => existsSync(join(dir, "begun"))).toBe(true);
  writeFiles(dir, { set: "" });
  const status = async () => (await runCli(["status", "run.yaml"], dir, { env })).stdout;
  await expect.poll(status).toMatch(/^Running for [1-9]\d?s, as process \d+ on \S+\n/);
  writeFiles(dir, { go: "" });
  const { exitCode, stdout, stderr } = await running;
  expect(exitCode, stderr).toBe(0);
  expect(JSON.parse(stdout)).toMatchObject({ blocks: { submitted: 2 }, node_hours: expect.closeTo(0, 1) });
  expect(await status()).toMatch(/^Finished in \d[\d.ms]*s, \d+s ago/);
});
