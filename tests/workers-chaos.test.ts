import { existsSync } from "node:fs";
import { join } from "node:path";
import fc from "fast-check";
import { expect, test } from "vitest";
import { signalProcess } from "../packages/worker-pool/src/processes/stop.js";
import { expectNoProcesses, processesOf, runProgram, tempDir } from "./helpers.js";
import { interpose, readContact } from "./wire-relay.js";

const SEED = Number(process.env.CHAOS_SEED ?? 1);
const WAVES = 40;
const PER_WAVE = 2500;
const HEARTBEAT_TIMEOUT_MS = 3000;

// Each wave has a task that waits for its fault, so no fault can miss the work however fast the machine is.
const PROGRAM = `
  import { once } from "node:events";
  import { writeFileSync } from "node:fs";
  import { start } from "blockyard";
  const provider = { type: "local", nodesPerBlock: 2, coresPerNode: 2, oversubscribe: true };
  const yard = await start({ runDir: "run", heartbeatTimeout: "${HEARTBEAT_TIMEOUT_MS}ms", executors: { local: { provider } } });
  const tally = { settled: 0, rerun: 0, wrong: 0 };
  yard.on("task", ({ attempts }) => { tally.settled += 1; tally.rerun += attempts > 1 });
  const tell = (message) => { process.send(message); return once(process, "message") };
  const square = (i, wave) => {
    while (wave && !process.getBuiltinModule("fs").existsSync(wave)) Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 2);
    for (const end = performance.now() + 0.02; performance.now() < end; );
    return i * i;
  };
  const options = { retries: 50, maxNodeLosses: 50 };
  await tell("ready");
  for (let wave = 0; wave < ${WAVES}; wave++) {
    const tasks = Array.from({ length: ${PER_WAVE} }, async (_, n) => {
      const i = wave * ${PER_WAVE} + n;
      const value = n % 250 === 7
        ? Number((await yard.exec("echo $((i * i))", { ...options, env: { i: String(i) } })).stdout)
        : await yard.submit(square, [i, n === 500 && "wave" + wave], options);
      if (value !== i * i) tally.wrong += 1;
    });
    await tasks[100];
    await tell("running");
    writeFileSync("wave" + wave, "");
    await Promise.all(tasks);
  }
  await yard.close();
  const { tasks, blocks } = yard.status();
  console.log(JSON.stringify({ ...tally, tasks, unended: blocks.filter(({ state }) => state !== "ended") }));
  process.disconnect();`;

test(`100,000 tasks settle once and rightly while workers, managers and links fail (seed ${SEED})`, async () => {
  const dir = tempDir();
  const runDir = join(dir, "run");
  const program = runProgram(PROGRAM, dir, { ipc: true, serialization: "json" });
  await program.getOneMessage?.();
  const [socket] = readContact(runDir).endpoints as { path: string }[];
  const relay = await interpose(runDir);

  const dice = fc.sample(fc.noBias(fc.nat(1e6)), { seed: SEED, numRuns: 10 * WAVES });
  const roll = (sides: number) => (dice.pop() as number) % sides;
  const struck = new Set<RegExp>();
  const one = (pattern: RegExp) => {
    const found = processesOf(dir).filter(({ command }) => pattern.test(command));
    if (found.length > 0) struck.add(pattern);
    return found[roll(found.length)]?.pid;
  };
  const signal = (pid: number | undefined, name: NodeJS.Signals) => pid !== undefined && signalProcess(pid, name);
  const pause = (pid: number | undefined, ms: number) => {
    signal(pid, "SIGSTOP");
    setTimeout(() => signal(pid, "SIGCONT"), ms);
  };
  const [worker, shell, manager] = [/^\S*node .*--worker$/, /^bash -c set/, /^\S*node .*--block \S+$/];
  const tooLongMs = 2.5 * HEARTBEAT_TIMEOUT_MS;
  const mild = [
    () => signal(one(worker), "SIGKILL"),
    () => signal(one(worker), "SIGTERM"),
    () => signal(one(shell), "SIGKILL"),
    () => pause(one(worker), roll(300)),
    () => pause(one(manager), roll(300)),
    () => pause(program.pid, roll(300)),
    () => relay.cut(),
    () => setTimeout(relay.stall(), roll(300)),
  ];
  const grave = [
    () => signal(one(manager), "SIGKILL"),
    () => signal(one(manager), "SIGTERM"),
    () => pause(one(manager), tooLongMs),
    () => setTimeout(relay.stall(), tooLongMs),
  ];

  const firstGrave = roll(grave.length);
  let wave = 0;
  program.on("message", () => {
    if (wave % 10 === 5) grave[(firstGrave + Math.floor(wave / 10)) % grave.length]?.();
    mild[wave % mild.length]?.();
    mild[roll(mild.length)]?.();
    wave += 1;
    program.send("next");
  });
  program.send("start");

  const { exitCode, stdout, stderr } = await program;
  expect({ exitCode, stderr }).toEqual({ exitCode: 0, stderr: "" });
  const total = WAVES * PER_WAVE;
  const tally = JSON.parse(stdout);
  expect(tally).toMatchObject({ settled: total, wrong: 0, tasks: { total, succeeded: total }, unended: [] });
  expect(struck).toEqual(new Set([worker, shell, manager]));
  expect(relay.total).toBeGreaterThan(WAVES / mild.length);
  expect(tally.rerun).toBeGreaterThan(0);
  await expectNoProcesses(dir);
  await expect.poll(() => relay.open).toBe(0);
  expect(existsSync(socket?.path as string)).toBe(false);
}, 300_000);
