import { readdirSync } from "node:fs";
import { describe, expect, test } from "vitest";
import { gated, resultOf, slurmProgram, slurmRunFile } from "../slurm/programs.js";
import { example, expectNoJobs, project, queue } from "./helpers.js";

const MASK = "awk '/Cpus_allowed_list/ { print $2 }' /proc/self/status";

test("a run grows to several two-node blocks, reports distinct hosts, shrinks and leaves nothing queued", async () => {
  const executor = { provider: { nodesPerBlock: 2, coresPerNode: 2 }, scaling: { maxBlocks: 5, idleTimeout: "1s" } };
  const body = `
    const last = yard.exec(${JSON.stringify(gated("end"))});
    const tasks = Array.from({ length: 7 }, () => yard.exec(${JSON.stringify(`${gated("go")}; hostname`)}));
    await until(() => begun("go") + begun("end") === 8);
    const grown = blocks();
    open("go");
    const hosts = (await Promise.all(tasks)).map(({ stdout }) => stdout.trim());
    await until(() => blocks("ended").length === 1);
    const shrunk = execSync("squeue -h -o %T").toString();
    open("end");
    await last;
    return { grown, hosts, shrunk, submitted: blocks().length };`;
  const { grown, hosts, shrunk, submitted } = await resultOf(project().program(slurmProgram(executor, body)));
  expect(grown).toMatchObject(Array(2).fill({ state: "running", nodes: 2, cores: 4 }));
  for (const block of grown) expect(new Set(block.hosts).size).toBe(2);
  expect(new Set(hosts)).toEqual(new Set(grown.flatMap((block: { hosts: string[] }) => block.hosts)));
  expect({ shrunk, submitted }).toEqual({ shrunk: "RUNNING\n", submitted: 2 });
  expect(await queue()).toEqual([]);
});

describe("running and queued blocks are all gone", () => {
  // The partition has room for two of the three.
  const executor = { provider: { partition: "pinned", cores_per_node: 2 }, scaling: { init_blocks: 3, max_blocks: 3 } };
  const states = async (): Promise<string[]> => (await queue()).map(({ state }) => state).sort();

  test.each([
    ["success", "true", 0],
    ["failure", "false", 1],
    ["Ctrl-C", undefined, 130],
  ])("after %s", async (_, last, exitCode) => {
    const tasks = { work: { run: `${gated("go")}; ${last ?? "true"}`, matrix: { i: { from: 1, to: 6 } } } };
    const here = project({ "run.json": slurmRunFile(executor, tasks) });
    const running = here.blockyard(["run", "run.json"]);
    await expect.poll(() => readdirSync(here.dir).filter((name) => name.startsWith("begun"))).toHaveLength(4);
    await expect.poll(states).toEqual(["PENDING", "RUNNING", "RUNNING"]);
    if (last) here.write({ go: "" });
    else running.kill("SIGINT");
    const result = await running;
    expect(result.exitCode, result.stderr).toBe(exitCode);
    expect(await queue()).toEqual([]);
  });
});

describe("on nodes that really pin", () => {
  const masks = (tasks: number): string => `
    const tasks = Array.from({ length: ${tasks} }, () => yard.exec(${JSON.stringify(`${gated("go")}; ${MASK}`)}));
    await until(() => begun("go") === ${tasks});
    open("go");
    return (await Promise.all(tasks)).map(({ stdout }) => stdout.trim());`;
  const provider = { partition: "pinned", oversubscribe: false, schedulerOptions: ["-w p1"] };

  test("workers hold disjoint cores", async () => {
    const seen = await resultOf(
      project().program(slurmProgram({ provider: { ...provider, coresPerNode: 2 } }, masks(2))),
    );
    expect(seen).toEqual([expect.stringMatching(/^\d+$/), expect.stringMatching(/^\d+$/)]);
    expect(new Set(seen).size).toBe(2);
  });

  test("a worker stays inside Slurm's mask, off the core of another job", async () => {
    const here = project();
    await here.run(["sbatch", "-p", "pinned", "-w", "p1", "-o", "other", "--wrap", `${MASK}; sleep 600`]);
    await expect.poll(() => here.read("other")).toMatch(/^\d+\n/);
    const seen = await resultOf(here.program(slurmProgram({ provider: { ...provider, coresPerNode: 1 } }, masks(1))));
    expect(seen).toEqual([expect.stringMatching(/^\d+$/)]);
    expect(seen).not.toContain(here.read("other").trim());
  });
});

test.each([
  [4, 1],
  [7, 2],
])("with no hints, %d tasks on nodes of 4 cores or more take %d of 10 blocks", async (count, expected) => {
  const body = `
    const tasks = Array.from({ length: ${count} }, () => yard.exec(${JSON.stringify(gated("go"))}));
    await until(() => begun("go") === ${count});
    open("go");
    await Promise.all(tasks);
    return blocks().length;`;
  expect(await resultOf(project().program(slurmProgram({ scaling: { maxBlocks: 10 } }, body)))).toBe(expected);
});

test("with two of four GPUs granted, tasks see only those two", async () => {
  const here = project();
  await here.run([
    "sbatch",
    "-p",
    "gpu",
    "--gres=gpu:2",
    "-o",
    "other",
    "--wrap",
    "echo $CUDA_VISIBLE_DEVICES; sleep 600",
  ]);
  await expect.poll(() => here.read("other")).toBe("0,1\n");
  const body = `
    const show = (gpus) => yard.exec(${JSON.stringify(`${gated("go")}; echo "[$CUDA_VISIBLE_DEVICES]"`)}, { resources: { cores: 1, gpus } });
    const tasks = [show(1), show(1), show(0)];
    await until(() => begun("go") === 3);
    open("go");
    return (await Promise.all(tasks)).map(({ stdout }) => stdout.trim()).sort();`;
  const provider = { partition: "gpu", coresPerNode: 3, gpusPerNode: 2 };
  expect(await resultOf(here.program(slurmProgram({ provider }, body)))).toEqual(["[2]", "[3]", "[]"]);
});

test("a run can be started from inside another job's step", async () => {
  const executor = { provider: { partition: "pinned", cores_per_node: 1, mem_per_node: "1G" } };
  const tasks = { where: { run: 'echo "$SLURM_JOB_PARTITION [$CUDA_VISIBLE_DEVICES]"', stdout: "where" } };
  const here = project({ "run.json": slurmRunFile(executor, tasks) });
  const result = await here.run(["srun", "-p", "gpu", "--gres=gpu:1", "-n1", "-c3", "blockyard", "run", "run.json"]);
  expect(result.exitCode, result.stderr).toBe(0);
  expect(here.read("where")).toBe("pinned []\n");
  await expectNoJobs();
});

test.each([
  [{ cores_per_node: 2 }, 0, /to start at/],
  [{ nodes_per_block: 9 }, 1, /Requested node configuration is not available/],
  [{ partition: "gpu", walltime: "10h" }, 1, /allows 30m/],
  [{ partition: "nope" }, 1, /invalid partition specified: nope/],
])("plan --check tries %j without queueing it", async (provider, exitCode, words) => {
  const here = project({ "run.json": slurmRunFile({ provider }, { work: { run: "true" } }) });
  const result = await here.blockyard(["plan", "run.json", "--check"]);
  expect(result.stdout + result.stderr).toMatch(words);
  expect(result.exitCode).toBe(exitCode);
  expect((await queue("--states=all")).filter(({ workDir }) => workDir === here.dir)).toEqual([]);
});

test("at Slurm's own time limit a block drains, a successor takes over, and no task runs twice", async () => {
  const executor = { provider: { coresPerNode: 2, walltime: "1m" }, scaling: { maxBlocks: 2 } };
  const body = `
    const ends = [];
    yard.on("task", (task) => ends.push(task));
    const feed = async () => {
      while (blocks("ended").length === 0 || !ends.some(({ block }) => block !== blocks()[0].id)) await yard.exec("sleep 1");
    };
    const feeding = Promise.all([feed(), feed()]);
    await until(() => blocks("running").length > 0);
    const limit = execSync("squeue -h -o %l").toString();
    await feeding;
    return { limit, ends, blocks: blocks() };`;
  const { limit, ends, blocks } = await resultOf(project().program(slurmProgram(executor, body)));
  expect(limit).toBe("1:00\n");
  expect(ends).toMatchObject(ends.map(() => ({ state: "succeeded", attempts: 1 })));
  expect(blocks).toMatchObject([{ state: "ended", reason: expect.stringMatching(/expiring|wall time/) }, {}]);
  expect(blocks[0].endedAtMs - blocks[0].startedAtMs).toBeGreaterThan(40_000);
  expect(await queue()).toEqual([]);
});

describe("the examples run as they are", () => {
  test("part of a node", async () => {
    const here = project(example("slurm-part-of-node"));
    const result = await here.blockyard(["run", "primes.yaml"]);
    expect(result.exitCode, result.stderr).toBe(0);
    // There are 2,762 primes below 25,000, and 168 below 1,000.
    expect(here.read("total.txt")).toBe("2594\n");
  });

  test("multi-node blocks", async () => {
    const here = project(example("slurm-multi-node"));
    const result = await here.blockyard(["run", "sweep.yaml", "--json"]);
    expect(result.exitCode, result.stderr).toBe(0);
    expect(JSON.parse(result.stdout)).toMatchObject({ tasks: { succeeded: 16 } });
    expect(result.stderr).toContain("whole nodes will be charged");
    expect((await queue("--states=all")).find(({ workDir }) => workDir === here.dir)).toMatchObject({ nodes: 2 });
  });
});
