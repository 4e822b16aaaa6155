import { expect, test } from "vitest";
import { expectNoJobs, project } from "./helpers.js";

const runFile = (max: number, tasks: string): string => `
executors:
  cpu:
    provider:
      type: slurm
      partition: shared
      nodes_per_block: { min: 1, max: ${max} }
      cores_per_node: 2
      oversubscribe: true
      walltime: 5m
      poll_interval: 1s
    scaling: { max_blocks: 2 }
tasks:${tasks}`;

test("three nodes' work gets a block of two and a block of one, as plan says", async () => {
  const p = project({
    "run.yaml": runFile(
      2,
      `
  meet:
    run: squeue -h -j "$SLURM_JOB_ID" -o %D >"began-$n"; until [ "$(cat began-* | wc -l)" = 6 ]; do sleep 0.2; done
    matrix: { n: { from: 1, to: 6 } }`,
    ),
  });
  const plan = await p.blockyard(["plan", "run.yaml", "--check"]);
  expect(plan.stdout).toContain("1 block of 2 nodes and 1 of 1");
  expect(plan.stdout).toMatch(/With 2 nodes: .*to start.*With 1 node: .*to start/s);

  const { exitCode, stderr } = await p.blockyard(["run", "run.yaml"]);
  expect(exitCode, stderr).toBe(0);
  expect([1, 2, 3, 4, 5, 6].map((n) => Number(p.read(`began-${n}`))).sort()).toEqual([1, 1, 2, 2, 2, 2]);
  const { blocks } = JSON.parse((await p.blockyard(["status", "run.yaml", "--json"])).stdout);
  expect(blocks.recently_ended).toMatchObject([{ nodes: 2 }, { nodes: 1 }]);
  await expectNoJobs();
});

test("an MPI task that is wider than min gets a block of its own width, after a task that needed one node", async () => {
  const p = project({
    "run.yaml": runFile(
      3,
      `
  prepare:
    run: squeue -h -j "$SLURM_JOB_ID" -o %D
    stdout: prepare.out
  ranks:
    run: hostname
    resources: { processes: 4 }
    needs: [prepare]
    stdout: ranks.out`,
    ),
  });
  const { exitCode, stderr } = await p.blockyard(["run", "run.yaml"]);
  expect(exitCode, stderr).toBe(0);
  expect(p.read("prepare.out")).toBe("1\n");
  const hosts = p.read("ranks.out").trim().split("\n");
  expect([hosts.length, new Set(hosts).size]).toEqual([4, 2]);
  const { blocks } = JSON.parse((await p.blockyard(["status", "run.yaml", "--json"])).stdout);
  expect(blocks.recently_ended).toMatchObject([{ nodes: 1 }, { nodes: 2 }]);
  await expectNoJobs();
});
