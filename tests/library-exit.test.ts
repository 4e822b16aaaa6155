import { mkdirSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { execa } from "execa";
import { expect, test } from "vitest";
import { expectNoProcesses, root, runProgram, tempDir } from "./helpers.js";
import { expectFile, twoWorkers } from "./library-yards.js";

/** Runs `body` with a yard, in a program whose temporary folder can be inspected. */
function program(body: string): { dir: string; running: ReturnType<typeof runProgram> } {
  const dir = tempDir();
  mkdirSync(join(dir, "tmp"));
  const source = `
    import { start } from "blockyard";
    const yard = await start({ executors: { local: ${JSON.stringify(twoWorkers)} } });
    ${body}`;
  return { dir, running: runProgram(source, dir, { env: { TMPDIR: join(dir, "tmp") } }) };
}

/** Managers would wait five minutes for a coordinator that left without releasing them. */
async function expectNothingLeft(dir: string): Promise<void> {
  await expectNoProcesses(dir);
  expect(readdirSync(join(dir, "tmp"))).toEqual([]);
  expect(readdirSync(dir)).not.toContain(".blockyard");
}

const LONG_TASK = `yard.exec("touch started; sleep 600")`;

test("a program that never closes its yard finishes its tasks, prints nothing and exits", async () => {
  const { dir, running } = program(`
    yard.submit(() => console.log("from a worker"));
    yard.exec("exit 1");
    const { signal } = new AbortController();
    for (let count = 0; count < 20; count++) yard.exec("sleep 0.01; touch done", { signal });`);
  expect(await running).toMatchObject({ exitCode: 0, stdout: "", stderr: "" });
  expect(readdirSync(dir)).toContain("done");
  await expectNothingLeft(dir);
});

test("a program with many yards draws no warning, and process.exit tidies after them all", async () => {
  const { dir, running } = program("for (let count = 0; count < 12; count++) await start(); process.exit(3);");
  expect(await running).toMatchObject({ exitCode: 3, stdout: "", stderr: "" });
  await expectNothingLeft(dir);
});

test.each([
  ["SIGINT", 130],
  ["SIGTERM", 143],
  ["SIGHUP", 129],
] as const)("%s releases every block, even if the program would exit on a failure", async (signal, exitCode) => {
  const { dir, running } = program(`await ${LONG_TASK}.catch(() => process.exit(9));`);
  await expectFile(dir, "started");
  running.kill(signal);
  // Wrappers repeat a signal, which must not be taken for the user's wish to leave at once.
  setTimeout(() => running.kill(signal), 5);
  expect(await running).toMatchObject({ exitCode, stdout: "", stderr: "" });
  await expectNothingLeft(dir);
});

test("a library that cleans up on signals does not pass for the program's own handler", async () => {
  const { dir, running } = program(`
    const { execa } = await import(${JSON.stringify(join(root, "node_modules/execa/index.js"))});
    execa("sleep", ["600"], { reject: false });
    await ${LONG_TASK};`);
  await expectFile(dir, "started");
  running.kill("SIGINT");
  expect(await running).toMatchObject({ exitCode: 130, stderr: "" });
  await expectNothingLeft(dir);
});

test("a program that handles the signal itself sees its tasks cancelled, and chooses its exit", async () => {
  const { dir, running } = program(`
    process.once("SIGINT", () => { process.exitCode = 7; });
    await ${LONG_TASK}.catch((error) => console.log(error.code));`);
  await expectFile(dir, "started");
  running.kill("SIGINT");
  expect(await running).toMatchObject({ exitCode: 7, stdout: "CANCELLED" });
  await expectNothingLeft(dir);
});

test.each([
  ["at the top level", `throw new Error("my own fault");`],
  ["in a timer", `setTimeout(() => { throw new Error("my own fault"); });`],
  ["as a rejection", `Promise.reject(new Error("my own fault"));`],
  ["in a listener", `yard.on("task", () => { throw new Error("my own fault"); }); yard.submit(() => 1);`],
])("an exception %s releases every block, and is then reported as usual", async (_, fault) => {
  const { dir, running } = program(`${LONG_TASK}; await yard.submit(() => 1); ${fault}`);
  const { exitCode, stderr } = await running;
  expect(exitCode).toBe(1);
  expect(stderr).toMatch(/Error: my own fault\n\s+at .*program\.mjs/);
  await expectNothingLeft(dir);
});

test("process.exit ends the tasks and their managers, without waiting for the lease", async () => {
  const { dir, running } = program(`
    const { existsSync } = await import("node:fs");
    ${LONG_TASK};
    setInterval(() => existsSync("started") && process.exit(5), 10);`);
  expect(await running).toMatchObject({ exitCode: 5, stderr: "" });
  await expectNothingLeft(dir);
});

test("a program that loads itself is told so, and starts no yard on its worker", async () => {
  const { dir, running } = program(`
    export const one = () => 1;
    // Should a worker get this far, it goes no deeper.
    if (!process.env.BLOCKYARD_WORKER) {
      const self = await yard.load(import.meta.url);
      await self.one().catch((error) => console.log(error.code, error.message));
    }`);
  expect((await running).stdout).toMatch(/^LOAD_FAILED .*`start` was called on a worker/);
  await expectNothingLeft(dir);
});

test("the demo finds the critical temperature, with blocks coming and going", async () => {
  const { stdout } = await execa(process.execPath, [join(root, "examples/demo/demo.mjs")], { cwd: tempDir() });
  expect(Number(/Critical temperature: ([\d.]+)/.exec(stdout)?.[1])).toBeCloseTo(2.269, 1);
  expect(stdout).toMatch(/block .*: running.*block .*: ended/s);
});
