import { existsSync, mkdirSync, readdirSync, readFileSync, rmSync, statSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { Readable } from "node:stream";
import { sshSchema } from "@blockyard/core/providers";
import { expect, test } from "vitest";
import { tempDir, writeFiles } from "../../../../tests/helpers.js";
import { copyChanged } from "../../src/transfer/copy.js";
import { Folder } from "../../src/transfer/folder.js";
import type { CopyHistory, Side } from "../../src/transfer/history.js";
import { selectionOf } from "../../src/transfer/selection.js";

function sides(files: Record<string, string>) {
  const [local, remote] = [tempDir(files), tempDir()];
  const history: CopyHistory = new Map();
  const trees = { local: new Folder(local), remote: new Folder(remote) };
  const saved: string[] = [];
  const backUps = { folder: ".blockyard/old", onSaved: (path: string) => saved.push(path) };
  const copy = (from: Side, entries = ["."]) =>
    copyChanged({ trees, from, selection: selectionOf(entries, []), history, backUps, onStart: () => {} });
  return { local, remote, trees, copy, saved };
}

const NAMES = ["a.csv", "b.txt", "in/.env", "in/a.csv", "in/big/x.dat", "in/deep/big/y.dat", "run (2)/[1].txt"];

test.each<[string[], string[], string[]]>([
  [["."], [], NAMES],
  [["./in/"], [], ["in/.env", "in/a.csv", "in/big/x.dat", "in/deep/big/y.dat"]],
  [["*.csv"], [], ["a.csv"]],
  [["**/*.csv"], [], ["a.csv", "in/a.csv"]],
  [["*/big"], [], ["in/big/x.dat"]],
  [["{a,b}.*"], [], ["a.csv", "b.txt"]],
  [["in", "!big/"], [], ["in/.env", "in/a.csv"]],
  [["in"], ["in/big", "*.csv", ".*"], ["in/deep/big/y.dat"]],
  [["run (2)/"], [], ["run (2)/[1].txt"]],
])("%j without %j selects the right files, and never a run's state", async (entries, exclude, expected) => {
  const own = [".blockyard/key", "in/.blockyard/key", "in/.a.blockyard-failed", "in/.b.blockyard-previous/a.csv"];
  const dir = tempDir(Object.fromEntries([...NAMES, ...own].map((name) => [name, ""])));
  const { files, unmatched } = await new Folder(dir).scan(selectionOf(entries, exclude));
  expect(files.map(({ path }) => path).sort()).toEqual(expected);
  expect(unmatched).toEqual([]);
});

test.each(["/etc", "../x", "a/../../x", "~/x", "", "!"])("the entry %j is refused", (entry) => {
  expect(sshSchema.safeParse({ host: "h", download: [entry] }).success).toBe(false);
});

test("a workdir under ~name is refused, not made as a folder of that name", () => {
  const isTaken = (workdir: string): boolean => sshSchema.safeParse({ host: "h", workdir }).success;
  expect(["~", "~/a", "a/~b", "~bob/a"].map(isTaken)).toEqual([true, true, true, false]);
});

test("only what changed is copied, with its mode, empty folders and the targets of links", async () => {
  const { local, remote, copy } = sides({ "run.sh": "#!/bin/sh", "data/a": "1" });
  mkdirSync(join(local, "out"));
  symlinkSync(join(local, "data/a"), join(local, "link"));
  symlinkSync(local, join(local, "data/loop"));
  symlinkSync("nowhere", join(local, "broken"));
  expect(await copy("local")).toMatchObject({ files: 3, problems: [] });
  expect(readdirSync(remote).sort()).toEqual(["data", "link", "out", "run.sh"]);
  expect(statSync(join(remote, "run.sh")).mode & 0o100).toBe(0o100);
  expect(await copy("local")).toMatchObject({ files: 0, unchanged: 3 });
  writeFiles(local, { "run.sh": "#!/bin/bash" });
  rmSync(join(remote, "link"));
  expect(await copy("local")).toMatchObject({ files: 2, unchanged: 1 });
});

test("an old copy never replaces an edit, in either direction", async () => {
  const { local, remote, copy } = sides({ input: "1", checkpoint: "1" });
  await copy("local");
  writeFiles(remote, { checkpoint: "advanced" });
  expect(await copy("local")).toMatchObject({ files: 0, kept: ["checkpoint"] });
  writeFiles(local, { input: "edited" });
  expect(await copy("remote")).toMatchObject({ files: 1, kept: ["input"] });
  expect(["input", "checkpoint"].map((name) => readFileSync(join(local, name), "utf8"))).toEqual([
    "edited",
    "advanced",
  ]);
});

test("a version that no copy put there is saved before it is replaced, and only such a one", async () => {
  const { local, remote, copy, saved } = sides({ "in/both": "1", "in/plain": "1", "in/stranger": "mine" });
  const read = (...path: string[]): string => readFileSync(join(...path), "utf8");
  writeFiles(remote, { "in/stranger": "was there first" });
  await copy("local");
  expect([read(remote, "in/stranger"), read(remote, ".blockyard/old/in/stranger")]).toEqual([
    "mine",
    "was there first",
  ]);
  writeFiles(local, { "in/both": "my edit" });
  writeFiles(remote, { "in/both": "a result", "in/plain": "a result" });
  await copy("remote");
  expect([read(local, "in/both"), read(local, ".blockyard/old/in/both")]).toEqual(["a result", "my edit"]);
  expect(saved).toEqual(["in/stranger", "in/both"]);
});

test("a version that cannot be saved is not replaced", async () => {
  const { remote, copy } = sides({ a: "new" });
  writeFiles(remote, { a: "precious", ".blockyard": "in the way" });
  expect(await copy("local")).toMatchObject({ files: 0, problems: [expect.stringMatching(/^a: /)] });
  expect(readFileSync(join(remote, "a"), "utf8")).toBe("precious");
});

test("one file that cannot be written is reported, and the rest arrive", async () => {
  const { remote, copy } = sides({ "a/x": "1", b: "2" });
  writeFiles(remote, { a: "in the way" });
  expect(await copy("local", ["a", "b", "c"])).toMatchObject({
    files: 1,
    problems: [expect.stringMatching(/^a\/x: /)],
    unmatched: ["c"],
  });
});

test("a transfer that is cut short leaves the old file and nothing else", async () => {
  const dir = tempDir({ result: "old" });
  async function* cut(): AsyncGenerator<string> {
    yield "ha";
    throw new Error("link lost");
  }
  const entry = { path: "result", size: 4, mtimeMs: 0, mode: 0o644 };
  await expect(new Folder(dir).write(entry, Readable.from(cut()))).rejects.toThrow("link lost");
  expect([readdirSync(dir), readFileSync(join(dir, "result"), "utf8")]).toEqual([["result"], "old"]);
});

test("no spelling of a path gets a file into a run's state, and no file arrives set-user-id", async () => {
  const { local, trees, copy } = sides({});
  const paths = ["ok.json", "./.blockyard/r/remote.json", ".BlockYard/r/remote.json"];
  const files = paths.map((path) => ({ path, size: 1, mtimeMs: 0, mode: 0o4700 }));
  trees.remote.scan = async () => ({ files, emptyFolders: [], unmatched: [], problems: [] });
  trees.remote.read = () => Readable.from([]);
  await copy("remote");
  expect([readdirSync(local), statSync(join(local, "ok.json")).mode & 0o7777]).toEqual([["ok.json"], 0o700]);
});

test("files that the other side offers unasked are not taken", async () => {
  const { local, trees, copy } = sides({});
  const files = ["out/ok", ".bashrc", "out/../other", "out/.blockyard/key"].map((path) => ({
    path,
    size: 1,
    mtimeMs: 0,
    mode: 0o644,
  }));
  trees.remote.scan = async () => ({ files, emptyFolders: ["elsewhere"], unmatched: [], problems: [] });
  trees.remote.read = () => Readable.from(["x"]);
  expect(await copy("remote", ["out"])).toMatchObject({ files: 1 });
  expect([readdirSync(local), existsSync(join(local, "out/ok"))]).toEqual([["out"], true]);
});
