import { cpSync, existsSync, mkdirSync, readdirSync, readFileSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { encodeValue } from "@blockyard/core/protocol";
import fc from "fast-check";
import { expect, test } from "vitest";
import { tempDir } from "../../../tests/helpers.js";
import { journalFiles } from "../src/files.js";
import { readHistory } from "../src/history.js";
import { readIndex, writeIndex } from "../src/index-file.js";
import { readSnapshot } from "../src/snapshot.js";
import { EVERY_RECORD } from "./every-record.js";
import { begun, block, settle } from "./helpers.js";

const { run, start, ...others } = EVERY_RECORD;
const key = fc.constantFrom("a", "b", "c", "é\n[x=1]", "__proto__");
const optional = <T>(value: T): fc.Arbitrary<T | undefined> => fc.constantFrom(undefined, value);
const changes = fc.record({
  key,
  keys: fc.array(key, { maxLength: 2 }),
  name: fc.constantFrom("fit", "plot"),
  id: fc.constantFrom("1", "2"),
  state: fc.constantFrom("succeeded", "succeeded", "failed", "skipped"),
  fingerprint: fc.constantFrom("f", "g"),
  cores: fc.integer({ min: 1, max: 3 }),
  clone: fc.option(fc.tuple(fc.integer({ min: 1, max: 2 }), fc.nat(30), fc.constant(10)), { nil: undefined }),
  order: optional(50_000),
  undone: optional(true),
  listed: fc.boolean(),
  // So that a journal has pages of which no line still counts.
  padding: fc.constantFrom("", "x".repeat(5000)),
});
const record = fc.tuple(fc.constantFrom(start, others.task, others.task, ...Object.values(others)), changes);
const line = fc.oneof(
  { weight: 20, arbitrary: record.map(([sample, changed]) => JSON.stringify({ ...sample, ...changed })) },
  { weight: 1, arbitrary: fc.constantFrom('{"type":"task","ke', '{"type":"from-the-future"}', "") },
);
const lines = fc.array(line, { maxLength: 30, size: "max" }).map((all) => all.map((one) => `${one}\n`).join(""));
const HEAD = `${JSON.stringify(run)}\n${JSON.stringify(start)}\n`;

/** All that readers learn. */
function opened(dir: string): unknown {
  const history = readHistory(dir);
  const tasks = [...history.summary.rows.keys()].map((key) => [history.outcome(key), history.basis(key)]);
  history.close();
  return { summary: history.summary, bytes: history.bytes, tasks, snapshot: { ...readSnapshot(dir), atMs: 0 } };
}

function expectSameAsFullRead(dir: string): void {
  const quickly = opened(dir);
  rmSync(journalFiles.index(dir), { force: true });
  expect(quickly).toEqual(opened(dir));
}

function index(dir: string, text: string): void {
  writeFileSync(journalFiles.journal(dir), text);
  writeIndex(dir, readHistory(dir), () => true);
}

test("opening by the index equals a full read, wherever the journal is cut and however it goes on", () => {
  const dir = tempDir();
  mkdirSync(journalFiles.store(dir));
  const cut = fc.option(fc.nat(), { freq: 3 });
  let used = 0;
  const property = fc.property(lines, lines, cut, lines, fc.nat(45), (indexed, later, at, afterCut, storeBytes) => {
    index(dir, HEAD + indexed);
    const whole = Buffer.from(HEAD + indexed + later);
    const left = at === null ? whole : whole.subarray(0, at % whole.length);
    writeFileSync(journalFiles.journal(dir), left);
    writeFileSync(join(journalFiles.store(dir), "1.bin"), Buffer.alloc(storeBytes));
    const saved = readFileSync(journalFiles.index(dir));
    expect(readIndex(dir) !== undefined).toBe(left.length >= Buffer.byteLength(HEAD + indexed));
    if (readIndex(dir)) used++;
    expectSameAsFullRead(dir);

    // A release that knows no index resumes the run from the last whole line.
    const kept = left.subarray(0, left.lastIndexOf("\n") + 1);
    writeFileSync(journalFiles.journal(dir), `${kept.length > 0 ? kept : HEAD}${afterCut}`);
    writeFileSync(journalFiles.index(dir), saved);
    expectSameAsFullRead(dir);
  });
  fc.assert(property, { seed: 24, numRuns: Number(process.env.INDEX_RUNS ?? 60) });
  expect(used).toBeGreaterThan(20);
});

test("an index that is cut or changed at any byte is passed over", () => {
  const dir = tempDir();
  index(dir, `${HEAD}${JSON.stringify(others.task)}\n`);
  const saved = readFileSync(journalFiles.index(dir));
  expect(readIndex(dir)).toBeDefined();
  const property = fc.property(fc.nat(saved.length - 1), fc.boolean(), (at, isCut) => {
    writeFileSync(journalFiles.index(dir), isCut ? saved.subarray(0, at) : saved.with(at, (saved[at] as number) ^ 1));
    expect(readIndex(dir)).toBeUndefined();
  });
  fc.assert(property, { seed: 24, numRuns: 200 });
});

test("an edit that keeps the journal's length is noticed", () => {
  const dir = tempDir();
  const filler = `${JSON.stringify(others.load)}\n`.repeat(200);
  const text = `${HEAD}${filler}${JSON.stringify({ ...others.task, clone: undefined })}\n${filler}`;
  index(dir, text);
  writeFileSync(journalFiles.journal(dir), text.replace('"state":"succeeded"', '"state":"cancelled"'));
  expect(readHistory(dir).outcome("a")?.state).toBe("cancelled");
});

async function rerun(dir: string, tasks = 1100): Promise<void> {
  const journal = await begun(dir);
  journal.recordBlock(block({ id: String(journal.history.starts.length) }));
  for (let n = 0; n < tasks; n++) settle(journal, `t[${n}]`, { value: encodeValue({ n }) });
  journal.close({ outcome: "succeeded" });
}

test("a coordinator leaves an index, so that no line of earlier reruns is read, also in a copy", async () => {
  const [dir, copy] = [tempDir(), tempDir()];
  for (let round = 0; round < 3; round++) await rerun(dir);
  await rerun(dir, 1);
  cpSync(dir, copy, { recursive: true });
  rmSync(journalFiles.snapshot(copy));
  let read = 0;
  expect(readHistory(copy, () => read++).size).toBe(1100);
  expect(read).toBeLessThan(10);
  expectSameAsFullRead(copy);

  // One that finds none makes one before it does anything else, in case it crashes.
  await begun(copy);
  expect(readIndex(copy)).toBeDefined();
});

test("values that are deleted after the index was made run again, and count again when they are put back", async () => {
  const [dir, aside] = [tempDir(), tempDir()];
  for (let round = 0; round < 2; round++) await rerun(dir);
  cpSync(journalFiles.store(dir), aside, { recursive: true });
  rmSync(journalFiles.store(dir), { recursive: true });
  expect(readHistory(dir).outcome("t[7]")?.state).toBe("stale");
  rmSync(journalFiles.index(dir));
  (await begun(dir)).close();
  cpSync(aside, journalFiles.store(dir), { recursive: true });
  expect(readIndex(dir)).toBeDefined();
  expect(readHistory(dir).outcome("t[7]")?.state).toBe("succeeded");
});

test("a disk with no room for the index leaves the old one, and the run whole", async () => {
  const dir = tempDir();
  for (let round = 0; round < 2; round++) await rerun(dir);
  const before = readIndex(dir)?.bytes;
  symlinkSync("/dev/full", `${journalFiles.index(dir)}.new`);
  await rerun(dir);
  expect(readdirSync(dir).filter((name) => name.endsWith(".new"))).toEqual([]);
  expect(readIndex(dir)?.bytes).toBe(before);
  expectSameAsFullRead(dir);
});

test("a coordinator that has been replaced writes no index", async () => {
  const dir = tempDir();
  const journal = await begun(dir);
  for (let n = 0; n < 2500; n++) settle(journal, `t[${n}]`);
  journal.flush();
  writeFileSync(join(journalFiles.lock(dir), "9.held"), "");
  journal.close();
  expect(existsSync(journalFiles.index(dir))).toBe(false);
});

test("a run that is set aside takes its index with it", async () => {
  const dir = tempDir();
  for (let round = 0; round < 2; round++) await rerun(dir);
  const { journal, folder } = (await begun(dir)).setAside();
  journal.close();
  expect(readIndex(folder)).toBeDefined();
  expect(existsSync(journalFiles.index(dir))).toBe(false);
});
