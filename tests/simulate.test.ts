import { expect, test } from "vitest";
import { runCli, tempDir } from "./helpers.js";

const file = (provider = "cores_per_node: 8", scaling = "max_blocks: 4") => ({
  "run.yaml": `
executors:
  cpu: { provider: { type: slurm, walltime: 12h, ${provider} }, scaling: { ${scaling} } }
tasks:
  work: { run: "true", matrix: { i: { from: 1, to: 64 } } }
  collect: { run: "true", needs: [work] }
`,
});
const simulate = (dir: string, ...flags: string[]) => runCli(["simulate", "run.yaml", ...flags], dir);

test("it compares values of max_blocks, following the pipeline", async () => {
  const flags = ["--length", "1h", "--length", "collect=30m", "--queue-wait", "10m", "--max-blocks", "1,4", "--json"];
  const { runs } = JSON.parse(String((await simulate(tempDir(file()), ...flags)).stdout));
  expect(runs).toMatchObject([
    { max_blocks: 1, blocks: 1, succeeded: 65 },
    { max_blocks: 4, blocks: 4, succeeded: 65 },
  ]);
  expect(runs[0].finish_seconds / 60).toBeCloseTo(10 + 8 * 60 + 30, 0);
  expect(runs[1].finish_seconds / 60).toBeCloseTo(10 + 2 * 60 + 30, 0);
  expect(runs[1].node_hours).toBeCloseTo(8.5, 1);
});

test("it says when the budget would stop the run", async () => {
  const { stdout } = await simulate(tempDir(file(undefined, "max_node_hours: 3")), "--length", "50m");
  expect(stdout).toMatch(/24 of 65 succeed.*max_node_hours/);
});

test.each([
  [[], "--length work=10m"],
  [["--length", "10"], "has no unit"],
  [["--length", "wrok=1m"], 'no task "wrok"'],
  [["--length", "1m", "--max-blocks", "1,x"], "whole number"],
])("%j is refused with the remedy", async (flags, message) => {
  const { exitCode, stderr } = await simulate(tempDir(file()), ...flags);
  expect([exitCode, stderr]).toEqual([2, expect.stringContaining(message)]);
});

test("it asks for the size of a node where the file does not say", async () => {
  const dir = tempDir(file("partition: x"));
  expect((await simulate(dir, "--length", "1m")).stderr).toContain("--cores-per-node");
  expect((await simulate(dir, "--length", "1m", "--cores-per-node", "64")).exitCode).toBe(0);
});
