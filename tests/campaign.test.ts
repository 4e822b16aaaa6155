import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { stringify } from "csv-stringify/sync";
import { execa } from "execa";
import { expect, test } from "vitest";
import { cliPath, expectNoProcesses, runCli, tempDir, writeFiles } from "./helpers.js";
import { jsonLines, PIPELINE_FILES, PIPELINE_FIX, PIPELINE_RUNS, PIPELINE_TASKS, PIPELINE_VALUES } from "./pipeline.js";

const workers = (count: number): string =>
  `executors: { here: { provider: { type: local, cores_per_node: ${count}, oversubscribe: true } } }\n`;

function read(dir: string, name: string): string {
  return existsSync(join(dir, name)) ? readFileSync(join(dir, name), "utf8") : "";
}

async function json(command: string, dir: string, ...flags: string[]) {
  const { exitCode, stdout, stderr } = await runCli([command, "run.yaml", "--json", ...flags], dir);
  expect(stdout, stderr).not.toBe("");
  return { exitCode, ...JSON.parse(stdout) };
}

test("a three-stage pipeline with failing rows; after the fix, only those and their dependants run", async () => {
  const dir = tempDir({ ...PIPELINE_FILES, "run.yaml": PIPELINE_TASKS });
  const tasks = { total: 9, succeeded: 4, reused: 0, failed: 2, skipped: 3, cancelled: 0, running: 0, waiting: 0 };
  expect(await json("run", dir)).toMatchObject({
    exitCode: 1,
    tasks,
    blocks: { submitted: 1 },
    node_hours: expect.any(Number),
  });
  expect(await json("plan", dir)).toMatchObject({ tasks: 9, done: 4, failed: 2, new: 3, to_run: 5 });

  writeFiles(dir, { ...PIPELINE_FIX, "samples.csv": "factor,sample\n1000,d\n100,c\n10,b\n1,a\n" });
  expect(await json("run", dir)).toMatchObject({ exitCode: 0, tasks: { total: 9, succeeded: 9, reused: 4 } });
  expect(jsonLines(read(dir, "collected.jsonl")).map(({ value }) => value)).toEqual(PIPELINE_VALUES.toReversed());
  expect(await json("run", dir)).toMatchObject({ exitCode: 0, tasks: { reused: 9 }, blocks: { submitted: 2 } });
  for (const [task, runs] of Object.entries(PIPELINE_RUNS)) expect(read(dir, `ran/${task}`).length, task).toBe(runs);
  await expectNoProcesses(dir);
});

test("values reach a script, a list and a function as the text that was typed", async () => {
  const values = [
    "$(touch hacked)",
    'a"; b',
    "`touch hacked`",
    "$value ${id}",
    "it's\ntwo lines",
    " 007 ",
    "*",
    "-n",
    "\\",
    "",
  ];
  const dir = tempDir({
    "t.csv": stringify(
      values.map((value, id) => ({ id, value })),
      { header: true, quoted: true },
    ),
    "save.mjs": 'import fs from "node:fs"; export default ({ id, value }) => fs.writeFileSync("call-" + id, value);',
    "run.yaml": `tasks:
  script: { table: t.csv, run: printf %s "$value", stdout: script-$id }
  list: { table: t.csv, run: [printf, "%s", $value], stdout: list-$id }
  env: { table: t.csv, run: printf %s "$COPY", env: { COPY: $value }, stdout: env-$id }
  call: { table: t.csv, call: ./save.mjs }`,
  });
  expect(await json("run", dir)).toMatchObject({ exitCode: 0 });
  for (const form of ["script", "list", "env", "call"])
    expect(values.map((_, id) => read(dir, `${form}-${id}`))).toEqual(values);
  expect(existsSync(join(dir, "hacked"))).toBe(false);
});

test("parameters with names that shell code likes to use arrive, and disturb nothing", async () => {
  const names =
    "path home status line command cmd cwd dir env i id name out pid code script stdout args key value".split(" ");
  const dir = tempDir({
    "t.csv": `${names.join()}\n${names.map((name) => `${name}!`).join()}\n`,
    "run.yaml": `tasks:\n  a:\n    table: t.csv\n    matrix: { n: [1, 2] }\n    run: printenv ${names.join(" ")}\n    stdout: $n.txt`,
  });
  expect(await json("run", dir)).toMatchObject({ exitCode: 0 });
  expect(read(dir, "2.txt")).toBe(names.map((name) => `${name}!\n`).join(""));
});

test("paths are relative to the run file, wherever it is run from, and missing folders are made", async () => {
  const dir = tempDir({
    "my work/in/x.dat": "data",
    "my work/list.txt": "echo one > one.txt\n",
    "my work/run.yaml": `tasks:
  a: { files: "in/{n}.dat", cwd: scratch/$n, run: 'pwd; cat "../../$file"', stdout: logs/deep/$n.txt }
  b: { commands: list.txt }`,
  });
  expect((await runCli(["run", "my work/run.yaml"], dir)).exitCode).toBe(0);
  expect(read(dir, "my work/logs/deep/x.txt")).toBe(`${dir}/my work/scratch/x\ndata`);
  expect(read(dir, "my work/one.txt")).toBe("one\n");
  expect(existsSync(join(dir, "my work/.blockyard/run.yaml"))).toBe(true);
});

test("init runs once per warm shell, and a wrapper gets the parameters through", async () => {
  const dir = tempDir({
    "box.sh": '#!/bin/sh\nexport BOXED=yes\nexec "$@"\n',
    "run.yaml": `${workers(1)}tasks:
  a:
    matrix: { n: { from: 1, to: 5 } }
    init: echo "x$never_set" >> inits; export TOOL=ready
    wrapper: [./box.sh]
    run: echo "$TOOL $BOXED $n" >> seen`,
  });
  expect(await json("run", dir)).toMatchObject({ exitCode: 0 });
  expect(read(dir, "inits")).toBe("x\n");
  expect(read(dir, "seen")).toBe([1, 2, 3, 4, 5].map((n) => `ready yes ${n}\n`).join(""));
});

test("a cell that is edited, run and changed back runs again, since its output file was written over", async () => {
  const dir = tempDir({ "run.yaml": "tasks: { a: { table: t.csv, run: echo $n, stdout: $name.out } }" });
  for (const rows of ["x,1\ny,1", "x,2", "x,1\ny,1"]) {
    writeFiles(dir, { "t.csv": `name,n\n${rows}\n` });
    expect((await json("run", dir)).exitCode).toBe(0);
  }
  expect(read(dir, "x.out")).toBe("1\n");
  expect((await runCli(["status", "run.yaml", "--json"], dir)).stdout).toMatch(/"reused": ?1,/);
  expect(await json("plan", dir)).toMatchObject({ done: 2 });
});

test("--limit, --where, --rerun and --fresh choose what runs", async () => {
  const dir = tempDir({
    "run.yaml": `${workers(1)}tasks: { a: { matrix: { n: { from: 1, to: 5 } }, run: printf $n >> ran } }`,
  });
  expect(await json("run", dir, "--limit", "2")).toMatchObject({ exitCode: 0, tasks: { total: 2, succeeded: 2 } });
  await json("run", dir, "--where", "n=5", "--where", "n=1");
  await json("run", dir, "--rerun", "a", "--where", "n=2");
  expect(await json("run", dir)).toMatchObject({ tasks: { total: 5, reused: 3 } });
  expect((await runCli(["run", "run.yaml", "--fresh", "--where", "n=9"], dir)).exitCode).toBe(2);
  expect(await json("plan", dir)).toMatchObject({ done: 5 });
  expect(await json("run", dir, "--fresh")).toMatchObject({ tasks: { succeeded: 5, reused: 0 } });
  expect(read(dir, "ran")).toBe("12523412345");
});

test.each([
  ["--fail-fast", "", ["--fail-fast"], 1],
  ["max_failures", "max_failures: 3\n", [], 3],
])("%s stops early and ends what is running", async (_, top, flags, failed) => {
  const dir = tempDir({
    "run.yaml": `${top}${workers(4)}tasks:
  slow: { run: sleep 600 }
  bad: { matrix: { n: { from: 1, to: ${failed} } }, run: exit 1 }
  after: { needs: slow, run: touch after }`,
  });
  expect(await json("run", dir, ...flags)).toMatchObject({ exitCode: 1, tasks: { failed, cancelled: 2, waiting: 0 } });
  await expectNoProcesses(dir);
});

const GATED = `${workers(1)}tasks:
  first: { run: printf 1 >> ran }
  second: { needs: first, run: 'printf 2 >> ran; until [ -e go ]; do sleep 0.05; done' }
  third: { needs: second, run: printf 3 >> ran }`;

test("Ctrl-C exits 130 and leaves no process, and the next run resumes", async () => {
  const dir = tempDir({ "run.yaml": GATED });
  const running = runCli(["run", "run.yaml", "--json"], dir);
  await expect.poll(() => read(dir, "ran")).toBe("12");
  running.kill("SIGINT");
  const { exitCode, stdout } = await running;
  expect([exitCode, JSON.parse(stdout).tasks]).toMatchObject([
    130,
    { succeeded: 1, failed: 0, skipped: 0, cancelled: 2 },
  ]);
  await expectNoProcesses(dir);
  writeFiles(dir, { go: "" });
  expect(await json("run", dir)).toMatchObject({ exitCode: 0, tasks: { reused: 1 } });
  expect(read(dir, "ran")).toBe("1223");
});

test("a dependant that was running when the coordinator was killed is not run again", async () => {
  const dir = tempDir({ "run.yaml": GATED });
  const running = runCli(["run", "run.yaml"], dir);
  await expect.poll(() => read(dir, "ran")).toBe("12");
  running.kill("SIGKILL");
  await running;
  writeFiles(dir, { go: "" });
  expect(await json("run", dir)).toMatchObject({ exitCode: 0, tasks: { succeeded: 3 } });
  expect(read(dir, "ran")).toBe("123");
  await expectNoProcesses(dir);
});

test("a budget that is spent exits 3, and raising it resumes", async () => {
  const file = (hours: number): string => `executors:
  here: { provider: { type: local, walltime: 1h }, scaling: { max_node_hours: ${hours} } }
tasks:
  a: { matrix: { n: [1, 2] }, run: "true", resources: { walltime: 30m } }
  b: { needs: a, allow_failed_needs: true, run: "true" }`;
  const dir = tempDir({ "run.yaml": file(0.1) });
  expect(await json("run", dir)).toMatchObject({ exitCode: 3, tasks: { succeeded: 0, failed: 0, waiting: 3 } });
  writeFiles(dir, { "run.yaml": file(5) });
  expect(await json("run", dir)).toMatchObject({ exitCode: 0, tasks: { succeeded: 3 } });
});

test("many more tasks than the coordinator is handed at once each run once", async () => {
  const dir = tempDir({
    "f.mjs":
      "export const square = ({ n }) => n * n; export const sum = (_, all) => all.reduce((s, { value }) => s + value, 0);",
    "run.yaml": `tasks:
  square: { call: ./f.mjs#square, matrix: { n: { from: 1, to: 20000 } } }
  sum: { call: ./f.mjs#sum, needs: square }
  show: { run: cat "$BLOCKYARD_NEEDS", needs: sum, stdout: sum.jsonl }`,
  });
  expect(await json("run", dir)).toMatchObject({ exitCode: 0, tasks: { total: 20_002, succeeded: 20_002 } });
  expect(jsonLines(read(dir, "sum.jsonl"))).toMatchObject([{ value: (20_000 * 20_001 * 40_001) / 6 }]);
});

test("a journal that can grow no more stops the run cleanly, and what it holds is reused", async () => {
  const dir = tempDir({
    "f.mjs": "export default () => 1;",
    "run.yaml": `tasks: { a: { call: ./f.mjs, matrix: { pad: [${"x".repeat(1000)}], n: { from: 1, to: 8000 } } } }`,
  });
  // A limit on the size of files fails a write as a full disk does, and needs no root.
  const limited = ["-c", 'ulimit -f 3000; exec "$@"', "bash", process.execPath, cliPath, "run", "run.yaml"];
  const { exitCode, stderr } = await execa("bash", limited, { cwd: dir, reject: false });
  expect([exitCode, stderr]).toEqual([1, expect.stringMatching(/^error: Cannot record the run.*run again to resume/m)]);
  expect(stderr).not.toMatch(/^\s+at /m);
  await expectNoProcesses(dir);
  const { tasks } = await json("run", dir);
  expect(tasks.succeeded).toBe(8000);
  expect(tasks.reused).toBeGreaterThan(1000);
});
