import { randomBytes } from "node:crypto";
import {
  existsSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  rmSync,
  statSync,
  symlinkSync,
  writeFileSync,
} from "node:fs";
import { join } from "node:path";
import { PassThrough, Readable } from "node:stream";
import { sshSchema } from "@blockyard/core/providers";
import { expect, test } from "vitest";
import { tempDir, writeFiles } from "../../../../tests/helpers.js";
import { type CopyOptions, copyChanged } from "../../src/transfer/copy.js";
import { Folder } from "../../src/transfer/folder.js";
import type { CopyHistory, Side, SourceState } from "../../src/transfer/history.js";
import { TransferMeter } from "../../src/transfer/meter.js";
import { Part, partOf } from "../../src/transfer/parcel.js";
import { selectionOf } from "../../src/transfer/selection.js";

const emptyFiles = (items: readonly unknown[]): Readable => Readable.from(items.map(() => partOf(Part.end)));

function sides(files: Record<string, string | Buffer>) {
  const [local, remote] = [tempDir(files), tempDir()];
  const history: CopyHistory = new Map();
  const trees = { local: new Folder(local), remote: new Folder(remote) };
  const saved: string[] = [];
  const backUps = { folder: ".blockyard/old", onSaved: (path: string) => saved.push(path) };
  const copy = (from: Side, entries = ["."], more: Partial<CopyOptions> = {}) =>
    copyChanged({ trees, from, selection: selectionOf(entries, []), history, backUps, ...more });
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
  async function* cut(): AsyncGenerator<Buffer> {
    yield partOf(Part.data, Buffer.from("ha"));
    throw new Error("link lost");
  }
  const entry = { path: "result", size: 4, mtimeMs: 0, mode: 0o644 };
  await expect(new Folder(dir).write([entry], Readable.from(cut()))).rejects.toThrow("link lost");
  expect([readdirSync(dir), readFileSync(join(dir, "result"), "utf8")]).toEqual([["result"], "old"]);
});

test("no spelling of a path gets a file into a run's state, and no file arrives set-user-id", async () => {
  const { local, trees, copy } = sides({});
  const paths = ["ok.json", "./.blockyard/r/remote.json", ".BlockYard/r/remote.json"];
  const files = paths.map((path) => ({ path, size: 1, mtimeMs: 0, mode: 0o4700 }));
  trees.remote.scan = async () => ({ files, emptyFolders: [], unmatched: [], problems: [] });
  trees.remote.read = emptyFiles;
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
  trees.remote.read = emptyFiles;
  expect(await copy("remote", ["out"])).toMatchObject({ files: 1 });
  expect([readdirSync(local), existsSync(join(local, "out/ok"))]).toEqual([["out"], true]);
});

const MB = 2 ** 20;

/** Starts to upload `big`, and stops once about `bytes` of it have arrived. */
async function stopAfter({ trees, copy }: ReturnType<typeof sides>, bytes: number): Promise<void> {
  const meter = new TransferMeter("Uploading");
  const local = new Folder("");
  Object.assign(local, { scan: trees.local.scan.bind(trees.local) });
  local.read = (items) => {
    async function* start(): AsyncGenerator<Buffer> {
      let sent = 0;
      for await (const chunk of trees.local.read(items)) {
        yield chunk;
        sent += chunk.length;
        if (sent > bytes) throw new Error("stopped");
      }
    }
    return Readable.from(start()).on("error", () => meter.stop());
  };
  await expect(copy("local", ["."], { meter, trees: { ...trees, local } })).rejects.toMatchObject({
    code: "CANCELLED",
  });
}

test.each([
  ["carried on with", (data: Buffer) => data, true],
  ["carried on with if it has only grown", (data: Buffer) => Buffer.concat([data, Buffer.from("more")]), true],
  [
    "sent anew if its start has changed",
    (data: Buffer) => Buffer.concat([Buffer.from("edit"), data.subarray(4)]),
    false,
  ],
  ["sent anew if it has shrunk", (data: Buffer) => data.subarray(0, MB), false],
])("a large file that was cut short is %s, and nothing is left", async (_, edit, isResumed) => {
  const first = randomBytes(12 * MB);
  const both = sides({ "in/big": first });
  const { local, remote, copy } = both;
  await stopAfter(both, 10 * MB);
  expect(readdirSync(join(remote, "in"))).toEqual([]);
  const data = edit(first);
  writeFiles(local, { "in/big": data });
  let sent = 0;
  const meter = Object.assign(new TransferMeter(""), { add: (bytes: number) => (sent += bytes) });
  expect(await copy("local", ["."], { meter })).toMatchObject({ files: 1, problems: [] });
  expect([sent < data.length, readFileSync(join(remote, "in/big")).equals(data)]).toEqual([isResumed, true]);
  expect([readdirSync(join(remote, "in")), readdirSync(join(remote, ".blockyard/partial"))]).toEqual([["big"], []]);
});

test("the start of a file that is no longer wanted is swept away", async () => {
  const both = sides({ big: Buffer.alloc(12 * MB) });
  await stopAfter(both, 10 * MB);
  expect(readdirSync(join(both.remote, ".blockyard/partial"))).toHaveLength(2);
  await both.trees.remote.sweep();
  expect(readdirSync(both.remote, { recursive: true })).toEqual([".blockyard"]);
});

test("a writer whose file has been taken over and finished cannot touch it", async () => {
  const data = randomBytes(2 * MB);
  const { remote, trees, copy } = sides({ big: data });
  const stuck = new PassThrough();
  const late = trees.remote.write([{ path: "big", size: data.length, mtimeMs: 0, mode: 0o644 }], stuck);
  stuck.write(partOf(Part.data, data.subarray(0, 1000)));
  await expect.poll(() => trees.remote.resumes(["big"])).toMatchObject([{ length: 1000 }]);
  await copy("local");
  stuck.write(partOf(Part.data, Buffer.from("late")));
  expect(await late).toMatchObject([{ code: "TAKEN" }]);
  expect(readFileSync(join(remote, "big")).equals(data)).toBe(true);
});

test("a failed task's file never replaces a good copy, but does replace an earlier failure's", async () => {
  const { local, remote, copy, saved } = sides({});
  const fetch = (state: SourceState, files: Record<string, string>) => {
    writeFiles(remote, files);
    return copy("remote", ["."], { stateOf: () => state, liveSinceMs: 1 });
  };
  const read = (...paths: string[]): string[] => paths.map((path) => readFileSync(join(local, path), "utf8"));
  await fetch("good", { result: "good" });
  expect(await fetch("failed", { result: "g", log: "1" })).toMatchObject({ diverted: ["result"] });
  expect(await fetch("failed", { log: "22" })).toMatchObject({ files: 1, diverted: [] });
  await fetch("unsure", {});
  expect(read("result", ".blockyard/failed/result", "log")).toEqual(["good", "g", "22"]);
  await fetch("good", { result: "better" });
  expect([read("result"), saved]).toEqual([["better"], []]);
  await fetch("running", { result: "b" });
  await fetch("running", { result: "be" });
  expect([read("result", ".blockyard/old/result"), saved]).toEqual([["be", "better"], ["result"]]);
});

test.each<[SourceState, string]>([
  ["failed", "result"],
  ["unsure", ".blockyard/old/result"],
  ["running", ".blockyard/old/result"],
])("what was fetched during one run outlasts a later one that is %s", async (state, place) => {
  const { local, remote, copy } = sides({});
  writeFiles(remote, { result: "good" });
  await copy("remote", ["."], { stateOf: () => "running", liveSinceMs: 1 });
  await copy("remote", ["."], { stateOf: () => "running", liveSinceMs: 2 });
  writeFiles(remote, { result: "g" });
  await copy("remote", ["."], { stateOf: () => state, liveSinceMs: 2 });
  expect(readFileSync(join(local, place), "utf8")).toBe("good");
});

test("what was fetched during a run is saved, and gives way to how that run ended", async () => {
  const { local, remote, copy } = sides({});
  writeFiles(remote, { log: "1" });
  await copy("remote", ["."], { stateOf: () => "running", liveSinceMs: 1 });
  writeFiles(remote, { log: "12" });
  await copy("remote", ["."], { stateOf: () => "failed", liveSinceMs: 1 });
  expect(["log", ".blockyard/old/log"].map((path) => readFileSync(join(local, path), "utf8"))).toEqual(["12", "1"]);
});

// A Mac's disk refuses such names.
test.skipIf(process.platform !== "linux")("a name that is not UTF-8 is reported where it is wanted", async () => {
  const { remote, copy } = sides({});
  writeFiles(remote, { "out/a.csv": "", "out/\uFFFD.csv": "" });
  const latin1 = (path: string): Buffer => Buffer.concat([Buffer.from(remote), Buffer.from(path, "latin1")]);
  writeFileSync(latin1("/out/café.txt"), "");
  const problems = [expect.stringContaining(`caf\uFFFD.txt, in ${remote}/out, has a name that is not UTF-8`)];
  expect(await copy("remote", ["out"])).toMatchObject({ files: 2, problems });
  expect(await copy("remote", ["out/*.txt"])).toMatchObject({ unmatched: [], problems });
  for (const entries of [["**/*.csv"], ["out", "!*.txt"]]) expect((await copy("remote", entries)).problems).toEqual([]);
  mkdirSync(latin1("/out/été"));
  expect((await copy("remote", ["**/*.csv"])).problems).toEqual([expect.stringContaining("\uFFFDt\uFFFD, in")]);
});

test("a file that was set aside comes home once its task succeeds, even without writing it again", async () => {
  const { local, remote, copy, saved } = sides({});
  writeFiles(remote, { result: "old" });
  await copy("remote");
  writeFiles(remote, { result: "newer" });
  await copy("remote", ["."], { stateOf: () => "failed" });
  expect(await copy("local")).toMatchObject({ files: 0, unchanged: 1 });
  await copy("remote");
  expect([readFileSync(join(local, "result"), "utf8"), saved]).toEqual(["newer", ["result"]]);
  expect(await copy("remote")).toMatchObject({ files: 0, unchanged: 1 });
});

test("a file that is rewritten while it is being sent does not arrive as a mix of both versions", async () => {
  const { local, remote, trees, copy } = sides({ big: Buffer.alloc(8 * MB, "a") });
  const edited = Buffer.alloc(8 * MB, "b");
  const meter = Object.assign(new TransferMeter(""), {
    add: () => {
      meter.add = () => {};
      writeFiles(local, { big: edited });
    },
  });
  expect(await copy("local", ["."], { meter })).toMatchObject({ files: 1, problems: [] });
  expect(readFileSync(join(remote, "big")).equals(edited)).toBe(true);
  expect(await trees.remote.resumes(["big"])).toEqual([null]);
});

test("names that differ only in case are refused where the disk would make them one file", async () => {
  const { local, remote, copy } = sides({});
  writeFiles(remote, { "Co.out": "cobalt" });
  await copy("remote");
  writeFiles(remote, { "CO.out": "monoxide" });
  symlinkSync(".blockyard", join(local, ".BLOCKYARD"));
  expect(await copy("remote")).toMatchObject({ files: 0, problems: [expect.stringMatching(/^CO.out: .* Co.out/)] });
  rmSync(join(local, ".BLOCKYARD"));
  expect(await copy("remote")).toMatchObject({ files: 1, problems: [] });
});

test("a meter gives bytes, files, rate and time left, and what was resumed adds nothing to the rate", () => {
  const meter = new TransferMeter("Uploading to far");
  meter.begin({ files: 3, bytes: 5e8 });
  meter.describe(Date.now() + 1e6);
  meter.skip(1e8);
  meter.add(2e8);
  meter.addFile();
  expect(meter.describe(Date.now() + 1e6 + 20_000)).toMatch(
    /^Uploading to far: 300 MB of 500 MB, 1 of 3 files, 10 MB\/s, 2[01]/,
  );
});
