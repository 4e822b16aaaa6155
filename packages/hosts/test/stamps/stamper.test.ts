import { execFileSync } from "node:child_process";
import * as fs from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { escapePattern, MISSING, type Stamp } from "@blockyard/core/protocol";
import { expect, onTestFinished, test } from "vitest";
import { LARGE_BYTES } from "../../src/stamps/contents.js";
import { Stamper } from "../../src/stamps/stamper.js";

function project(files: Record<string, string>) {
  const dir = fs.mkdtempSync(join(tmpdir(), "stamps (1) [a]-"));
  onTestFinished(() => fs.rmSync(dir, { recursive: true }));
  const at = (path: string): string => join(dir, path);
  const write = (path: string, text: string): void => {
    fs.mkdirSync(dirname(at(path)), { recursive: true });
    fs.writeFileSync(at(path), text);
  };
  for (const [path, text] of Object.entries(files)) write(path, text);
  const stamper = new Stamper(dir);
  const stamp = async (request: string | Stamp): Promise<Stamp> => (await stamper.stamp([request]))[0] as Stamp;
  const settled = async (path: string): Promise<Stamp> => {
    await expect.poll(async () => (await stamp(path))[1], { timeout: 10_000 }).not.toBe("");
    return stamp(path);
  };
  return { dir, at, write, stamper, stamp, settled };
}

test.each(["d/a (1).txt", "d", "d/*.txt", "*", "d/**", "d/? (1).{txt,csv}", `d/${escapePattern("a (1)")}.*`])(
  "%s changes with its contents, and not with its times",
  async (path) => {
    const { at, write, stamp, settled } = project({ "d/a (1).txt": "one" });
    fs.utimesSync(at("d/a (1).txt"), 1000, 1000);
    const first = await settled(path);
    expect(await stamp(first)).toBe(first);
    // Equal times are believed, so nothing was read.
    expect((await stamp([path, first[1], "unread"]))[2]).toBe("unread");
    write("d/a (1).txt", "two");
    fs.utimesSync(at("d/a (1).txt"), 1000, 1000);
    expect((await stamp(first))[2]).not.toBe(first[2]);
    write("d/a (1).txt", "one");
    write("d/.b.blockyard-failed/x", "ours");
    write("d/.blockyard/x", "ours");
    write("d/__pycache__/a.pyc", "Python's");
    expect((await stamp(first))[2]).toBe(first[2]);
    fs.renameSync(at("d/a (1).txt"), at("d/b (1).txt"));
    expect((await stamp(first))[2]).not.toBe(first[2]);
  },
);

test("an edit straight after a stamp is never missed", async () => {
  const { write, stamp } = project({ a: "000" });
  let last = await stamp("a");
  for (let edit = 100; edit < 300; edit++) {
    write("a", String(edit));
    const next = await stamp(last);
    expect(next[2]).not.toBe(last[2]);
    last = next;
  }
});

test("links are followed, pipes are left unread, and a name that exists is no pattern", async () => {
  const { dir, at, write, stamper, stamp } = project({ "a[1]": "x", a1: "y", "d/.hidden": "h", empty: "" });
  fs.symlinkSync("../a1", at("d/link"));
  fs.symlinkSync(".", at("d/loop"));
  fs.symlinkSync("nowhere", at("broken"));
  execFileSync("mkfifo", [at("d/pipe")]);
  const paths = ["a[1]", "d", `${escapePattern(dir)}/a?`, "nothing-*", "d/pipe", "empty", "broken", "a1/x"];
  const before = await stamper.stamp(paths);
  expect(before.filter((one) => one[2] === MISSING).map(([path]) => path)).toEqual(["broken", "a1/x"]);
  write("a1", "z");
  const changed = (await stamper.stamp(before)).filter((one, index) => one[2] !== before[index]?.[2]);
  expect(changed.map(([path]) => path)).toEqual(["d", paths[2]]);
  write("d/.hidden", "i");
  expect((await stamp("d"))[2]).not.toBe(changed[0]?.[2]);
});

test("a very large file is judged by its size, its modification time and samples", async () => {
  const { at, write, stamp } = project({});
  const contentsWith = async (start: string, seconds: number): Promise<string> => {
    write("big", start);
    fs.truncateSync(at("big"), 100 * LARGE_BYTES);
    fs.utimesSync(at("big"), seconds, seconds);
    return (await stamp("big"))[2];
  };
  const first = await contentsWith("a", 1000);
  expect(await contentsWith("a", 1000)).toBe(first);
  expect(await contentsWith("b", 1000)).not.toBe(first);
  expect(await contentsWith("a", 2000)).not.toBe(first);
});

test.runIf(process.platform === "linux")("a file that many ask for, together or in turn, is read once", async () => {
  const size = 20 * 2 ** 20;
  const { stamp } = project({ a: "x".repeat(size) });
  const readBytes = (): number => Number(/rchar: (\d+)/.exec(fs.readFileSync("/proc/self/io", "utf8"))?.[1]);
  const start = readBytes();
  await Promise.all(Array.from({ length: 50 }, () => stamp("a")));
  await stamp("a");
  expect(Math.round((readBytes() - start) / size)).toBe(1);
});

test.runIf(process.platform === "linux")("few files are open at once, however many ask", async () => {
  const names = Array.from({ length: 300 }, (_, index) => `${index}`);
  const { stamp } = project(Object.fromEntries(names.map((name) => [name, name])));
  const countOpen = (): number => fs.readdirSync("/proc/self/fd").length;
  const before = countOpen();
  const open = await Promise.all(names.map((name) => stamp(name).then(countOpen)));
  expect(Math.max(...open) - before).toBeLessThan(50);
});

test("large batches keep their order", async () => {
  const names = Array.from({ length: 3000 }, (_, index) => `f/${index}`);
  const { stamper } = project(Object.fromEntries(names.flatMap((name, index) => (index % 3 ? [] : [[name, name]]))));
  const absent = names.filter((_, index) => index % 3);
  expect(await stamper.missing(names)).toEqual(absent);
  expect((await stamper.stamp(names)).flatMap(([path, , contents]) => (contents ? [] : path))).toEqual(absent);
  expect(await stamper.match(["f/1?", "g/*"])).toEqual([["f/12", "f/15", "f/18"], []]);
});
