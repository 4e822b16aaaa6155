import { readFileSync } from "node:fs";
import { parseCpuList } from "@blockyard/core/resources";
import { discoverAllocation } from "blockyard";
import { describe, expect, test } from "vitest";
import { gatedYard, rehearsal } from "./gates.js";
import { expectNoProcesses, runCli, runProgram, tempDir } from "./helpers.js";

const MASK = "sed -n 's/^Cpus_allowed_list:\\s*//p' /proc/self/status";
const [machine] = await discoverAllocation();
const cores = machine?.cores.map(({ cpus }) => cpus) ?? [];

function names(count: number): string[] {
  return Array.from({ length: count }, (_, i) => `t${i}`);
}

describe.skipIf(cores.length < 2)("pinning", () => {
  test.each([
    ["auto", undefined],
    ["block", [0, 1]],
    ["block-reverse", [1, 0]],
    ["alternating", [0, 1]],
    [
      [cores[1]?.join() ?? "", cores[0]?.join() ?? ""],
      [0, 1],
    ],
  ] as const)("with %j, a command and a function run side by side on their own cores", async (cpuAffinity, order) => {
    const { yard, hold, end, untilStarted } = await gatedYard({
      cpu: { provider: { type: "local", coresPerNode: 2 }, workers: { cpuAffinity: cpuAffinity as never } },
    });
    const command = hold("command", {}, MASK);
    await untilStarted("command");
    const status = await yard.submit(() => process.getBuiltinModule("fs").readFileSync("/proc/self/status", "utf8"));
    end("command");
    const masks = [await command, /Cpus_allowed_list:\s*(\S+)/.exec(status)?.[1] ?? ""].map(parseCpuList);
    const offered = [...yard.nodes()][0]?.cores.map(({ cpus }) => cpus) ?? [];
    if (order) expect(masks).toEqual(order.map((at) => offered[at]));
    else expect(masks).toEqual(expect.arrayContaining(offered));
    expect(masks[0]?.filter((cpu) => masks[1]?.includes(cpu))).toEqual([]);
  });

  test("with none, a task keeps the whole mask", async () => {
    const { yard } = await gatedYard({ cpu: { provider: { type: "local" }, workers: { cpuAffinity: "none" } } });
    const own = /Cpus_allowed_list:\s*(\S+)/.exec(readFileSync("/proc/self/status", "utf8"))?.[1];
    expect((await yard.exec(MASK)).stdout.trim()).toBe(own);
  });

  test("two local managers split the machine", async () => {
    const { yard } = await gatedYard({
      cpu: { provider: { type: "local", nodesPerBlock: 2 }, scaling: { minBlocks: 1 } },
    });
    await expect.poll(() => yard.nodes().length).toBe(2);
    const cpus = [...yard.nodes()].flatMap((node) => node.cores.flatMap((core) => core.cpus));
    expect(new Set(cpus).size).toBe(cpus.length);
  });

  test("a manager under a mask offers only what is inside it", async () => {
    const inside = cores.at(-1) ?? [];
    const workerInit = `taskset -cp ${inside.join()} $$`;
    const { yard } = await gatedYard({ cpu: { provider: { type: "local", workerInit } } });
    expect(parseCpuList((await yard.exec(MASK)).stdout)).toEqual(inside);
    expect([...yard.nodes()].map((node) => node.cores.map(({ cpus }) => cpus))).toEqual([[inside]]);
  });
});

describe("per-task resources", () => {
  const node = rehearsal({
    coresPerNode: 8,
    memPerNode: "8G",
    gpusPerNode: 2,
    workerInit: "export CUDA_VISIBLE_DEVICES=0,1",
  });

  test("a task is told what it was given", async () => {
    const { yard } = await gatedYard({ gpu: { provider: node, workers: { memPerWorker: "1G" } } });
    const told = 'echo "$BLOCKYARD_CORES $OMP_NUM_THREADS $BLOCKYARD_MEMORY_MB [$BLOCKYARD_GPUS]"';
    const ask = async (resources: object): Promise<string> => (await yard.exec(told, { resources })).stdout.trim();
    expect(await ask({})).toBe("1 1 1024 []");
    expect(await ask({ cores: 3, memory: "2.5G" })).toBe("3 3 2560 []");
    expect(await ask({ gpus: 2 })).toBe("8 8 1024 [0,1]");
  });

  test.each([
    ["cores", { cores: 3 }, 2],
    ["memory", { memory: "3G" }, 2],
    ["GPU shares", { cores: 1, gpus: 0.4 }, 4],
  ])("%s bound how many run at once", async (_, resources, atOnce) => {
    const { yard, hold, end, started } = await gatedYard({ gpu: { provider: node } });
    const all = names(atOnce + 1);
    const outputs = all.map((name) => hold(name, { resources }));
    await expect.poll(() => started().length).toBe(atOnce);
    expect(yard.status().tasks).toMatchObject({ running: atOnce, waiting: 1 });
    end(...all);
    await Promise.all(outputs);
  });

  test("a task ended for memory harms no other, and its retries ask for twice as much", async () => {
    const { yard, hold, end, untilStarted } = await gatedYard({
      gpu: { provider: node, workers: { enforceMemory: true } },
    });
    const neighbour = hold("neighbour", {}, "echo $BLOCKYARD_ATTEMPT");
    await untilStarted("neighbour");
    const hungry = async (): Promise<unknown[]> => {
      const filled = Buffer.alloc(300 * 2 ** 20, 1);
      const { BLOCKYARD_MEMORY_MB, BLOCKYARD_ATTEMPT } = process.env;
      // Over its share, it waits to be ended.
      if (Number(BLOCKYARD_MEMORY_MB) < 300) await new Promise((resolve) => setTimeout(resolve, 600_000));
      return [filled[0], BLOCKYARD_MEMORY_MB, BLOCKYARD_ATTEMPT];
    };
    const resources = { memory: "128M" };
    await expect(yard.submit(hungry, [], { resources })).rejects.toMatchObject({ code: "OUT_OF_MEMORY" });
    expect(await yard.submit(hungry, [], { resources, retries: 2 })).toEqual([1, "512", "3"]);
    end("neighbour");
    expect(await neighbour).toBe("1");
  });

  test("tasks that alternate between two shapes start a handful of workers", async () => {
    const { yard } = await gatedYard({ cpu: { provider: rehearsal({ coresPerNode: 4 }) } });
    const tasks = names(1000).map((_, i) =>
      yard.submit(() => [process.pid, process.env.BLOCKYARD_CORES], [], { resources: { cores: 1 + (i % 2) } }),
    );
    const results = await Promise.all(tasks);
    expect(results.every(([, count], i) => count === String(1 + (i % 2)))).toBe(true);
    expect(new Set(results.map(([pid]) => pid)).size).toBeLessThanOrEqual(8);
  });
});

describe("GPUs", () => {
  // As Slurm leaves them when it does not know the vendor.
  const workerInit = "export CUDA_VISIBLE_DEVICES=4,5,6,7 ROCR_VISIBLE_DEVICES=4,5,6,7 GPU_DEVICE_ORDINAL=4,5,6,7";
  const provider = rehearsal({ coresPerNode: 8, workerInit });
  const SEEN = "env | grep -E '^(CUDA_VISIBLE|ROCR_VISIBLE|GPU_DEVICE)_' | cut -d= -f2";

  test.each([
    [{ gpusPerWorker: 0.5 }, ["4", "4", "5", "5", "6", "6", "7", "7"]],
    [{ gpusPerWorker: 2 }, ["4,5", "6,7"]],
    [{ availableAccelerators: 2 }, ["4", "5"]],
    [{ availableAccelerators: ["0,2", "1,3"] }, ["4,6", "5,7"]],
    [{ availableAccelerators: [1, 3] }, ["5", "7"]],
  ])("with %j, workers see %j in a single variable", async (workers, expected) => {
    const { yard, hold, end, untilStarted } = await gatedYard({ gpu: { provider, workers } });
    const all = names(expected.length);
    const outputs = all.map((name) => hold(name, {}, SEEN));
    await untilStarted(...all);
    expect(yard.status().executors.gpu?.workersPerNode).toBe(expected.length);
    end(...all);
    expect((await Promise.all(outputs)).sort()).toEqual(expected);
  });

  test("a warm worker is not reused with other devices, and a task without GPUs sees none", async () => {
    const { yard } = await gatedYard({ gpu: { provider } });
    const seen: unknown[] = [];
    for (const gpus of [1, 0, 2, 0]) {
      const visible = (): unknown => process.env.CUDA_VISIBLE_DEVICES ?? process.env.ROCR_VISIBLE_DEVICES;
      seen.push(await yard.submit(visible, [], { resources: { cores: 1, gpus } }));
    }
    expect(seen).toEqual(["4", "", "4,5", ""]);
  });

  test("beside an executor that mentions no GPUs, the one that does gets them all", async () => {
    const local = { provider: { type: "local", workerInit }, scaling: { minBlocks: 1 } } as const;
    const { yard } = await gatedYard({ cpu: local, gpu: { ...local, workers: { gpusPerWorker: 1 } } });
    await expect.poll(() => yard.nodes().length).toBe(2);
    const counts = [...yard.nodes()].map(({ executor, gpus }) => [executor, gpus.length]);
    expect(Object.fromEntries(counts)).toEqual({ cpu: 0, gpu: 4 });
  });

  test("workers that need a GPU where there is none fail with the reason", async () => {
    const provider = { type: "local", workerInit: "export CUDA_VISIBLE_DEVICES= ZE_AFFINITY_MASK=" } as const;
    const { yard } = await gatedYard({ gpu: { provider, workers: { gpusPerWorker: 1 } } });
    await expect(yard.exec("true")).rejects.toThrow(/workers need GPUs, but the node has 0 GPUs/);
    expect(yard.status().blocks).toHaveLength(1);
  });
});

describe("plan", () => {
  function runFile(provider: string, workers: string): string {
    const executors = `executors:\n  cpu:\n    provider: { type: slurm, ${provider} }\n    workers: { ${workers} }\n`;
    return tempDir({ "run.yaml": `${executors}tasks:\n  one: { run: "true" }\n` });
  }

  test.each(["24GB", "24GiB", "24g", "24"])(
    "%s asks for 24 GiB, and the workers' shares fit inside it",
    async (memory) => {
      const dir = runFile(`cores_per_node: 8, mem_per_node: ${memory}`, "mem_per_worker: 5G");
      const { cpu } = JSON.parse((await runCli(["plan", "run.yaml", "--json"], dir)).stdout).executors;
      expect(cpu).toMatchObject({ workers_per_node: 4, limited_by: ["memory"] });
      expect(cpu.script).toMatch(/--mem=(24G|24576M)$/m);
    },
  );

  test("only the listed accelerators count", async () => {
    const dir = runFile("cores_per_node: 8, gpus_per_node: 4", "cores_per_worker: 1, available_accelerators: [2, 3]");
    const { cpu } = JSON.parse((await runCli(["plan", "run.yaml", "--json"], dir)).stdout).executors;
    expect(cpu).toMatchObject({ workers_per_node: 2, limited_by: ["gpus"] });
  });

  test.each([
    ["mem_per_node: 24000", "", /mem_per_node: .*Add a unit/],
    ["cores_per_node: 4", "cores_per_worker: 8", /4 cores \/ 8 cores = 0/],
    ["cores_per_node: 4", "cpu_affinity: [0-1, 1-2]", /cpu_affinity: names CPU 1 twice.*`cores_per_worker`/],
  ])("%s with %j is refused", async (provider, workers, message) => {
    const { exitCode, stderr } = await runCli(["plan", "run.yaml"], runFile(provider, workers));
    expect([exitCode, stderr]).toEqual([2, expect.stringMatching(message)]);
  });
});

test("NodeList and discoverAllocation start nothing and leave nothing behind", async () => {
  const dir = tempDir();
  const program = `import { discoverAllocation } from "blockyard";
    const nodes = await discoverAllocation();
    console.log(nodes.findSlots({ processes: 3, threadsPerProcess: 2 }).map((slot) => slot.node).join());`;
  const env = { SLURM_JOB_NODELIST: "node[08-09]", SLURM_JOB_CPUS_PER_NODE: "4(x2)" };
  expect(await runProgram(program, dir, { env })).toMatchObject({
    exitCode: 0,
    stdout: "node08,node08,node09",
    stderr: "",
  });
  await expectNoProcesses(dir);
});
