import { cpSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { expect, test } from "vitest";
import { expectNoProcesses, root, runCli, tempDir } from "./helpers.js";

const examples = join(root, "examples");
const runFiles = readdirSync(examples, { recursive: true, encoding: "utf8" }).filter((path) => /\.ya?ml$/.test(path));

/** Those that need no scheduler, host or MPI, with what a file must then hold. */
const RESULTS: Record<string, [file: string, text: RegExp]> = {
  // The textbook value: 8 beta, with a gap of 2.
  "molecules/campaign.yaml": ["results/summary.csv", /^benzene,succeeded,8\.000,2\.000$/m],
  "reads/campaign.yaml": ["results/gc.tsv", /^sample\treads\tgc\n(\w+\t\d+\t0\.\d+\n){3}$/],
  // The floor of the valley.
  "gpu-sweep/sweep.yaml": ["results/final.tsv", /^0\.000000\t[\d.]+\t[\d.]+\tGPU [01]\n$/],
};

/** The examples that are programs, each with the test that runs it. */
const PROGRAMS: Record<string, string> = {
  "active-learning": "python/tests/test_programs.py",
  adaptive: "tests/scheduling.test.ts",
  demo: "tests/library-exit.test.ts",
  "own-provider": "tests/manual.test.ts",
};

test("every example has a run file, or a test that runs its program", () => {
  const tested = new Set([...runFiles.map(dirname), ...Object.keys(PROGRAMS)]);
  const folders = readdirSync(examples).filter((name) => !name.startsWith("."));
  expect(folders.sort()).toEqual([...tested].sort());
  expect(runFiles).toEqual(expect.arrayContaining(Object.keys(RESULTS)));
  for (const [folder, file] of Object.entries(PROGRAMS)) {
    expect(readFileSync(join(root, file), "utf8")).toContain(`examples/${folder}/`);
  }
});

test.each(runFiles)("%s is planned, and run if this machine is all that it needs", async (path) => {
  const dir = tempDir();
  const isSource = (from: string): boolean => ![".blockyard", "results"].includes(basename(from));
  cpSync(join(examples, dirname(path)), dir, { recursive: true, filter: isSource });
  const planned = await runCli(["plan", basename(path), "--json"], dir);
  expect(planned.exitCode, planned.stderr).toBe(0);
  const { tasks, executors } = JSON.parse(planned.stdout);
  expect(tasks).toBeGreaterThan(0);

  const pools: { type: string; host: string }[] = Object.values(executors);
  const result = RESULTS[path];
  expect(result !== undefined).toBe(pools.every(({ type, host }) => type === "local" && host === "this machine"));
  if (!result) return;
  const ran = await runCli(["run", basename(path), "--json"], dir);
  expect(ran.exitCode, ran.stderr).toBe(0);
  expect(JSON.parse(ran.stdout).tasks.succeeded).toBe(tasks);
  const [file, text] = result;
  expect(readFileSync(join(dir, file), "utf8")).toMatch(text);
  await expectNoProcesses(dir);
});

test("the laptop example's fit follows an edit of the file that it reads", async () => {
  const dir = tempDir();
  cpSync(join(examples, "laptop"), dir, { recursive: true });
  const text = readFileSync(join(dir, "decay.yaml"), "utf8");
  writeFileSync(join(dir, "here.yaml"), text.slice(text.indexOf("tasks:")));
  expect((await runCli(["run", "here.yaml"], dir)).exitCode).toBe(0);
  writeFileSync(join(dir, "results/n13.net"), "0 100\n5 50\n");
  expect((await runCli(["plan", "here.yaml"], dir)).stdout).toContain("its input results/n13.net has changed");
});
