import { appendFileSync, rmSync, statSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { MISSING } from "@blockyard/core/protocol";
import { expect, test } from "vitest";
import { tempDir } from "../../../../tests/helpers.js";
import { timesOf } from "../../src/stamps/contents.js";
import { Stamper } from "../../src/stamps/stamper.js";
import { findUnchanged } from "../../src/stamps/stat-thread.js";

const NAMES = Array.from({ length: 300 }, (_, n) => String(n));
const project = () => tempDir(Object.fromEntries(NAMES.map((name) => [name, name])));

test("the thread marks only the files that have their times, and answers each question with its own", async () => {
  const dir = project();
  const paths = NAMES.map((name) => join(dir, name));
  const times = paths.map((path) => timesOf(statSync(path)));
  appendFileSync(join(dir, "1"), "more");
  rmSync(join(dir, "2"));
  const ask = async (recorded: string[]) => [...(await findUnchanged(dir, paths, recorded)).slice(0, 4)];
  await expect
    .poll(() => Promise.all([ask(times), ask([])]))
    .toEqual([
      [1, 0, 0, 1],
      [0, 0, 0, 0],
    ]);
});

test("a large batch finds the one edit and the one deletion in it", async () => {
  const dir = project();
  const stamper = new Stamper(dir);
  await expect.poll(async () => (await stamper.stamp(NAMES)).every(([, times]) => times)).toBe(true);
  const before = await stamper.stamp(NAMES);
  appendFileSync(join(dir, "100"), "more");
  rmSync(join(dir, "200"));
  const after = await stamper.stamp(before);
  expect(after.map(([path]) => path)).toEqual(NAMES);
  expect(NAMES.filter((_, at) => after[at]?.[2] !== before[at]?.[2])).toEqual(["100", "200"]);
  expect(after[200]?.[2]).toBe(MISSING);
});

test("a large batch of outputs lacks only the deleted one, the broken link and the name that no file can have", async () => {
  const dir = project();
  rmSync(join(dir, "200"));
  symlinkSync("nowhere", join(dir, "broken"));
  const stamper = new Stamper(dir);
  expect(await stamper.missing([join(dir, "0"), "broken", ...NAMES])).toEqual(["broken", "200"]);
  expect(await stamper.missing(["0\u00001", ...NAMES])).toEqual(["0\u00001", "200"]);
});
