import { chmodSync } from "node:fs";
import { expect, test } from "vitest";
import { type Script, ScriptedCoordinator } from "./scripted-coordinator.js";

const { start } = ScriptedCoordinator;
const range = (length: number): number[] => Array.from({ length }, (_, index) => index);
/** The limit counts all of a user's processes and spares root, so it takes root to become a user who has none. */
const isRoot = process.getuid?.() === 0;

async function startWithProcesses(limit: number, script: Script = {}): Promise<ScriptedCoordinator> {
  const user = 2_000_000 + process.pid;
  // The capability lets it read a checkout and a Node that are in root's home.
  const become = [
    `--reuid=${user}`,
    `--regid=${user}`,
    "--clear-groups",
    "--inh-caps=+dac_override",
    "--ambient-caps=+dac_override",
  ];
  const c = new ScriptedCoordinator({ ...script, prefix: ["prlimit", `--nproc=${limit}`, "setpriv", ...become] });
  chmodSync(c.dir, 0o777);
  await c.listen();
  c.startManager();
  await c.hello(1);
  return c;
}

test("with too few descriptors for its lanes, a manager says so and fails no task", async () => {
  const c = await start({ prefix: ["prlimit", "--nofile=104"] });
  const source = "the limit of 104 open files (ulimit -n)";
  expect(c.hellos[0]?.probe.workerLimit).toEqual({ workers: 4, source });
  const call = c.define("() => {}");
  const command = (index: number) => ({ command: "sleep 0.2", init: `kind=${index % 3}` });
  const ids = range(24).flatMap((index) => c.submit([index % 8 ? command(index) : call()], c.lane(index)));
  expect(await c.summary(ids)).toEqual(ids.map(() => undefined));
});

test("a task that waits for a worker says why, and can be cancelled", async () => {
  const c = await start({ prefix: ["prlimit", "--nofile=74"] });
  await c.run({ command: "true" });
  const ids = [0, 1].flatMap(() => c.submit([{ command: "sleep 600" }]));
  await expect.poll(() => c.notices).toEqual([expect.stringContaining("the limit of 74 open files (ulimit -n)")]);
  c.send({ type: "cancel", attempts: ids });
  expect(await c.summary(ids)).toEqual(["CANCELLED", "returned"]);
});

test("a share of memory that a worker outgrows as it starts fails the task", async () => {
  const files = {
    "slow.cjs": "if (process.argv.includes('--worker')) for (const kept = Buffer.alloc(2 ** 27, 1); kept; );",
  };
  const c = new ScriptedCoordinator({ files, enforceMemory: true });
  await c.listen();
  c.startManager({ NODE_OPTIONS: `--require=${c.dir}/slow.cjs` });
  await c.hello(1);
  expect((await c.run(c.define("() => {}")(), c.lane(0, { memoryMb: 64 }))).failure?.code).toBe("OUT_OF_MEMORY");
});

test("an init may lower the limit on open files", async () => {
  const c = await start();
  for (const command of ["ulimit -n", ["sh", "-c", "ulimit -n"]]) {
    expect((await c.run({ command, init: "ulimit -n 64" })).output).toEqual({
      exitCode: 0,
      stdout: "64\n",
      stderr: "",
    });
  }
});

test.runIf(isRoot)("a limit on processes caps the workers, and fails no task", async () => {
  const c = await startWithProcesses(50);
  const call = c.define("(value) => new Promise((resolve) => setTimeout(resolve, 500, value))");
  const ids = range(8).flatMap((index) => c.submit([call(index)], c.lane(index)));
  expect(await c.summary(ids)).toEqual(range(8));
  expect(c.notices).toEqual([expect.stringContaining("the limit of 50 processes (ulimit -u)")]);
});

test.runIf(isRoot)(
  "a worker that cannot start within the limit on processes fails its task, naming the limit",
  async () => {
    const c = await startWithProcesses(16);
    const { failure } = await c.run(c.define("() => {}")());
    expect(failure).toEqual({ code: "WORKER_CRASHED", message: expect.stringContaining("16 processes (ulimit -u)") });
  },
);
