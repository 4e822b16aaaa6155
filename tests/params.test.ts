import { readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { expectNoProcesses, runCli, tempDir, writeFiles } from "./helpers.js";
import { hasSshClient, sshServer } from "./ssh-server.js";

const PIPELINE = `params: { reference: 007, depth: 1, sheet: one.csv }
tasks:
  align:
    table: $sheet
    run: echo "align $sample $reference" >> ran; test ! -e broken
  filter:
    run: echo "filter $depth" >> ran
  script:
    run: ./script
  narrow:
    run: ./script narrow
    params: [reference]
`;

test("--set reruns the tasks that could see the parameter, and is not forgotten in silence", async () => {
  const script = '#!/bin/sh\necho "${1:-script} ${depth:-none}" >> ran\n';
  const dir = tempDir({ "run.yaml": PIPELINE, "one.csv": "sample\na\n", "two.csv": "sample\na\nb\n", script });
  const run = async (...flags: string[]) => {
    writeFiles(dir, { ran: "" });
    const { exitCode, stdout, stderr } = await runCli(["run", "run.yaml", ...flags], dir);
    return { exitCode, said: stderr + stdout, ran: readFileSync(join(dir, "ran"), "utf8").split("\n").sort().slice(1) };
  };
  expect((await run()).ran).toEqual(["align a 007", "filter 1", "narrow none", "script 1"]);
  expect((await run("--set", "depth=2", "--set", "sheet=two.csv")).ran).toEqual([
    "align b 007",
    "filter 2",
    "script 2",
  ]);
  const results = await runCli(["results", "run.yaml", "filter"], dir);
  expect(JSON.parse(results.stdout)).toMatchObject({ key: "filter", parameters: { depth: "2" } });
  expect((await runCli(["status", "run.yaml"], dir)).stdout).toContain("--set depth=2 --set sheet=two.csv");

  writeFiles(dir, { broken: "" });
  const failed = await run("--set", "reference=a b");
  expect(failed.ran).toEqual(["align a a b", "filter 1", "narrow none", "script 1"]);
  expect(failed.said).toMatch(/The last run had --set depth=2.*blockyard run run.yaml --set 'reference=a b'/s);
  rmSync(join(dir, "broken"));
  expect(await run()).toMatchObject({ exitCode: 2, ran: [], said: expect.stringContaining("--set reference=007") });
  expect(await run("--set", "reference=a b", "--detach")).toMatchObject({ exitCode: 0 });
  expect((await runCli(["status", "run.yaml", "--watch"], dir)).exitCode).toBe(0);
  expect(readFileSync(join(dir, "ran"), "utf8")).toBe("align a a b\n");
});

test.skipIf(!hasSshClient)("--set goes with a run that is detached to a host, and comes home with it", async () => {
  const server = await sshServer();
  const ssh = { host: "far", config_file: server.configFile, workdir: "work" };
  const tasks = { t: { table: "$sheet", run: "echo $sample >> ran" } };
  const runFile = { params: { sheet: "one.csv" }, executors: { far: { provider: { type: "local", ssh } } }, tasks };
  const dir = tempDir({ "run.json": JSON.stringify(runFile), "one.csv": "sample\na\n", "two.csv": "sample\nb\n" });
  const detached = await runCli(["run", "run.json", "--detach", "--set", "sheet=two.csv"], dir);
  expect(detached.exitCode, detached.stderr).toBe(0);
  await expectNoProcesses(server.home);
  expect((await runCli(["run", "run.json"], dir)).stderr).toContain("The last run had --set sheet=two.csv");
  expect(readFileSync(join(server.home, "work/ran"), "utf8")).toBe("b\na\n");
});

const VALUES = `tasks:
  good:
    run: |
      echo '{"e": -1.5, "spread": NaN, "id": 12345678901234567890, "note": "NaN -Infinity"}'
    value: json
  filed: { run: echo 7, stdout: out/filed.json, value: json }
  long: { run: 'echo "[$(seq -s, 300000)]"', value: json }
  retried: { run: 'test "$BLOCKYARD_ATTEMPT" = 1 || echo true', value: json, retries: 1 }
  chatty: { run: 'echo Loading; echo 1', value: json }
  dict: { run: "echo \\"{'e': 1}\\"", value: json }
  sum: { call: ./sum.mjs, needs: [good, filed, long, retried] }
`;

test("value: json makes stdout the value, wherever it went, or fails the task", async () => {
  const sum = "export default (_, [a, b, c, d]) => ({ sum: a.value.e + b.value + c.value.length + d.value })";
  const dir = tempDir({ "a*b/run.yaml": VALUES, "a*b/sum.mjs": sum });
  const { exitCode, stdout } = await runCli(["run", "a*b/run.yaml"], dir);
  expect(exitCode).toBe(1);
  expect(stdout).toMatch(/chatty.*stdout is not JSON.*Loading/s);
  expect(stdout).toMatch(/dict.*json\.dumps/s);
  expect(stdout).toContain("5 succeeded, 2 failed");
  const csv = (await runCli(["results", "a*b/run.yaml", "good", "--csv"], dir)).stdout;
  expect(csv).toMatch(/value\.e,value\.spread,value\.id,value\.note,.*,-1\.5,NaN,12345678901234567890,NaN -Infinity,/s);
  expect(JSON.parse((await runCli(["results", "a*b/run.yaml", "sum"], dir)).stdout).value).toEqual({ sum: 300006.5 });
});
