import { readFileSync } from "node:fs";
import { join } from "node:path";
import type { Slot } from "blockyard";
import { describe, expect, test } from "vitest";
import { gatedYard, rehearsal } from "./gates.js";
import { expectNoProcesses, root, runProgram, tempDir } from "./helpers.js";

const cores = (count: number) => ({ provider: rehearsal({ coresPerNode: count }) });
const withCode = (code: string, message = /./) =>
  expect.objectContaining({ code, message: expect.stringMatching(message) });

describe("order", () => {
  test("higher priority runs first, and the oldest among equals", async () => {
    const { hold, end, started, untilStarted } = await gatedYard({ cpu: cores(1) });
    const tasks = [hold("first")];
    await untilStarted("first");
    const priorities = { low: -1, old: 0, high: 5, young: 0, higher: 9 };
    for (const [name, priority] of Object.entries(priorities)) tasks.push(hold(name, { priority }));
    end(...Object.keys(priorities), "first");
    await Promise.all(tasks);
    expect(started()).toEqual(["first", "higher", "high", "old", "young", "low"]);
  });

  test("a task that needs the whole node is not starved by a stream of small ones", async () => {
    const { yard } = await gatedYard({ cpu: cores(8) });
    let small = 0;
    let feeding = true;
    // Twice as many feeders as cores, so a small task is always waiting, and their ends never line up.
    const feeders = Array.from({ length: 16 }, async (_, i) => {
      for (; feeding; small++) await yard.exec(["sleep", `0.${10 + i}`]);
    });
    await expect.poll(() => small).toBeGreaterThan(16);
    const before = small;
    await yard.exec("true", { resources: { cores: 8 } });
    feeding = false;
    // Those that were running or waiting when it came may go first, and a few more while their class keeps its slots.
    expect(small - before).toBeLessThanOrEqual(32);
    await Promise.all(feeders);
  });

  test("only a task that will end in time runs in the room kept for a large one", async () => {
    const { yard, hold, end, started, untilStarted } = await gatedYard({ cpu: cores(2) });
    const tasks = [hold("long", { resources: { walltime: "1h" } })];
    await untilStarted("long");
    tasks.push(hold("large", { resources: { cores: 2 }, priority: 1 }));
    tasks.push(hold("unbounded"), hold("longer", { resources: { walltime: "2h" } }));
    tasks.push(hold("short", { resources: { walltime: "5m" } }));
    end("large", "unbounded", "longer", "short");
    await tasks.at(-1);
    expect(yard.status().tasks).toMatchObject({ running: 1, waiting: 3 });
    end("long");
    await Promise.all(tasks);
    expect(started().slice(0, 3)).toEqual(["long", "short", "large"]);
  });

  test("a task that waits for a GPU does not hold back those that need none", async () => {
    const provider = rehearsal({ coresPerNode: 4, gpusPerNode: 1 });
    const { yard, hold, untilStarted } = await gatedYard({ gpu: { provider } });
    const resources = { cores: 1, gpus: 1 };
    hold("holder", { resources });
    await untilStarted("holder");
    hold("waiter", { resources, priority: 9 });
    expect((await yard.exec("echo ran")).stdout).toBe("ran\n");
  });
});

describe("several executors", () => {
  test("what can never fit is refused at once, with the numbers and no block", async () => {
    const { yard } = await gatedYard({ cpu: cores(8) });
    await expect(yard.exec("true", { resources: { cores: 9 } })).rejects.toEqual(
      withCode("NEVER_FITS", /8 cores \/ 9 cores = 0/),
    );
    expect(yard.status().blocks).toEqual([]);
  });

  test("a task goes to the executor that it names, or else the smallest that it fits", async () => {
    const gpu = { provider: rehearsal({ coresPerNode: 2, gpusPerNode: 1 }) };
    const { yard } = await gatedYard({ gpu, large: cores(16), small: cores(8) });
    const ranOn: unknown[] = [];
    yard.on("task", ({ executor }) => ranOn.push(executor));
    for (const options of [{ resources: { gpus: 1 } }, {}, { resources: { cores: 9 } }, { executor: "gpu" }]) {
      await yard.exec("true", options);
    }
    await expect.poll(() => ranOn).toEqual(["gpu", "small", "large", "gpu"]);
    expect(yard.status().blocks.map(({ executor }) => executor)).toEqual(["gpu", "small", "large"]);
  });

  test("idle room in a larger executor is used, but GPU nodes are spared", async () => {
    const scaling = { minBlocks: 1 };
    const gpu = { provider: rehearsal({ coresPerNode: 2, gpusPerNode: 1 }), scaling };
    const { yard, hold, started } = await gatedYard({
      gpu,
      small: { ...cores(1), scaling },
      large: { ...cores(2), scaling },
    });
    await expect.poll(() => yard.nodes().length).toBe(3);
    for (const name of ["a", "b", "c", "d"]) hold(name);
    await expect.poll(() => started().length).toBe(3);
    const busy = [...yard.nodes()].map((node) => [node.executor, node.cores.filter(({ free }) => free === 0).length]);
    expect(Object.fromEntries(busy)).toEqual({ gpu: 0, small: 1, large: 2 });
  });
});

describe("scheduling it yourself", () => {
  const candidates = [
    { id: "small", resources: { cores: 1 } },
    { id: "urgent", resources: { cores: 3 }, priority: 2 },
    { id: "huge", resources: { cores: 5 } },
    { id: "late", resources: { cores: 1 } },
  ];

  test("with no blocks, wouldFit says that one is needed and asks for none", async () => {
    const { yard } = await gatedYard({ cpu: cores(4) });
    expect(yard.wouldFit(candidates.slice(0, 3))).toEqual({
      fits: [],
      waits: [
        { id: "small", reason: "needs-block" },
        { id: "urgent", reason: "needs-block" },
        { id: "huge", reason: "never" },
      ],
    });
    await yard.close();
    expect(yard.status().blocks).toEqual([]);
  });

  test("wouldFit counts warm slots as free, changes nothing, and agrees with what then runs", async () => {
    const { yard, hold, started, untilStarted } = await gatedYard({ cpu: cores(4) });
    await yard.exec("true", { resources: { cores: 2 } });
    const before = yard.nodes().toJSON();
    const answer = yard.wouldFit(candidates);
    expect(answer).toEqual({
      fits: ["small", "urgent"],
      waits: [
        { id: "huge", reason: "never" },
        { id: "late", reason: "busy" },
      ],
    });
    expect([yard.wouldFit(candidates), yard.nodes().toJSON()]).toEqual([answer, before]);

    for (const { id, ...options } of candidates) hold(id, options);
    await untilStarted(...answer.fits);
    expect(started().sort()).toEqual(answer.fits);
    expect(yard.status().tasks.waiting).toBe(1);
  });

  test("a reservation asks for a block, keeps others out, and runs tasks on its own slots", async () => {
    const { yard } = await gatedYard({ gpu: { provider: rehearsal({ coresPerNode: 4, gpusPerNode: 2 }) } });
    const [first, held] = [await yard.reserve({ gpus: 1 }), await yard.reserve({ gpus: 1 })];
    const outsider = yard.exec("echo $BLOCKYARD_GPUS", { resources: { gpus: 1 } });
    const told = "echo $BLOCKYARD_CORES $BLOCKYARD_GPUS";
    const inside = await Promise.all([1, 2].map(() => yard.exec(told, { reservation: held })));
    expect(inside.map(({ stdout }) => stdout)).toEqual(Array(2).fill(`2 ${held.slots[0]?.gpus[0]?.id}\n`));
    expect(yard.status().tasks).toMatchObject({ succeeded: 2, waiting: 1 });

    held.release();
    held.release();
    expect((await outsider).stdout.trim()).toBe(held.slots[0]?.gpus[0]?.id);
    await expect(yard.exec("true", { reservation: held })).rejects.toEqual(withCode("STALE_SLOTS"));
    first.release();
    expect(yard.nodes().countFitting({ gpus: 1 })).toBe(2);
  });

  test("a task that asks for more than its reservation holds is refused, not run on less", async () => {
    const { yard } = await gatedYard({ gpu: { provider: rehearsal({ coresPerNode: 4, gpusPerNode: 1 }) } });
    const reservation = await yard.reserve({ cores: 2 });
    for (const resources of [{ cores: 3 }, { gpus: 1 }, { memory: "100M" }, { processes: 2 }]) {
      await expect(yard.exec("true", { reservation, resources })).rejects.toEqual(
        withCode("INVALID_TASK", /reservation holds/),
      );
    }
    const { stdout } = await yard.exec("echo $BLOCKYARD_CORES", {
      reservation,
      resources: { cores: 2, walltime: "1h" },
    });
    expect(stdout).toBe("2\n");
  });

  test("a task on a reservation of several processes may choose a manual launch", async () => {
    const { yard } = await gatedYard({ cpu: cores(2) });
    const reservation = await yard.reserve({ processes: 2 });
    const resources = { processes: 2, launch: "manual" } as const;
    const { stdout } = await yard.exec('echo once; grep -c . "$BLOCKYARD_HOSTFILE"', { reservation, resources });
    expect(stdout).toBe("once\n2\n");
  });

  test("a held reservation keeps its block while an idle one beside it goes", async () => {
    const { yard } = await gatedYard({ cpu: { ...cores(1), scaling: { maxBlocks: 2, idleTimeout: "100ms" } } });
    const [kept, other] = await Promise.all([yard.reserve({}), yard.reserve({})]);
    other.release();
    await expect
      .poll(() =>
        yard
          .status()
          .blocks.map(({ state }) => state)
          .sort(),
      )
      .toEqual(["ended", "running"]);
    expect((await yard.exec("echo $BLOCKYARD_NODE", { reservation: kept })).stdout.trim()).toBe(kept.slots[0]?.node);
    kept.release();
    await expect.poll(() => yard.status().blocks.map(({ state }) => state)).toEqual(["ended", "ended"]);
  });

  test("a pending reservation ends with its signal or with the yard, and takes nothing", async () => {
    const { yard } = await gatedYard({ cpu: cores(2) });
    const held = await yard.reserve({ cores: 2 });
    const controller = new AbortController();
    const pending = yard.reserve({ cores: 1 }, { signal: controller.signal });
    controller.abort();
    await expect(pending).rejects.toEqual(withCode("CANCELLED"));
    await expect(yard.reserve({}, { signal: controller.signal })).rejects.toEqual(withCode("CANCELLED"));
    await expect(yard.reserve({ cores: 3 })).rejects.toEqual(withCode("NEVER_FITS"));
    held.release();
    await yard.reserve({ cores: 2 });
    const abandoned = expect(yard.reserve({})).rejects.toMatchObject({ name: "BlockyardError" });
    await yard.close();
    await abandoned;
    await expect(yard.reserve({})).rejects.toMatchObject({ name: "BlockyardError" });
  });

  test("closing releases forgotten reservations once their own tasks have run", async () => {
    const { yard } = await gatedYard({ cpu: cores(2) });
    const [, reservation] = [await yard.reserve({ cores: 1 }), await yard.reserve({ cores: 1 })];
    const behind = yard.submit(() => 1);
    const chained = yard.submit((x) => x + 1, [behind], { reservation });
    const whole = yard.submit(() => 3, [], { resources: { cores: 2 } });
    await yard.close();
    expect(await Promise.all([behind, chained, whole])).toEqual([1, 2, 3]);
  });

  test("slots picked from a snapshot are held exactly, and refused once they are stale", async () => {
    const { yard } = await gatedYard({ gpu: { provider: rehearsal({ coresPerNode: 4, gpusPerNode: 2 }) } });
    await yard.exec("true");
    const slots = yard.nodes().findSlots({ cores: 2, gpus: 0.5 }) as Slot[];
    expect(yard.nodes().countFitting()).toBe(4);
    const held = await yard.reserve(slots);
    expect([held.slots, yard.nodes().countFitting()]).toEqual([slots, 2]);

    const node = slots[0]?.node ?? "";
    for (const stale of [slots, [{ node, cores: [4] }], [{ node: "gone", cores: [0] }]]) {
      await expect(yard.reserve(stale)).rejects.toEqual(withCode("STALE_SLOTS"));
    }
    const byHand = await yard.reserve([{ node, cores: [3], gpus: [{ id: "1" }] }]);
    expect((await yard.exec("echo $BLOCKYARD_GPUS", { reservation: byHand })).stdout).toBe("1\n");
  });

  test("a reservation whose node is lost fails its tasks rather than hang", async () => {
    const { yard } = await gatedYard({ cpu: cores(1) });
    const held = await yard.reserve({});
    const managerPid = await yard.submit(() => process.ppid, [], { reservation: held });
    process.kill(managerPid, "SIGTERM");
    await expect.poll(() => yard.status().blocks[0]?.state).toBe("ended");
    await expect(yard.exec("true", { reservation: held })).rejects.toEqual(withCode("STALE_SLOTS"));
    held.release();
    expect((await yard.exec("echo ran")).stdout).toBe("ran\n");
  });

  test("mistakes are named", async () => {
    const [{ yard }, other] = await Promise.all([gatedYard({ cpu: cores(1) }), gatedYard({ cpu: cores(1) })]);
    expect(() => yard.wouldFit([{ id: "a", resource: {} } as never])).toThrow(/Did you mean resources/);
    expect(() => yard.wouldFit([{ id: "a", executor: "gpu" }])).toThrow(/no executor "gpu"/);
    await expect(yard.reserve(undefined as never)).rejects.toThrow(/Did findSlots find none/);
    await expect(yard.exec("true", { reservation: {} as never })).rejects.toEqual(withCode("INVALID_TASK"));
    await expect(yard.exec("true", { reservation: await other.yard.reserve({}) })).rejects.toEqual(
      withCode("INVALID_TASK", /from the same yard/),
    );
  });
});

test("the adaptive example starts from no blocks, grows, and reaches the exact integral", async () => {
  const dir = tempDir();
  const { exitCode, stdout, stderr } = await runProgram(
    readFileSync(join(root, "examples/adaptive/adaptive.mjs"), "utf8"),
    dir,
  );
  expect(exitCode, stderr).toBe(0);
  expect(Number(/^integral +(\S+)/m.exec(stdout)?.[1])).toBeCloseTo(Math.atan(7000) + Math.atan(3000), 8);
  expect(stdout).toMatch(/ on 2 blocks$/m);
  await expectNoProcesses(dir);
});
