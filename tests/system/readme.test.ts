import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { root } from "../helpers.js";
import { expectNoJobs, project, slurm, userPath } from "./helpers.js";

/** Nodes of the test cluster's size, and Slurm's shortest wall time. Nothing else is changed. */
const SIZES = {
  "cores_per_node: 64": "cores_per_node: 2",
  "mem_per_node: 128G": "mem_per_node: 4G",
  "walltime: 2h": "walltime: 1m",
};
// The partition holds eight such blocks of one worker, so in a minute at most 96 of these tasks end.
const MOLECULES = Array.from({ length: 104 }, (_, index) => index);
const PSI4 = `#!/bin/sh
echo "$SLURM_JOB_ID" >>jobs
sleep 5
echo "energy $(($(cat "$1") * -3))"
`;

test("the README's campaign runs to its end, through blocks that are replaced at their wall time", async () => {
  const readme = readFileSync(join(root, "README.md"), "utf8");
  const [, example = "", commands = ""] = readme.match(/```yaml\n(# run\.yaml.*?)```\s*```sh\n(.*?)```/s) ?? [];
  let runFile = example;
  for (const [real, small] of Object.entries(SIZES)) {
    expect(runFile).toContain(real);
    runFile = runFile.replace(real, small);
  }
  const here = project({
    "run.yaml": runFile,
    "molecules.csv": `molecule\n${MOLECULES.map((n) => `m${n}\n`).join("")}`,
    ...Object.fromEntries(MOLECULES.map((n) => [`inputs/m${n}.in`, `${n + 1}\n`])),
    "bin/psi4": PSI4,
  });
  await here.run(["chmod", "+x", "bin/psi4"]);
  const follow = () => here.run(["bash", "-ec", commands], { env: { PATH: `${here.dir}/bin:${userPath}:/usr/sbin` } });

  const { exitCode, stderr } = await follow();
  expect(exitCode, stderr).toBe(0);
  await expectNoJobs();
  expect(MOLECULES.map((n) => here.read(`results/m${n}.out`))).toEqual(
    MOLECULES.map((n) => `energy ${(n + 1) * -3}\n`),
  );
  expect(stderr).not.toMatch(/could not be read|jobs that are left|was lost/);

  // Slurm's own record of the jobs that ran tasks.
  const started = here.read("jobs");
  const ids = [...new Set(started.trim().split("\n"))];
  const sacct = ["env", "SLURM_TIME_FORMAT=%s", "sacct", "-nPX", "--format=Start,End", `--jobs=${ids.join(",")}`];
  const spans = async () =>
    (await slurm(...sacct))
      .trim()
      .split("\n")
      .map((row) => row.split("|").map(Number));
  await expect.poll(async () => (await spans()).flat().filter(Number.isFinite)).toHaveLength(2 * ids.length);
  const jobs = (await spans()).map(([start = 0, end = 0]) => ({ start, end }));
  const usedUpAt = Math.min(...jobs.filter(({ start, end }) => end - start >= 45).map(({ end }) => end));
  expect(
    jobs.filter(({ start }) => start >= usedUpAt),
    JSON.stringify(jobs),
  ).not.toEqual([]);
  // A block that is near its end takes no task, so hardly any is cut short and started again.
  expect(started.trim().split("\n").length).toBeLessThanOrEqual(MOLECULES.length + ids.length);

  expect((await follow()).exitCode).toBe(0);
  expect(here.read("jobs")).toBe(started);
}, 480_000);
