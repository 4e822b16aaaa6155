import { readFileSync } from "node:fs";
import { join } from "node:path";
import type { StartOptions, Yard } from "blockyard";
import { expect, test } from "vitest";
import { expectNoProcesses, runCli, runProgram, tempDir, writeFiles } from "./helpers.js";
import { collect, expectFile, failureWith, startIn, twoWorkers } from "./library-yards.js";

/** Notes each call in a file, and fails for the name "bad" until there is a file called "fixed". */
function measure(name: string): Map<string, number> {
  const { appendFileSync, existsSync } = process.getBuiltinModule("node:fs");
  appendFileSync("calls", `${name}\n`);
  if (name === "bad" && !existsSync("fixed")) throw new Error("bad input");
  return new Map([[name, name.length]]);
}

const callsIn = (dir: string): string[] => readFileSync(join(dir, "calls"), "utf8").trim().split("\n").sort();
const resume = (dir: string, options?: StartOptions): Promise<Yard> =>
  startIn(dir, { runDir: join(dir, "run"), ...options });

test("a second run does only what is new, changed or failed", async () => {
  const dir = tempDir();
  const first = await resume(dir);
  const keyed = Object.entries({ kept: "kept", changed: "before", failed: "bad" });
  await Promise.allSettled(keyed.map(([key, name]) => first.submit(measure, [name], { key })));
  await first.close();

  writeFiles(dir, { fixed: "", calls: "" });
  const second = await resume(dir);
  const values = await Promise.all([
    second.submit(measure, ["kept"], { key: "kept", retries: 3, resources: { cores: 2 } }),
    second.submit(measure, ["after"], { key: "changed" }),
    second.submit(measure, ["bad"], { key: "failed" }),
    second.submit(measure, ["new"], { key: "new" }),
  ]);
  expect(values[0]).toEqual(new Map([["kept", 4]]));
  expect(callsIn(dir)).toEqual(["after", "bad", "new"]);
  expect(second.status().tasks).toMatchObject({ total: 4, succeeded: 4, reused: 1 });
});

test("a run with nothing left to do rents nothing, and `fresh` starts anew", async () => {
  const dir = tempDir();
  const runAll = async (options?: StartOptions): Promise<unknown[]> => {
    const yard = await resume(dir, options);
    const earlierBlocks = yard.status().blocks.length;
    const values = await collect(yard.map(measure, ["a", "b"], { key: (name) => name }));
    const output = await yard.exec("echo c | tee -a calls", { key: "command" });
    await yard.close();
    return [values, output, yard.status().blocks.length - earlierBlocks];
  };
  const [values, output] = await runAll();
  expect(await runAll()).toEqual([values, output, 0]);
  expect(callsIn(dir)).toEqual(["a", "b", "c"]);
  await runAll({ fresh: true });
  expect(callsIn(dir)).toHaveLength(6);
});

test("a key in use, and a run directory in use, are refused", async () => {
  const dir = tempDir();
  const yard = await resume(dir);
  void yard.exec("sleep 600", { key: "a" });
  await expect(yard.exec("true", { key: "a" })).rejects.toMatchObject(failureWith("INVALID_TASK", /"a"/));
  await expect(resume(dir)).rejects.toMatchObject(failureWith("RUN_LOCKED"));
});

test("a task that was running when the program was killed is taken over, not repeated", async () => {
  const dir = tempDir();
  const program = `
    import { start } from "blockyard";
    const yard = await start({ runDir: "run", executors: { local: ${JSON.stringify(twoWorkers)} } });
    const command = "echo slow >> calls; until [ -e go ]; do sleep 0.05; done; echo done";
    process.stdout.write((await yard.exec(command, { key: "slow" })).stdout);
    await yard.close();`;
  const killed = runProgram(program, dir);
  await expectFile(dir, "calls");
  killed.kill("SIGKILL");
  await killed;
  writeFiles(dir, { go: "" });
  expect(await runProgram(program, dir)).toMatchObject({ exitCode: 0, stdout: "done", stderr: "" });
  expect(callsIn(dir)).toEqual(["slow"]);
  await expectNoProcesses(dir);
});

test.each(["alive", "killed"])("`blockyard cancel` ends the blocks of a program that is %s", async (state) => {
  const dir = tempDir();
  const running = runProgram(
    `import { start } from "blockyard";
    const yard = await start({ runDir: "run", executors: { twoWorkers: ${JSON.stringify(twoWorkers)} } });
    await yard.exec("touch started; sleep 600").catch((error) => console.log(error.code));`,
    dir,
  );
  await expectFile(dir, "started");
  if (state === "killed") {
    running.kill("SIGKILL");
    await running;
  }
  expect(await runCli(["cancel", "--run-dir", "run"], dir)).toMatchObject({ exitCode: 0 });
  expect((await running).stdout).toBe(state === "alive" ? "CANCELLED" : "");
  await expectNoProcesses(dir);
});

test.each([
  [false, "succeeded"],
  [true, "failed"],
])("a command that exits 1 with reject: %s leaves the run %s", async (reject, outcome) => {
  const dir = tempDir();
  const runDir = join(dir, "run");
  const yard = await startIn(dir, { runDir });
  await yard.exec("exit 1", { reject }).catch(() => {});
  await yard.close();
  const { stdout } = await runCli(["status", "--run-dir", runDir, "--json"], dir);
  expect(JSON.parse(stdout).outcome).toBe(outcome);
});
