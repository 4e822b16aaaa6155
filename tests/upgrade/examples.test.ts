// The programs and run files that a real release came with, and the runs that it made of them, under this build.

import { cpSync, existsSync, readdirSync, readFileSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { journalFiles } from "@blockyard/journal";
import { beforeAll, describe, expect, test } from "vitest";
import { expectNoProcesses, runCli, runProgram, tempDir } from "../helpers.js";
import { json } from "../recovery-project.js";
import { type Running, runDirIn } from "../recovery-scenarios.js";
import { buildRelease, RELEASES } from "./releases.js";

function resultFiles(dir: string): Record<string, string> {
  const entries = readdirSync(join(dir, "results"), { recursive: true, withFileTypes: true });
  const paths = entries.filter((entry) => entry.isFile()).map(({ parentPath, name }) => join(parentPath, name));
  return Object.fromEntries(paths.map((path) => [path.slice(dir.length), readFileSync(path, "utf8")]));
}

async function rowsOf(running: Running): Promise<unknown[]> {
  const { stdout, stderr, exitCode } = await running;
  expect(exitCode, stderr).toBe(0);
  return stdout.split("\n").map((line) => JSON.parse(line));
}

describe.each(RELEASES)("what came with $commit", (release) => {
  let installed: string;
  beforeAll(async () => {
    installed = await buildRelease(release);
  });

  function released(args: string[], dir: string): Running {
    const cli = JSON.stringify(join(installed, "dist/cli.js"));
    return runProgram(`process.argv.push(...${JSON.stringify(args)}); await import(${cli});`, dir);
  }

  function copyOf(example: string): string {
    const dir = tempDir();
    cpSync(join(installed, "examples", example), dir, { recursive: true });
    return dir;
  }

  test("each run file is planned as the same number of tasks", async () => {
    const all = readdirSync(join(installed, "examples"), { recursive: true, encoding: "utf8" });
    const runFiles = all.filter((path) => path.endsWith(".yaml"));
    expect(runFiles.length).toBeGreaterThan(10);
    for (const path of runFiles) {
      const [dir, args] = [copyOf(dirname(path)), ["plan", basename(path), "--json"]];
      const [then, now] = await Promise.all([json(released(args, dir)), json(runCli(args, dir))]);
      expect(then.tasks, path).toBeGreaterThan(0);
      expect(now.tasks, path).toBe(then.tasks);
    }
  }, 300_000);

  test.each(["molecules", "reads"])("the %s campaign gives the same files, and its stored run stands", async (name) => {
    const [stored, fresh] = [copyOf(name), copyOf(name)];
    const run = ["run", "campaign.yaml", "--json"];
    const [then, now] = await Promise.all([json(released(run, stored)), json(runCli(run, fresh))]);
    const { total } = then.tasks as { total: number };
    expect(now.tasks).toMatchObject({ total, succeeded: total, reused: 0 });
    expect(resultFiles(fresh)).toEqual(resultFiles(stored));

    const results = ["results", "campaign.yaml", "--stdout"];
    const rows = await rowsOf(released(results, stored));
    expect((await json(runCli(run, stored))).tasks).toMatchObject({ total, reused: total });
    expect(await rowsOf(runCli(results, stored))).toMatchObject(rows);
    expect((await runCli(["report", "campaign.yaml"], stored)).exitCode).toBe(0);
    for (const dir of [stored, fresh]) await expectNoProcesses(dir);
  });

  test.each([
    ["adaptive", /^integral (3\.14111\d)\d+\nexact +\1/m],
    ["demo", /^Critical temperature: 2\.[23]\d+ /m],
  ])("the %s program runs", async (name, answer) => {
    const dir = copyOf(name);
    const { exitCode, stdout, stderr } = await runProgram(`await import("./${name}.mjs");`, dir);
    expect(exitCode, stderr).toBe(0);
    expect(stdout).toMatch(answer);
    await expectNoProcesses(dir);
  });

  test("a run that is large enough for an index passes back and forth between the two", async () => {
    const tasks = {
      first: { call: "./f.mjs#first", matrix: { n: { from: 1, to: 3000 } } },
      last: { call: "./f.mjs#last", needs: ["first"] },
    };
    const dir = tempDir({
      "run.yaml": JSON.stringify({ tasks }),
      "f.mjs": `export const first = ({ n }) => ({ n });
        export const last = (_, needs) => needs.reduce((sum, { value }) => sum + value.n, 0);`,
    });
    const run = ["run", "run.yaml", "--json"];
    const allReused = { tasks: { total: 3001, reused: 3001 } };
    await json(released(run, dir));
    expect(await json(runCli(run, dir))).toMatchObject(allReused);
    expect(existsSync(journalFiles.index(runDirIn(dir)))).toBe(true);
    // The second starts a journal of its own, and an early release leaves the old one's index beside that.
    for (const flags of [["--rerun", "last"], ["--fresh"]]) {
      await json(released([...run, ...flags], dir));
      const rows = await rowsOf(released(["results", "run.yaml"], dir));
      expect(rows.at(-1)).toMatchObject({ value: (3000 * 3001) / 2 });
      expect(await rowsOf(runCli(["results", "run.yaml"], dir))).toMatchObject(rows);
      expect(await json(runCli(run, dir))).toMatchObject(allReused);
    }
  }, 300_000);
});
