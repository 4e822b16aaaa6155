import { cpSync, readFileSync, renameSync, rmSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { runCli, tempDir, writeFiles } from "./helpers.js";
import { hasSshClient, sshServer } from "./ssh-server.js";

test.skipIf(!hasSshClient)("of two copies of a project with one workdir, only the first to run goes on", async () => {
  const server = await sshServer();
  const runFile = (workdir: string): string => {
    const ssh = { host: "far", config_file: server.configFile, workdir, upload: ["in"] };
    const tasks = { say: { files: "in/{n}", run: 'cat "$file" >>said' } };
    return JSON.stringify({ executors: { far: { provider: { type: "local", ssh } } }, tasks });
  };
  const [first, copy, moved] = [
    tempDir({ "run.json": runFile("work"), "in/1": "a", "in/2": "b" }),
    tempDir(),
    tempDir(),
  ];
  const run = (dir: string, ...flags: string[]) => runCli(["run", "run.json", ...flags], dir);
  const remote = (path: string): string => readFileSync(join(server.home, path), "utf8");
  await run(first, "--limit", "1");
  cpSync(first, copy, { recursive: true, preserveTimestamps: true });
  writeFiles(copy, { "in/2": "copy" });
  renameSync(first, moved);
  expect((await run(moved)).exitCode).toBe(0);

  for (const flags of [[], ["--detach"]]) {
    const { exitCode, stderr } = await run(copy, ...flags);
    expect([exitCode === 0, stderr]).toEqual([
      false,
      expect.stringContaining(`Another copy of this project (${moved})`),
    ]);
    expect([remote("work/said"), remote("work/in/2")]).toEqual(["ab", "b"]);
  }
  // Both remedies work.
  const folder = /remove (\S+) there/.exec((await run(copy)).stderr)?.[1] as string;
  expect(folder.startsWith(server.home)).toBe(true);
  rmSync(folder, { recursive: true });
  expect((await run(copy)).exitCode).toBe(0);
  writeFiles(moved, { "run.json": runFile("other"), "in/3": "c" });
  expect((await run(moved)).exitCode).toBe(0);
  expect([remote("work/said"), remote("other/said")]).toEqual(["abcopy", "c"]);
});
