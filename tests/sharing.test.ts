import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { tempDir } from "./helpers.js";
import { collect, expectFile, failureWith, gate, startIn } from "./library-yards.js";
import { interpose } from "./wire-relay.js";

const MB = 2 ** 20;

test("a shared value crosses the link once, even a cut one, and again only after it was released", async () => {
  const dir = tempDir();
  const yard = await startIn(dir, { runDir: join(dir, "run") });
  const relay = await interpose(join(dir, "run"));
  const crossings = (): number => Math.floor(relay.bytesToManagers / (2 * MB));
  const data = yard.share(new Uint8Array(2 * MB));
  const spoil = (bytes: Uint8Array): number => bytes.length + Atomics.add(bytes, 0, 1) + 1;
  for (let round = 0; round < 2; round++) {
    const sums = await Promise.all(Array.from({ length: 10 }, () => yard.submit(spoil, [data])));
    expect(new Set(sums)).toEqual(new Set([2 * MB + 1]));
    if (round === 0) relay.cut();
  }
  expect(crossings()).toBe(1);
  data.release();
  expect(await yard.submit(spoil, [data])).toBe(2 * MB + 1);
  expect(crossings()).toBe(2);
});

test("a shared value may be anything, stand anywhere, and is part of a keyed task", async () => {
  const dir = tempDir();
  const attempts: number[] = [];
  for (const text of ["one", "one", "two"]) {
    const yard = await startIn(dir, { runDir: join(dir, "run") });
    const [word, table] = [yard.share(text), yard.share(new Map([[1, [2]]]))];
    const echo = (...args: unknown[]): unknown => args;
    const nested = { word, inSet: new Set([word]), list: [table] };
    const expected = { word: text, inSet: new Set([text]), list: [new Map([[1, [2]]])] };
    expect(await yard.submit(echo, [word, nested, Promise.resolve(1)])).toEqual([text, expected, 1]);
    const repeat = ({ word, times }: { word: string; times: number }): string => word.repeat(times);
    expect(await collect(yard.map(repeat, [{ word, times: 2 }]))).toEqual([text + text]);
    expect(() => yard.share([word])).toThrow(/shared already/);
    expect(() => yard.share(Promise.resolve(1))).toThrow(/Await it first/);
    await expect(async () => yard.share(echo)).rejects.toMatchObject(failureWith("INVALID_TASK", /cannot be shared/));
    yard.on("task", (task) => attempts.push(task.attempts));
    expect(await yard.submit(echo, [word], { key: "k" })).toEqual([text]);
    await yard.close();
  }
  expect(attempts).toEqual([1, 0, 1]);
});

test("map reads ahead by bytes, and still fills every slot", async () => {
  const dir = tempDir();
  const yard = await startIn(dir);
  const bytes = new Uint8Array(20 * MB);
  let read = 0;
  function* items(): Generator<{ name: string; bytes: Uint8Array }> {
    while (read < 100) yield { name: `gate${read++}`, bytes };
  }
  writeFileSync(join(dir, "gate.mjs"), `export const wait = ({ name }) => (${gate})(name);`);
  const { wait } = await yard.load<{ wait(item: unknown): string }>(join(dir, "gate.mjs"));
  const results = yard.map(wait, items());
  const first = results.next();
  await Promise.all([expectFile(dir, "gate0.started"), expectFile(dir, "gate1.started")]);
  writeFileSync(join(dir, "gate0"), "");
  expect((await first).value).toBe("gate0");
  await expectFile(dir, "gate2.started");
  // One has ended, two run, and 64 MiB wait.
  expect(read).toBeLessThanOrEqual(1 + 2 + 4);
  await results.return();
});

test("calls that each ask for a different large amount of memory share a few workers", async () => {
  const provider = { type: "local", coresPerNode: 1, memPerNode: "64G", oversubscribe: true } as const;
  const yard = await startIn(tempDir(), { executors: { local: { provider } } });
  const pids = new Set<number>();
  for (let index = 0; index < 50; index++) {
    pids.add(await yard.submit(() => process.pid, [], { resources: { memory: `${5000 + 200 * index}M` } }));
  }
  expect(pids.size).toBeLessThanOrEqual(2);
});
