import { cpSync, utimesSync } from "node:fs";
import { join } from "node:path";
import { execa } from "execa";
import { expect, test } from "vitest";
import { cliPath, runCli, tempDir } from "./helpers.js";
import { pipeline, project, QUIET, SOURCES } from "./stale-project.js";

test("edits rerun exactly what they bear on, and plan says why", async () => {
  const { dir, run, plan, write, remove, read } = project(pipeline(), SOURCES);
  await run();
  const journal = (): string => read(".blockyard/run.yaml/journal.jsonl");
  utimesSync(join(dir, "ref"), 1000, 1000);
  expect(await plan()).toEqual({});
  expect(await run()).toEqual(QUIET);
  // The new times are on record, so the file is not read again.
  expect(journal()).toMatch(/"type":"basis","key":"index".*"ref","1:1000000:/);
  const recorded = journal().match(/"type":"basis"/g)?.length;

  remove("mid/1");
  expect(await run()).toEqual(QUIET);
  expect(journal().match(/"type":"basis"/g)).toHaveLength(recorded as number);
  write({ "in/2": "B" });
  expect(await plan()).toEqual({
    "align[s=1]": "its output mid/1 is missing, and call is to run",
    "align[s=2]": "its input in/2 has changed",
    call: "it needs align[s=1], which is to run",
  });
  expect([(await run()).ran, read("final")]).toEqual(["align1 align2 call", "RaRB"]);

  // What is made again need not come out the same, so all that used it follows.
  remove("ref.idx");
  expect(await run()).toEqual(QUIET);
  expect((await run("--rerun", "align[s=2]")).ran).toBe("align1 align2 call index");
  remove("final");
  expect((await runCli(["plan", "run.yaml"], dir)).stdout).toMatch(/Runs again +call: its output final is missing\n/);
  expect((await run()).ran).toBe("call");
  expect((await runCli(["run", "run.yaml", "--rerun", "align[s=3]"], dir)).stderr).toContain("like 'align[s=1]'");
});

test("plan names the reasons that do not lie in files, and a pattern's other matches", async () => {
  const tasks = (version: number): string => `
  broken: { run: "false" }
  edited: { run: "MARK # ${version}" }
  asked: { run: "MARK", matrix: { s: [1, 2] } }
  matching: { run: "MARK", inputs: "in/*.fq" }`;
  const { dir, plan, write, setTasks } = project(tasks(1), { "in/1.fq": "" });
  await runCli(["run", "run.yaml"], dir);
  setTasks(tasks(2));
  write({ "in/2.fq": "" });
  expect(await plan("--rerun", "asked[s=2]")).toEqual({
    broken: "it failed",
    edited: "its definition has changed",
    "asked[s=2]": "--rerun names it",
    matching: "its input in/*.fq has changed",
  });
});

test("what is merely known of is reported on every run, until it is accepted or run again", async () => {
  const tasks = (dose: number, cores: number): string => `
  matched: { run: "MARK", files: "data/{s}" }
  script: { run: "MARK; bash go.sh > made.sh", cwd: . }
  module: { call: ./f.mjs }
  cell: { run: "MARK", table: [{ s: 1, dose: ${dose}, n: ${cores} }], key: s, priority: $n }
  logged: { run: "MARK", stdout: log }`;
  const files = { "data/1": "", "data/2": "", "go.sh": "", "f.mjs": 'export { default } from "./g.mjs";' };
  const first = project(tasks(1, 1), { ...files, "g.mjs": "export default () => import.meta.url;" });
  await first.run();
  const copy = tempDir();
  cpSync(first.dir, copy, { recursive: true });
  const { run, write, remove, setTasks } = project(tasks(1, 2), {}, copy);
  expect(await run()).toEqual(QUIET);

  write({ "data/2": "x", "go.sh": "true", "g.mjs": "export default () => 2;" });
  remove("log");
  setTasks(tasks(5, 2));
  const { ran, warnings } = await run();
  expect([ran, ...warnings]).toEqual([
    "",
    expect.stringMatching(/data\/2 has changed .* --rerun 'matched\[file=data\/2,s=2\]', or keep it with --accept 'm/),
    expect.stringMatching(/go.sh has changed since script succeeded.*--rerun script.*--accept script/),
    expect.stringContaining("./f.mjs has changed since module succeeded"),
    expect.stringContaining("dose, outside `key`, has changed"),
    expect.stringContaining("log, the `stdout` of logged, is missing"),
  ]);
  expect(await run("--rerun", "script", "--accept", "cell")).toEqual({
    ran: "script",
    warnings: [warnings[0], warnings[2], warnings[4]],
  });
  expect(await run("--accept")).toEqual(QUIET);
  expect(await run()).toEqual(QUIET);
});

test("a dependant gets a missing stdout file made again, and a reason in place of a lost stream", async () => {
  const tasks = (version: number): string => `
  filed: { run: "MARK; echo 1", stdout: log }
  stored: { run: "MARK; echo 2" }
  sum: { run: "MARK; cp $BLOCKYARD_NEEDS needs # ${version}", needs: [filed, stored] }`;
  const { run, remove, read, setTasks } = project(tasks(1));
  await run();
  remove("log", ".blockyard/run.yaml/output");
  setTasks(tasks(2));
  expect(await run()).toEqual({
    ran: "filed sum",
    warnings: [expect.stringMatching(/of stored was deleted.*--rerun/)],
  });
  const { stdout, stderr, stdout_lost } = JSON.parse(read("needs").split("\n")[1] as string);
  expect([stdout, stderr, stdout_lost]).toEqual([undefined, "", "It was deleted from the run directory"]);
});

test("many finished tasks are found up to date where address space is too short for a second thread", async () => {
  const tasks = { write: { run: "echo $n", stdout: "out/$n", matrix: { n: { from: 1, to: 300 } } } };
  const dir = tempDir({ "run.yaml": JSON.stringify({ tasks }) });
  expect(await runCli(["run", "run.yaml"], dir)).toMatchObject({ exitCode: 0 });
  const limited = ["-c", 'ulimit -v 1400000; exec "$@"', "-", process.execPath, cliPath, "plan", "run.yaml"];
  expect(await execa("bash", limited, { cwd: dir, reject: false })).toMatchObject({ exitCode: 0 });
});
