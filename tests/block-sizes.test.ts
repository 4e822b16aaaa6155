import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { usePbs } from "../packages/providers-pbs/test/helpers.js";
import { runCli } from "./helpers.js";
import { expectNothingLeft, run, writeRun } from "./pbs-runs.js";

// No task can end until all three run at once.
const meet = {
  run: "touch here-$n; until [ $(ls here-* | wc -l) -eq 3 ]; do sleep 0.1; done",
  matrix: { n: [1, 2, 3] },
};
const range = { nodes_per_block: { min: 1, max: 2 }, cores_per_node: 1 };
const scaling = { scaling: { max_blocks: 2 } };

test.each([
  ["PBS", range],
  ["this machine", { ...range, type: "local", poll_interval: undefined, address: undefined }],
])("on %s, three nodes' work runs in a block of two and a block of one", async (_, provider) => {
  const dir = usePbs();
  writeRun(dir, provider, { meet }, scaling);
  const { exitCode, stderr } = await run(dir);
  expect(exitCode, stderr).toBe(0);
  const { blocks } = JSON.parse((await runCli(["status", "run.json", "--json"], dir)).stdout);
  expect(blocks.recently_ended).toMatchObject([
    { nodes: 2, cores: 2 },
    { nodes: 1, cores: 1 },
  ]);
  await runCli(["report", "run.json", "--output", "report.html"], dir);
  expect(readFileSync(join(dir, "report.html"), "utf8")).toContain("Asking for 1 block of 2 nodes and 1 of 1");
  await expectNothingLeft(dir);
});

test("plan and simulate count the sizes that would be asked for", async () => {
  const dir = usePbs();
  writeRun(dir, { ...range, nodes_per_block: { max: 8 }, walltime: "2h" }, { meet }, scaling);
  const [plan, simulated] = await Promise.all([
    runCli(["plan", "run.json"], dir),
    runCli(["simulate", "run.json", "--length", "1h", "--json"], dir),
  ]);
  expect(plan.stdout).toContain("1 block of 3 nodes for up to 2h");
  expect(plan.stdout).toContain("select=3:");
  expect(JSON.parse(simulated.stdout).runs).toMatchObject([{ blocks: 1, node_hours: expect.closeTo(3, 1) }]);
});
