import { randomBytes } from "node:crypto";
import {
  appendFileSync,
  cpSync,
  existsSync,
  readdirSync,
  readFileSync,
  rmSync,
  statSync,
  symlinkSync,
  writeFileSync,
} from "node:fs";
import { join } from "node:path";
import { deserialize } from "node:v8";
import { BlockyardError } from "@blockyard/core";
import { decodePayload, encodeValue } from "@blockyard/core/protocol";
import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { tempDir } from "../../../tests/helpers.js";
import { scanLines } from "../src/files.js";
import { readHistory } from "../src/history.js";
import { openJournal } from "../src/journal.js";
import { isLocked } from "../src/lock.js";
import { parseRecord } from "../src/records.js";
import { readSnapshot } from "../src/snapshot.js";
import { begun, block, failure, settle } from "./helpers.js";

const pathIn = (dir: string): string => join(dir, "journal.jsonl");

describe("outcomes", () => {
  test("a task's order is its offset, unless a line states one, and later tasks come after that", async () => {
    const dir = tempDir();
    const first = await begun(dir);
    settle(first, "early");
    await first.close();
    const path = join(dir, "journal.jsonl");
    const text = readFileSync(path, "utf8");
    const line = text.split("\n").find((one) => one.includes('"key":"early"')) as string;
    appendFileSync(path, `${JSON.stringify({ ...JSON.parse(line), key: "moved", order: 1e9 })}\n`);

    const second = await begun(dir);
    settle(second, "late");
    const orders = ["early", "moved", "late"].map((key) => second.outcome(key)?.order);
    expect(orders).toEqual([text.indexOf(line), 1e9, 1e9 + 1]);
  });

  test("a later coordinator finds the run's id, blocks and latest outcomes, in order of completion", async () => {
    const dir = tempDir();
    const first = await begun(dir);
    first.recordBlock(block({ state: "submitting" }));
    first.recordBlock(block({ jobId: "42", reason: "Priority" }));
    settle(first, "up", failure("no"));
    settle(first, "down");
    settle(first, "up");
    const order = first.outcome("up")?.order;
    first.close();

    const second = await begun(dir);
    expect(second.runId).toBe(first.runId);
    expect(second.earlierBlocks).toEqual([block({ jobId: "42", reason: "Priority" })]);
    expect(second.outcome("up")).toEqual({ state: "succeeded", fingerprint: "f1", order });
    expect(second.outcome("down")?.order).toBeLessThan(order as number);
    expect(second.outcome("other")).toBeUndefined();
  });

  test("any structured clone comes back whole, at once and after reopening", async () => {
    const cycle: Record<string, unknown> = {};
    cycle.self = cycle;
    const special = [
      undefined,
      null,
      -0,
      Number.NaN,
      -Infinity,
      2n ** 80n,
      "",
      "\ud800",
      "é\n".repeat(9999),
      cycle,
      /a/g,
    ];
    const options = { withBigInt: true, withDate: true, withMap: true, withSet: true, withTypedArray: true };
    const values = [...special, ...fc.sample(fc.anything(options), { seed: 1, numRuns: 300 })];
    const dir = tempDir();
    const journal = await begun(dir);
    for (const [at, value] of values.entries()) {
      settle(journal, `t${at}`, { value: encodeValue(value) });
      expect(decodePayload(journal.read(`t${at}`)?.value)).toEqual(value);
    }
    journal.close();
    const history = readHistory(dir);
    expect(values.map((_, at) => decodePayload(history.read(`t${at}`)?.value))).toEqual(values);
  });

  test("data that travelled as JSON text is stored for `v8.deserialize`", async () => {
    const journal = await begun(tempDir());
    settle(journal, "a", { value: encodeValue({ a: [1] }) });
    expect(deserialize(journal.read("a")?.value as Uint8Array)).toEqual({ a: [1] });
    journal.close();
  });

  test("a success that is begun again no longer counts, unless the new attempt never started", async () => {
    const dir = tempDir();
    const first = await begun(dir);
    for (const key of ["started", "queued", "rerun"]) settle(first, key);
    first.close();

    const second = await begun(dir);
    second.describe("started", { name: "started" });
    settle(second, "queued", { state: "cancelled", attempts: 0 });
    second.recordStale("rerun");
    settle(second, "rerun", { state: "cancelled", attempts: 0 });
    settle(second, "new", { state: "failed", attempts: 0, error: new BlockyardError("LIMIT_REACHED", "spent") });
    await Promise.resolve();
    const history = readHistory(dir);
    const states = ["started", "queued", "rerun", "new"].map((key) => history.outcome(key)?.state);
    expect(states).toEqual(["stale", "succeeded", "stale", undefined]);
  });

  test("a task that leaves the file is hidden but keeps its success, and shows again when it returns", async () => {
    const dir = tempDir();
    const listedAfter = async (keys: string[]): Promise<string[]> => {
      const journal = await begun(dir);
      for (const key of keys) if (!journal.outcome(key)) settle(journal, key);
      for (const key of keys) journal.outcome(key);
      journal.hideUnseen();
      journal.close();
      const history = readHistory(dir);
      return history.listedRows().map((row) => history.entry(row).key);
    };
    expect(await listedAfter(["a", "b"])).toEqual(["a", "b"]);
    expect(await listedAfter(["b"])).toEqual(["b"]);
    expect(await listedAfter(["a", "b"])).toEqual(["a", "b"]);
    expect(readFileSync(pathIn(dir), "utf8").match(/"type":"task"/g)).toHaveLength(2);
  });
});

describe("captured output", () => {
  test("it is compressed, outside the journal, with no file per task", async () => {
    const dir = tempDir();
    const journal = await begun(dir);
    const stdout = "iteration converged\n".repeat(5000);
    for (let at = 0; at < 50; at++) settle(journal, `t${at}`, { output: { exitCode: 0, stdout, stderr: `é${at}` } });
    journal.close();
    expect(readdirSync(join(dir, "output"))).toEqual(["1.bin"]);
    expect(statSync(join(dir, "output/1.bin")).size).toBeLessThan(stdout.length);
    expect(readFileSync(pathIn(dir), "utf8")).not.toContain("converged");
    expect(readHistory(dir).read("t7")?.output).toEqual({ exitCode: 0, stdout, stderr: "é7" });
  });

  test("past the cap only ends are kept, with one notice, and values stay whole", async () => {
    const notices: string[] = [];
    const journal = await begun(tempDir(), { storeCapBytes: 1000, onNotice: (notice) => notices.push(notice) });
    const stdout = randomBytes(4000).toString("hex");
    for (const key of ["a", "b", "c"])
      settle(journal, key, { output: { stdout, stderr: "" }, value: encodeValue(stdout) });
    expect(journal.read("a")).toMatchObject({ output: { stdout }, outputLoss: undefined });
    expect(journal.read("c")).toMatchObject({ output: { stdout: stdout.slice(-1024) }, outputLoss: "cut" });
    expect(decodePayload(journal.read("c")?.value)).toBe(stdout);
    expect(notices).toEqual([expect.stringContaining("reached its cap")]);
  });

  test("deleting the store reruns only tasks whose values were in it, and old pointers never see new bytes", async () => {
    const dir = tempDir();
    const first = await begun(dir);
    settle(first, "command", { output: { exitCode: 0, stdout: "old", stderr: "" } });
    settle(first, "call", { value: encodeValue({ a: 1 }) });
    first.close();
    rmSync(join(dir, "output"), { recursive: true });
    const second = await begun(dir);
    settle(second, "other", { output: { exitCode: 0, stdout: "new text", stderr: "" } });
    second.flush();
    expect(second.read("command")).toMatchObject({ state: "succeeded", outputLoss: "missing", output: { stdout: "" } });
    expect(second.outcome("call")?.state).toBe("stale");
  });
});

describe("damage", () => {
  test("a journal cut at any byte opens, keeps its whole lines and takes more", async () => {
    const dir = tempDir();
    const journal = await begun(dir);
    for (const key of ["é1", "é2", "é3"]) settle(journal, key);
    journal.close();
    const bytes = readFileSync(pathIn(dir));
    for (const cut of [0, 5, bytes.length - 1, ...fc.sample(fc.nat(bytes.length), { seed: 2, numRuns: 40 })]) {
      const kept = bytes.subarray(0, cut);
      const copy = tempDir({ "journal.jsonl": kept });
      const resumed = await begun(copy, { onNotice: (notice) => expect.fail(notice) });
      settle(resumed, "next");
      resumed.close();
      const history = readHistory(copy);
      expect([history.size, history.damagedLines]).toEqual([
        (kept.toString().match(/"task".*\n/g)?.length ?? 0) + 1,
        0,
      ]);
    }
  });

  test("a damaged line costs only its own task, with a notice", async () => {
    const dir = tempDir();
    const journal = await begun(dir);
    for (const key of ["a", "b", "c"]) settle(journal, key);
    journal.close();
    writeFileSync(pathIn(dir), readFileSync(pathIn(dir), "utf8").replace('"key":"b"', "\0\0\0\0"));
    const notices: string[] = [];
    const resumed = await begun(dir, { onNotice: (notice) => notices.push(notice) });
    expect(["a", "b", "c"].map((key) => resumed.outcome(key)?.state)).toEqual(["succeeded", undefined, "succeeded"]);
    expect(notices).toEqual([expect.stringContaining("1 damaged line")]);
  });

  test("lines are found whatever the size of the chunks", () => {
    const path = join(tempDir(), "lines");
    const line = fc.string({ unit: "grapheme" });
    const property = fc.property(fc.array(line), line, fc.integer({ min: 1, max: 30 }), (lines, torn, chunkBytes) => {
      const whole = Buffer.from(lines.map((text) => `${text}\n`).join(""));
      writeFileSync(path, Buffer.concat([whole, Buffer.from(torn)]));
      const seen: string[][] = [];
      const visit = (text: string, at: number, length: number): number =>
        seen.push([text, whole.toString("utf8", at, at + length)]);
      expect(scanLines(path, 0, visit, chunkBytes)).toBe(whole.length);
      expect(seen).toEqual(lines.map((text) => [text, text]));
    });
    fc.assert(property, { seed: 3 });
  });

  test("a line is a record or is refused, and never throws", () => {
    const property = fc.property(fc.oneof(fc.string(), fc.json()), (line) => {
      expect(["string", "undefined"]).toContain(typeof parseRecord(line)?.type);
    });
    fc.assert(property, { seed: 4 });
    expect(parseRecord('{"type":"task"}')).toBeUndefined();
  });

  test.skipIf(!existsSync("/dev/full"))(
    "a full disk fails every flush, unlocks, and keeps what came before",
    async () => {
      const dir = tempDir();
      const journal = await begun(dir);
      settle(journal, "before");
      journal.flush();
      symlinkSync("/dev/full", join(dir, "output/1.bin"));
      settle(journal, "after", { output: { stdout: "text", stderr: "" } });
      for (const action of [() => journal.flush(), () => journal.flush(), () => journal.close()]) {
        expect(action).toThrow(
          expect.objectContaining({ code: "JOURNAL_FAILED", message: expect.stringMatching(/is full.*resume/) }),
        );
      }
      expect(await isLocked(dir)).toBe(false);
      expect(["before", "after"].map((key) => readHistory(dir).outcome(key)?.state)).toEqual(["succeeded", undefined]);
    },
  );
});

describe("versions", () => {
  test.each([
    ["in its header", (text: string) => text.replace('"version":1', '"version":2')],
    ["from a later coordinator", (text: string) => `${text}{"type":"start","version":2}\n{"torn`],
  ])("a newer format %s is refused, and nothing is changed", async (_, edit) => {
    const dir = tempDir();
    (await begun(dir)).close();
    const text = edit(readFileSync(pathIn(dir), "utf8"));
    writeFileSync(pathIn(dir), text);
    await expect(openJournal(dir)).rejects.toThrow(/newer Blockyard.*version 2.*up to version 1.*Upgrade/);
    expect(readFileSync(pathIn(dir), "utf8")).toBe(text);
    expect(await isLocked(dir)).toBe(false);
  });

  test.each(['{"mine":1}\n', "my notes, with no newline"])(
    "someone else's file is refused and left alone: %j",
    async (text) => {
      const dir = tempDir({ "journal.jsonl": text });
      await expect(openJournal(dir)).rejects.toThrow(/does not begin as a Blockyard journal/);
      expect(readFileSync(pathIn(dir), "utf8")).toBe(text);
    },
  );

  test("unknown records and fields are passed over", async () => {
    const dir = tempDir();
    (await begun(dir)).close();
    appendFileSync(
      pathIn(dir),
      '{"type":"later"}\n{"type":"task","key":"a","state":"succeeded","fingerprint":"f","x":1}\n',
    );
    expect(readHistory(dir)).toMatchObject({ damagedLines: 0, size: 1 });
  });

  // The fixture stands for the journals that users have. If this fails, change the code, never the fixture.
  test("a stored version 1 journal opens, and resumes", async () => {
    const dir = tempDir();
    cpSync(new URL("fixtures/version-1/state", import.meta.url), dir, { recursive: true });
    expect(readSnapshot(dir)).toMatchObject({ coordinator: { number: 2 }, end: { outcome: "succeeded" } });
    const journal = await begun(dir);
    expect(journal.earlierBlocks.map(({ id, end }) => [id, end])).toEqual([
      ["1", "released"],
      ["2", "released"],
    ]);
    expect(journal.read("say[word=long]")?.output?.stdout).toBe("long\n".repeat(500));
    expect(journal.read("say[word=bad]")).toMatchObject({
      state: "failed",
      parameters: { word: "bad" },
      output: { exitCode: 3, stderr: "not a word\n" },
    });
    expect(decodePayload(journal.read("measure[word=long]")?.value)).toEqual(new Map([["long", 4n]]));
    expect(journal.outcome("measure[word=bad]")?.state).toBe("skipped");
    expect(journal.history.listedRows()).not.toContain(journal.history.rowOf("say[word=gone]"));
    expect(journal.outcome("say[word=gone]")?.state).toBe("succeeded");
  });
});

test("setting a run aside moves only its own files, under one lock throughout", async () => {
  const dir = tempDir({ "notes.txt": "mine", "blocks/cpu-1/job.log": "log" });
  const first = await begun(dir);
  settle(first, "a", { value: encodeValue([1]) });
  const { journal, folder } = first.setAside();
  await expect(openJournal(dir)).rejects.toMatchObject({ code: "RUN_LOCKED" });
  expect(journal.runId).not.toBe(first.runId);
  expect(journal.outcome("a")).toBeUndefined();
  journal.close();
  expect(decodePayload(readHistory(folder).read("a")?.value)).toEqual([1]);
  expect(readdirSync(dir).sort()).toEqual(["earlier", "journal.jsonl", "lock", "notes.txt", "output"]);
});
