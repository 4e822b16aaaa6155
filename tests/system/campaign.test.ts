import { existsSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import {
  jsonLines,
  PIPELINE_FILES,
  PIPELINE_FIX,
  PIPELINE_RUNS,
  PIPELINE_TASKS,
  PIPELINE_VALUES,
} from "../pipeline.js";
import { expectNoJobs, project, queue } from "./helpers.js";

const onSlurm = (provider: string): string => `executors:
  cpu:
    provider: { type: slurm, poll_interval: 500ms, oversubscribe: true, ${provider} }
    scaling: { max_blocks: 2 }
${PIPELINE_TASKS}`;

test("a three-stage pipeline with failing rows; after the fix, only those and their dependants run", async () => {
  const { blockyard, write, read } = project({ ...PIPELINE_FILES, "run.yaml": onSlurm("cores_per_node: 2") });
  const first = await blockyard(["run", "run.yaml", "--json"]);
  expect(first.exitCode, first.stderr).toBe(1);
  expect(JSON.parse(first.stdout).tasks).toMatchObject({ total: 9, succeeded: 4, failed: 2, skipped: 3 });
  await expectNoJobs();

  write(PIPELINE_FIX);
  const second = await blockyard(["run", "run.yaml", "--json"]);
  expect(second.exitCode, second.stderr).toBe(0);
  expect(JSON.parse(second.stdout).tasks).toMatchObject({ succeeded: 9, reused: 4 });
  expect(jsonLines(read("collected.jsonl")).map(({ value }) => value)).toEqual(PIPELINE_VALUES);
  for (const [task, runs] of Object.entries(PIPELINE_RUNS)) expect(read(`ran/${task}`).length, task).toBe(runs);
  const results = jsonLines((await blockyard(["results", "run.yaml"])).stdout);
  expect(results.map(({ node }) => node)).toEqual(Array(9).fill(expect.stringMatching(/^n\d/)));
  await expectNoJobs();
});

test("plan --check learns the size of a node, passes on a refusal, and queues nothing", async () => {
  const files = { "good.yaml": onSlurm(""), "bad.yaml": onSlurm("cores_per_node: 2, partition: nowhere") };
  const { blockyard, dir } = project({ ...PIPELINE_FILES, ...files });
  const good = await blockyard(["plan", "good.yaml", "--check", "--json"]);
  expect(good.exitCode, good.stderr).toBe(0);
  expect(JSON.parse(good.stdout).executors.cpu).toMatchObject({
    workers_per_node: expect.any(Number),
    check: { ok: true },
  });

  const bad = await blockyard(["plan", "bad.yaml", "--check"], { all: true });
  expect(bad.exitCode).not.toBe(0);
  expect(bad.all).toMatch(/invalid partition|no partition/i);
  expect((await queue("--states=all")).filter(({ workDir }) => workDir === dir)).toEqual([]);
});

test("from a laptop, `files` are matched on the cluster, and plan remembers them", async () => {
  const { dir: workdir } = project({ "in/there.txt": "far" });
  const ssh = `ssh: { host: login, workdir: ${workdir}, upload: [in/], download: [out/] }`;
  const file = `executors: { cpu: { provider: { type: slurm, poll_interval: 500ms, cores_per_node: 1, ${ssh} } } }
tasks: { copy: { files: "in/{name}.txt", run: cat "$file", stdout: out/$name } }`;
  const { blockyard, read } = project({ "run.yaml": file, "in/here.txt": "near" }, "laptop");
  const checked = await blockyard(["plan", "run.yaml", "--check", "--json"]);
  expect(checked.exitCode, checked.stderr).toBe(0);
  expect(JSON.parse(checked.stdout)).toMatchObject({ tasks: 1, executors: { cpu: { check: { ok: true } } } });
  expect(existsSync(join(workdir, "in/here.txt"))).toBe(false);

  const { exitCode, stderr } = await blockyard(["run", "run.yaml"]);
  expect(exitCode, stderr).toBe(0);
  expect([read("out/here"), read("out/there")]).toEqual(["near", "far"]);
  expect(JSON.parse((await blockyard(["plan", "run.yaml", "--json"])).stdout)).toMatchObject({ tasks: 2, done: 2 });
  await expectNoJobs();
});

test("init finds Slurm, and its file runs there as it stands", async () => {
  const { blockyard, read } = project();
  await blockyard(["init"]);
  expect(read("blockyard.yaml")).toMatch(/type: slurm\n +partition: /);
  const { exitCode, stderr } = await blockyard(["run", "blockyard.yaml"]);
  expect(exitCode, stderr).toBe(0);
  expect(read("results/total.txt")).toBe("385\n");
  await expectNoJobs();
});
