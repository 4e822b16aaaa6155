import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { parse } from "csv-parse/sync";
import { execa } from "execa";
import { expect, test } from "vitest";
import { cliPath, runCli, tempDir, writeFiles } from "./helpers.js";

const FILES = {
  "run.yaml": `
tasks:
  say:
    table: words.csv
    run: echo "said $word"; if [[ $word == bad* ]]; then echo "cannot say $word" >&2; exit 3; fi
  measure:
    each: say
    needs: [say]
    call: ./measure.mjs#measure
  note:
    run: echo into a file
    stdout: notes/note.txt
`,
  "words.csv": "word\nzebra\nbad one\n=1+1\nbad two\n",
  "measure.mjs": "export const measure = ({ word }) => ({ letters: word.length, big: 2n ** 70n });",
};

test("a run with failures can be summed up, looked at and exported", async () => {
  const dir = tempDir(FILES);
  const blockyard = (command: string, ...args: string[]) => runCli([command, "run.yaml", ...args], dir);
  const output = async (command: string, ...args: string[]): Promise<string> => {
    const { stdout, stderr, exitCode } = await blockyard(command, ...args);
    expect(exitCode, stderr).toBe(0);
    return stdout;
  };
  expect(await blockyard("status")).toMatchObject({
    exitCode: 2,
    stderr: expect.stringContaining("blockyard run run.yaml"),
  });

  const run = await blockyard("run");
  expect(run.exitCode).toBe(1);
  expect(run.stdout).toMatch(/2 of say, such as .*\n(.*\n)*.*│ cannot say bad/);
  expect(run.stdout).toContain("blockyard logs run.yaml --failed");
  expect(run.stderr).not.toContain("\x1b");

  const status = JSON.parse(await output("status", "--json"));
  expect(status).toMatchObject({
    state: "finished",
    outcome: "failed",
    blocks: { submitted: 1 },
    failures: [{ count: 2 }],
  });
  expect(status.tasks).toEqual({
    total: 9,
    succeeded: 5,
    reused: 0,
    failed: 2,
    skipped: 2,
    cancelled: 0,
    running: 0,
    waiting: 0,
  });
  expect(status.node_hours).toBeGreaterThan(0);
  expect((await blockyard("status", "--watch")).exitCode).toBe(1);

  expect(await output("logs", "--failed")).toMatch(
    /bad one.*failed[\s\S]*said bad one[\s\S]*cannot say bad one[\s\S]*bad two/,
  );
  expect(await output("logs", "say[word=zebra]", "--stdout")).toBe("said zebra");
  expect(await output("logs", "note")).toContain("notes/note.txt\ninto a file");
  expect(await output("logs")).toMatch(/^\d{4}-\d\d-\d\d .* block/m);
  expect(await blockyard("logs", "sya")).toMatchObject({ exitCode: 2, stderr: expect.stringContaining("say") });
  expect(await blockyard("results", "--where", "wrod=x")).toMatchObject({
    exitCode: 2,
    stderr: expect.stringContaining("word"),
  });

  expect(JSON.parse(await output("results", "measure", "--where", "Word=zebra"))).toMatchObject({
    parameters: { word: "zebra" },
    state: "succeeded",
    value: { letters: 5, big: "1180591620717411303424" },
  });
  const table = async (): Promise<string[]> =>
    parse<Record<string, string>>(await output("results", "say", "--csv"), { columns: true }).map(
      ({ word, state, exit_code }) => `${word} ${state} ${exit_code}`,
    );
  expect(await table()).toEqual(["zebra succeeded 0", "bad one failed 3", "'=1+1 succeeded 0", "bad two failed 3"]);

  expect(await output("report")).toBe("run.report.html");
  expect(readFileSync(join(dir, "run.report.html"), "utf8")).toContain("cannot say bad");

  writeFiles(dir, { "words.csv": "word\nzebra\ngood\n=1+1\n" });
  await output("run");
  expect(await table()).toEqual(["zebra succeeded 0", "good succeeded 0", "'=1+1 succeeded 0"]);
});

test("a run that was set aside still has its long streams whole, and its tasks are chosen without the file", async () => {
  const dir = tempDir({ "run.yaml": "tasks: { long: { run: seq 300000 }, short: { run: echo hi } }" });
  await runCli(["run", "run.yaml"], dir);
  await runCli(["run", "run.yaml", "--fresh"], dir);
  const earlier = join(dir, ".blockyard/run.yaml/earlier");
  const aside = ["--run-dir", join(earlier, readdirSync(earlier)[0] as string)];
  expect((await runCli(["logs", ...aside, "long", "--stdout"], dir)).stdout.split("\n")).toHaveLength(300_000);
  expect(JSON.parse((await runCli(["results", ...aside, "short"], dir)).stdout)).toMatchObject({ task: "short" });
});

test("logs --block shows what a job wrote", async () => {
  const dir = tempDir({
    "run.yaml":
      "executors: { cpu: { provider: { type: local, worker_init: echo loading modules } } }\ntasks: { a: { run: 'true' } }",
  });
  await runCli(["run", "run.yaml"], dir);
  expect((await runCli(["logs", "run.yaml", "--block", "1"], dir)).stdout).toContain("loading modules");
});

test("on a terminal the view is redrawn in place, and gives way to the summary", async () => {
  const dir = tempDir({ "run.yaml": "tasks: { a: { matrix: { n: [1, 2] }, run: sleep 0.6 } }" });
  const env = { TERM: "xterm", NODE: process.execPath, CLI: cliPath, SHELL: "/bin/sh" };
  const command = 'stty cols 80 rows 24; exec "$NODE" "$CLI" run run.yaml';
  const { stdout } = await execa("script", ["-qec", command, "/dev/null"], { cwd: dir, env, stdin: "ignore" });
  expect(stdout).toMatch(/░+ {2}0\/2 tasks \(0%\)/);
  expect(stdout.slice(stdout.lastIndexOf("\x1b["))).toMatch(/^[^░]*Finished in .* 2 succeeded[^░]*$/);
});
