// A task whose fingerprint changes runs again when its run is resumed. These values are those of commit 8a651c5.
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { runCli, runProgram, tempDir } from "./helpers.js";

function fingerprintsIn(runDir: string): Record<string, string> {
  const lines = readFileSync(join(runDir, "journal.jsonl"), "utf8").trim().split("\n");
  const tasks = lines.map((line) => JSON.parse(line)).filter(({ type }) => type === "task");
  return Object.fromEntries(tasks.map(({ key, fingerprint }) => [key, fingerprint]));
}

const PROGRAM = `
  import { start } from "blockyard";
  const yard = await start({ runDir: "run" });
  const env = { A: "1" };
  await yard.submit((a) => a, [1, "x", undefined], { key: "small" });
  await yard.submit((a) => a, [new Map([[1n, Float64Array.of(2)]])], { key: "cloned", env, cwd: "sub" });
  await yard.exec(["echo", "a"], { key: "list" });
  await yard.exec("echo $A", { key: "script", env, init: "true", stdout: "out.txt" });
  await yard.close();`;

const RUN_FILE = `
tasks:
  script: { run: echo $A, env: { A: "1" }, init: "true" }
  call: { call: "./f.mjs#f" }
`;

test("the library's calls and commands keep their fingerprints", async () => {
  const dir = tempDir();
  expect(await runProgram(PROGRAM, dir)).toMatchObject({ exitCode: 0 });
  expect(fingerprintsIn(join(dir, "run"))).toEqual({
    small: "UcNERrRxCJ0PXt0aqVSHZZ",
    cloned: "d8WVF00BH7Hk36vayVoTLI",
    list: "H2S5SHkUD2X-UPJyXwrytU",
    script: "9gmbHzitXLNi6m3Fgpy97K",
  });
});

test("a run file's calls and commands keep their fingerprints", async () => {
  const dir = tempDir({ "run.yaml": RUN_FILE, "f.mjs": "export const f = () => 1;\n" });
  expect(await runCli(["run", "run.yaml"], dir)).toMatchObject({ exitCode: 0 });
  expect(fingerprintsIn(join(dir, ".blockyard/run.yaml"))).toEqual({
    script: "QwTkhuqxwrohnCaF",
    call: "hwqWxpgiF1kc5alI",
  });
});
