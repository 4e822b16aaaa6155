import * as fs from "node:fs";
import { join } from "node:path";
import { MISSING, type TaskFiles } from "@blockyard/core/protocol";
import { abandonOutputs, contentHash } from "@blockyard/hosts/system";
import { expect, test } from "vitest";
import { ScriptedCoordinator } from "./scripted-coordinator.js";

const { start } = ScriptedCoordinator;
const exists = (c: ScriptedCoordinator, file: string) => expect.poll(() => fs.existsSync(join(c.dir, file))).toBe(true);
const run = (c: ScriptedCoordinator, command: string, taskFiles: TaskFiles) => c.run({ command, taskFiles });
/** Every file under `out`, with its text. */
const out = ({ dir }: ScriptedCoordinator): Record<string, string> =>
  Object.fromEntries(
    fs
      .readdirSync(join(dir, "out"), { recursive: true, encoding: "utf8" })
      .filter((path) => fs.statSync(join(dir, "out", path)).isFile())
      .map((path) => [path, fs.readFileSync(join(dir, "out", path), "utf8").trim()]),
  );
const A = { outputs: ["out/a"] };
const CUT_SHORT = { ".a.blockyard-previous": "good", ".a.blockyard-failed": "half" };

test("inputs are stamped as a command or a call starts, and again if they change", async () => {
  const c = await start({ files: { a: "one", b: "two" } });
  const taskFiles = { inputs: ["a", "b", "none/*"], watched: ["gone"] };
  const { stamps } = await run(c, "printf three > b", taskFiles);
  const contents = [contentHash("one"), contentHash("two"), contentHash(""), MISSING];
  expect(stamps?.before.map(([, , hash]) => hash)).toEqual(contents);
  expect(stamps?.after).toEqual([["b", expect.any(String), contentHash("three")]]);

  const write = c.define("(path) => require('fs').writeFileSync(path, 'x')");
  const calls = ["out/1", "out/2"].map((path) => ({ ...write(path), taskFiles: { inputs: ["a"], outputs: [path] } }));
  const results = await Promise.all(c.submit([write("y"), ...calls, write("z")]).map((id) => c.result(id)));
  expect(results.map((one) => one.failure ?? one.stamps?.before[0]?.[2])).toEqual([
    undefined,
    contents[0],
    contents[0],
    undefined,
  ]);
  expect(out(c)).toEqual({ 1: "x", 2: "x" });
});

test("a missing input is waited for, and then named", async () => {
  const c = await start({ files: { "out/a": "good" } });
  const [late, never] = ["late", "never"].map((name, core) =>
    c.submit([{ command: "touch ran-$$", taskFiles: { inputs: [name], ...(core && A) } }], c.lane(core)),
  );
  fs.writeFileSync(join(c.dir, "late"), "");
  expect((await c.result(late?.[0])).failure).toBeUndefined();
  expect((await c.result(never?.[0])).failure?.message).toMatch(/^Missing input never: .* `needs`$/);
  expect(out(c)).toEqual({ a: "good" });
});

test("only a finished output has its name, and the last good one outlives any failures", async () => {
  const c = await start({ files: { "out/a": "good" } });
  const { failure } = await run(c, "echo first > out/a; false", A);
  expect(failure?.message).toMatch(/wrote is in out\/.a.blockyard-failed.*earlier output is in out\/.a.blockyard-prev/);
  const [id] = c.submit([{ command: "echo half >> out/a; touch on; sleep 100", taskFiles: A }]);
  await exists(c, "on");
  c.send({ type: "cancel", attempts: [id as number] });
  expect(await c.summary([id])).toEqual(["CANCELLED"]);
  expect(out(c)).toEqual(CUT_SHORT);
  await run(c, "echo new >> out/a", A);
  expect(out(c)).toEqual({ a: "new" });
  expect((await run(c, "true", A)).failure?.message).toContain("did not make out/a");
  expect(out(c)).toEqual({ ".a.blockyard-previous": "new" });
});

test("a folder starts afresh, and its files that have no successor are kept", async () => {
  const c = await start({ files: { "out/d/1": "old", "out/d/sub/notes": "mine" } });
  await run(c, "mkdir out/d; echo new > out/d/1", { outputs: ["out/d"] });
  expect(Object.entries(out(c)).sort()).toEqual([
    [expect.stringMatching(/^\.d\.\w+\.blockyard-previous\/sub\/notes$/), "mine"],
    ["d/1", "new"],
  ]);
  await expect.poll(() => c.notices.join()).toContain("did not make again");
});

test("files that were put in an output folder after a failure are kept too", async () => {
  const c = await start({ files: { "out/d/1": "old" } });
  const folder = { outputs: ["out/d"] };
  await run(c, "false", folder);
  fs.mkdirSync(join(c.dir, "out/d"));
  fs.writeFileSync(join(c.dir, "out/d/notes"), "mine");
  await run(c, "mkdir out/d; false", folder);
  await run(c, "mkdir out/d; echo new > out/d/1", folder);
  expect(Object.entries(out(c)).sort()).toEqual([
    [expect.stringMatching(/^\.d\.\w+\.blockyard-previous\/notes$/), "mine"],
    ["d/1", "new"],
  ]);
});

test("what the task reads is never moved, under any name", async () => {
  const c = await start({ files: { "out/a": "1", "out/d/b": "2" } });
  fs.symlinkSync("out/d/b", join(c.dir, "link"));
  const taskFiles = { inputs: ["link"], watched: ["out/a"], outputs: ["out/a", "out/d", "."] };
  expect((await run(c, "cat out/a link; false", taskFiles)).output?.stdout).toBe("12");
  expect(out(c)).toEqual({ a: "1", "d/b": "2" });
});

test("an attempt that was given up for lost leaves its successor's output alone", async () => {
  const c = await start();
  const [lost] = c.submit([{ command: "touch on; sleep 100", taskFiles: A }], c.lane(1));
  await exists(c, "on");
  await run(c, "echo good > out/a", A);
  c.send({ type: "cancel", attempts: [lost as number] });
  await c.result(lost);
  expect(out(c)).toEqual({ a: "good" });
});

test("what a killed manager's task was writing is moved aside, by its guardian or whoever comes later", async () => {
  const c = await start({ files: { "out/a": "good" } });
  c.submit([{ command: "echo half > out/a; touch on; sleep 100", taskFiles: A }]);
  await exists(c, "on");
  const markers = join(c.dir, "writing");
  fs.cpSync(markers, `${markers}-copy`, { recursive: true });
  c.manager.kill("SIGKILL");
  await expect.poll(() => fs.readdirSync(markers), { timeout: 20_000 }).toEqual([]);
  expect(out(c)).toEqual(CUT_SHORT);

  // As if the node had lost its power, guardian and all.
  fs.cpSync(`${markers}-copy`, markers, { recursive: true });
  fs.renameSync(join(c.dir, "out/.a.blockyard-failed"), join(c.dir, "out/a"));
  await abandonOutputs(c.dir);
  expect(out(c)).toEqual(CUT_SHORT);
});

test("a task can be cancelled while its inputs are being read, and others run meanwhile", async () => {
  const files = Object.fromEntries(Array.from({ length: 200 }, (_, index) => [`big/${index}`, ""]));
  const c = await start({ files: { ...files, "out/a": "good" } });
  for (const path of Object.keys(files)) fs.truncateSync(join(c.dir, path), 2 ** 30);
  const [id] = c.submit([{ command: "true", taskFiles: { inputs: ["big"], ...A } }], c.lane(1));
  expect((await c.run({ command: "echo alive" })).output?.stdout).toBe("alive\n");
  c.send({ type: "cancel", attempts: [id as number] });
  expect(await c.ending(id)).toBe("returned");
  expect(out(c)).toEqual({ a: "good" });
});
