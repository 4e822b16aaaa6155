import { cpSync, readdirSync, readFileSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { expect, test } from "vitest";
import { expectNoProcesses, root, runCli, tempDir } from "./helpers.js";

const examples = join(root, "examples");
const runFiles = readdirSync(examples, { recursive: true, encoding: "utf8" }).filter((path) => /\.ya?ml$/.test(path));

/** Those that need no scheduler, host or MPI, with a line that a file must then hold. */
const RESULTS: Record<string, [file: string, line: RegExp]> = {
  // The textbook value: 8 beta, with a gap of 2.
  "molecules/campaign.yaml": ["results/summary.csv", /^benzene,succeeded,8\.000,2\.000$/m],
  "reads/campaign.yaml": ["results/gc.tsv", /^sample\treads\tgc\n(\w+\t\d+\t0\.\d+\n){3}$/],
};

test("every expected result belongs to an example", () => {
  expect(runFiles).toEqual(expect.arrayContaining(Object.keys(RESULTS)));
});

test.each(runFiles)("%s is planned, and run if this machine is all that it needs", async (path) => {
  const dir = tempDir();
  cpSync(join(examples, dirname(path)), dir, { recursive: true, filter: (from) => basename(from) !== ".blockyard" });
  const planned = await runCli(["plan", basename(path), "--json"], dir);
  expect(planned.exitCode, planned.stderr).toBe(0);
  const { tasks, executors } = JSON.parse(planned.stdout);
  expect(tasks).toBeGreaterThan(0);

  const pools: { type: string; host: string }[] = Object.values(executors);
  const here = pools.every(({ type, host }) => type === "local" && host === "this machine");
  if (!RESULTS[path] && (!here || /"request": "\d+ process/.test(planned.stdout))) return;
  const ran = await runCli(["run", basename(path), "--json"], dir);
  expect(ran.exitCode, ran.stderr).toBe(0);
  expect(JSON.parse(ran.stdout).tasks.succeeded).toBe(tasks);
  const [file, line] = RESULTS[path] ?? [];
  if (file && line) expect(readFileSync(join(dir, file), "utf8")).toMatch(line);
  await expectNoProcesses(dir);
});
