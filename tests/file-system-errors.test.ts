import { readFileSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { runCli, tempDir } from "./helpers.js";
import { expectFile } from "./library-yards.js";

const RUN = `
tasks:
  first: { run: "touch started; until [ -e go ]; do sleep 0.05; done; echo first >> ran" }
  second: { needs: [first], run: "echo second >> ran" }`;

test("a run whose lock cannot be listed for a while says so, and ends with each task done once", async () => {
  const dir = tempDir({ "run.yaml": RUN });
  const [lock, away] = [join(dir, "record/lock"), join(dir, "away")];
  const running = runCli(["run", "run.yaml", "--run-dir", "record"], dir);
  let said = "";
  running.stderr?.on("data", (text: Buffer) => (said += text));
  await expectFile(dir, "started");

  // The coordinator must not see the moment in which the folder is not there at all.
  const whilePaused = (action: () => void): void => {
    running.kill("SIGSTOP");
    action();
    running.kill("SIGCONT");
  };
  whilePaused(() => {
    renameSync(lock, away);
    writeFileSync(lock, "");
  });
  await expect.poll(() => said).toMatch(/ENOTDIR.*Trying again/);
  writeFileSync(join(dir, "go"), "");
  await expectFile(dir, "ran");
  whilePaused(() => {
    rmSync(lock);
    renameSync(away, lock);
  });

  expect((await running).exitCode, said).toBe(0);
  expect(readFileSync(join(dir, "ran"), "utf8")).toBe("first\nsecond\n");
});

test("a run directory with a backslash, from which Node loads nothing, is refused before a block is asked for", async () => {
  const dir = tempDir({ "run.yaml": "tasks: { one: { run: hostname } }" });
  const { exitCode, stdout, stderr } = await runCli(["run", "run.yaml", "--run-dir", "a\\b", "--json"], dir);
  expect(stderr).toMatch(/has a backslash. Rename the folder/);
  expect(exitCode).not.toBe(0);
  expect(JSON.parse(stdout).blocks.submitted).toBe(0);
});
