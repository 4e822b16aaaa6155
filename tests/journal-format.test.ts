import { cpSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { scanJournal } from "@blockyard/journal";
import { expect, test } from "vitest";
import { root, runCli, runProgram, tempDir, writeFiles } from "./helpers.js";

// An upgrade must not make a finished campaign run again. If these fail, change the code, never what is expected.

function identitiesIn(runDir: string): Record<string, string> {
  const identities: Record<string, string> = {};
  scanJournal(runDir, 0, (record) => {
    if (record.type === "task") identities[record.key] = record.fingerprint;
  });
  return identities;
}

test("a run that was recorded in format 1 is exported, and none of its successes is run again", async () => {
  const dir = tempDir();
  cpSync(join(root, "packages/journal/test/fixtures/version-1"), dir, { recursive: true });
  const successes = async (): Promise<string[]> => {
    const { stdout } = await runCli(["results", "--run-dir", "state"], dir);
    return stdout.split("\n").filter((line) => line.includes('"state":"succeeded"'));
  };
  const before = await successes();
  expect(new Set(before.map((line) => JSON.parse(line).task))).toEqual(new Set(["say", "measure"]));
  expect((await runCli(["run", "run.yaml", "--run-dir", "state"], dir)).stdout).toContain("1 failed");
  expect(await successes()).toEqual(before);

  // Nothing is known of its files, so they are watched only from when they are declared.
  const text = readFileSync(join(dir, "run.yaml"), "utf8");
  writeFiles(dir, { "run.yaml": text.replace("    table:", "    inputs: ref\n    table:"), ref: "1" });
  expect((await runCli(["run", "run.yaml", "--run-dir", "state"], dir)).stderr).not.toContain("Warning");
  expect(await successes()).toEqual(before);
  writeFiles(dir, { ref: "2" });
  expect((await runCli(["plan", "run.yaml", "--run-dir", "state"], dir)).stdout).toContain("its input ref has changed");
});

test("a run file's keys and fingerprints are those of format 1", async () => {
  const dir = tempDir({
    "run.yaml": `
tasks:
  full:
    table: rows.csv
    run: [echo, $x]
    init: "true"
    wrapper: [env]
    env: { B: b, A: a }
    cwd: work
    stdout: out/$id
    stderr: err/$id
  twins: { table: [{ x: a }, { x: a }, { x: ${"long".repeat(60)} }], run: "true" }
  keyed: { table: rows.csv, key: [id], run: "true" }
  lines: { commands: lines.txt }
  files: { files: "in/{sample}.fq", run: "true" }
  called: { matrix: { n: { from: 1, to: 1 } }, call: ./f.mjs#f }
`,
    "rows.csv": 'x,id\n"é ""q"",]",007\n',
    "lines.txt": "echo one\n",
    "in/s1.fq": "",
    "f.mjs": "export const f = () => 1;",
  });
  const { exitCode, stderr } = await runCli(["run", "run.yaml", "--run-dir", "state"], dir);
  expect(exitCode, stderr).toBe(0);
  expect(identitiesIn(join(dir, "state"))).toEqual({
    "called[n=1]": "hwqWxpgiF1kc5alI",
    "files[file=in/s1.fq,sample=s1]": "mNwNYfNGktGys2sk",
    'full[id=007,x="é \\"q\\",]"]': "Rx72dJ3fNlVlpEvK",
    "keyed[id=007]": "mNwNYfNGktGys2sk",
    'lines[command="echo one"]': "YyuneJoeU9Mb_FcA",
    "twins[x=a]": "mNwNYfNGktGys2sk",
    "twins[x=a]#2": "mNwNYfNGktGys2sk",
    "twins[x=longlonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglo…RIki6X98DyKHqjhR]":
      "mNwNYfNGktGys2sk",
  });
});

test("a library's fingerprints are those of format 1", async () => {
  const dir = tempDir({ "f.mjs": "export const f = () => 1;" });
  const program = `
    import { start } from "blockyard";
    const yard = await start({ runDir: "state" });
    const { f } = await yard.load(new URL("./f.mjs", import.meta.url));
    const around = { cwd: "work", env: { A: "a" }, init: "true", wrapper: ["env"], stdout: "out", stderr: "err" };
    await yard.submit((a) => 1, [1, "a", { b: [2n], c: new Map([[1, new Date(0)]]) }], { key: "inline" });
    await yard.submit(f, [1], { key: "loaded", env: { A: "a" } });
    await yard.exec("true", { key: "script" });
    await yard.exec(["echo", "a"], { key: "list", ...around });
    await yard.close();`;
  const { exitCode, stderr } = await runProgram(program, dir);
  expect(exitCode, stderr).toBe(0);
  expect(identitiesIn(join(dir, "state"))).toEqual({
    inline: "9e0XWqzVoOwxTt5aUMEisa",
    list: "IVRDIEKrC5Efh_c76xkA5s",
    loaded: "fepD3eBE6iMaxXE2AJY0z8",
    script: "qPJ-q5FVDMQf1zTiFcVTbt",
  });
});
