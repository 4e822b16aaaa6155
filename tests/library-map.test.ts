import { Readable } from "node:stream";
import { expect, test } from "vitest";
import { tempDir, writeFiles } from "./helpers.js";
import { collect, expectFile, failureWith, gate, startIn } from "./library-yards.js";

const square = (x: number): number => x * x;

test("gives every result in order, from arrays, streams and promises", async () => {
  const yard = await startIn(tempDir());
  const numbers = Array.from({ length: 20_000 }, (_, index) => index);
  expect(await collect(yard.map(square, numbers))).toEqual(numbers.map(square));
  expect(await collect(yard.map(square, Readable.from([1, 2, 3])))).toEqual([1, 4, 9]);
  expect(await collect(yard.map(square, [yard.submit(() => 5), 6]))).toEqual([25, 36]);
  expect(await collect(yard.map(square, []))).toEqual([]);
});

test("a straggler holds up neither the work behind it nor an unordered loop", async () => {
  const dir = tempDir({ open: "" });
  const yard = await startIn(dir);
  const names = ["shut", ...Array.from({ length: 5000 }, () => "open")];
  const ordered = collect(yard.map(gate, names));
  await expect.poll(() => yard.status().tasks.succeeded).toBe(5000);
  writeFiles(dir, { shut: "" });
  expect(await ordered).toEqual(names);

  const seen: string[] = [];
  for await (const name of yard.map(gate, ["later", "open"], { ordered: false })) {
    seen.push(name);
    writeFiles(dir, { later: "" });
  }
  expect(seen).toEqual(["open", "later"]);
});

test("reads an endless input only so far ahead of a loop that has paused, and closes it on leaving", async () => {
  const yard = await startIn(tempDir());
  const input = { read: 0, closed: false };
  function* endless(): Generator<number> {
    try {
      for (;;) yield input.read++;
    } finally {
      input.closed = true;
    }
  }
  const results = yard.map(square, endless());
  expect(input.read).toBe(0);
  await results.next();
  await expect.poll(() => yard.status().tasks.succeeded === input.read).toBe(true);
  expect(input.read).toBeLessThan(150_000);
  await results.return();
  await expect.poll(() => input.closed).toBe(true);
});

test("leaving the loop cancels the rest", async () => {
  const dir = tempDir({ open: "" });
  const yard = await startIn(dir);
  for await (const _ of yard.map(gate, ["open", "a", "b", "c", "d"])) break;
  await yard.close();
  expect(yard.status().tasks).toMatchObject({ succeeded: 1, cancelled: 4 });
});

test("a failure, the task's or the input's, comes after the results before it", async () => {
  const yard = await startIn(tempDir());
  const fussy = (x: number): number => {
    if (x === 3) throw new Error("not three");
    return x;
  };
  function* torn(): Generator<number> {
    yield* [1, 2];
    throw new Error("torn input");
  }
  for (const [items, message] of [[[1, 2, 3, 4], "not three"] as const, [torn(), "torn input"] as const]) {
    const seen: number[] = [];
    const loop = async (): Promise<void> => {
      for await (const value of yard.map(fussy, items)) seen.push(value);
    };
    await expect(loop()).rejects.toThrow(message);
    expect(seen).toEqual([1, 2]);
  }
  await expect(collect(yard.map(square, 5 as never))).rejects.toMatchObject(failureWith("INVALID_TASK", /iterate/));
});

test("a signal, or closing, ends a loop that is waiting for its input", async () => {
  const dir = tempDir();
  const yard = await startIn(dir);
  async function* stuck(name: string): AsyncGenerator<string> {
    yield name;
    await new Promise(() => {});
  }
  const controller = new AbortController();
  const aborted = collect(yard.map(gate, stuck("a"), { signal: controller.signal }));
  const closed = expect(collect(yard.map(gate, stuck("b")))).rejects.toMatchObject(failureWith("CANCELLED"));
  await expectFile(dir, "a.started");
  controller.abort();
  await expect(aborted).rejects.toMatchObject(failureWith("CANCELLED"));
  await yard.close({ cancel: true });
  await closed;
});

test("close waits for a loop that is still going", async () => {
  const yard = await startIn(tempDir());
  const all = collect(yard.map(square, new Uint8Array(50_000)));
  await yard.close();
  expect(await all).toHaveLength(50_000);
});

test("the strategy sees the whole of an array, not only what has been read", async () => {
  const yard = await startIn(tempDir());
  let demand = 0;
  yard.on("scaling", ({ reason }) => {
    demand = Math.max(demand, reason.tasks);
  });
  for await (const _ of yard.map(square, new Uint8Array(1_000_000))) break;
  expect(demand).toBe(1_000_000);
});

test.each([true, false])("a failure says which item it was, with ordered: %s", async (ordered) => {
  const dir = tempDir();
  const yard = await startIn(dir);
  const names = [ordered ? "." : "shut", "no/such/folder"];
  await expect(collect(yard.map(gate, names, { ordered }))).rejects.toMatchObject({
    ...failureWith("TASK_FAILED", /^At index 1 of the map: Task gate failed/),
    attempts: 1,
    cause: { code: "ENOENT" },
  });
});

test("a string is not taken for a list of items", async () => {
  const yard = await startIn(tempDir());
  await expect(collect(yard.map(gate, "*.xyz"))).rejects.toMatchObject(failureWith("INVALID_TASK", /a string/));
});

test("closing reports a map that was awaited instead of iterated", async () => {
  const yard = await startIn(tempDir());
  await yard.map(square, [1, 2]);
  await expect(yard.close()).rejects.toMatchObject(failureWith("INVALID_TASK", /never iterated/));
});
