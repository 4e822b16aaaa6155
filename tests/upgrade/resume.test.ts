// Runs that a real release started, and that this build has to finish.

import { existsSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { serialize } from "node:v8";
import { PROTOCOL_VERSION, runFiles } from "@blockyard/core/protocol";
import { readHistory } from "@blockyard/journal";
import { beforeAll, describe, expect, test } from "vitest";
import { expectNoProcesses, processesOf, runCli, runProgram, writeFiles } from "../helpers.js";
import { json, project } from "../recovery-project.js";
import { blocksOf, kill, linesOf, type Running, runDirIn } from "../recovery-scenarios.js";
import { buildRelease, RELEASES } from "./releases.js";

const NOTICE = /Another release of Blockyard started .* being replaced.* start again/g;

/** Each task notes in `began` that it has, waits for the file that `gate` names, and notes in `ended` that it has. */
const gated = (name: string): string =>
  `echo "${name} $gate" >>began; until [[ -e $gate ]]; do sleep 0.05; done; echo "${name} $gate" >>ended`;

const STEPS = `
import { appendFileSync, existsSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
async function gated(name, gate, value) {
  appendFileSync("began", name + " " + gate + "\\n");
  while (!existsSync(gate)) await sleep(50);
  console.log("from " + name);
  setImmediate(() => appendFileSync("ended", name + " " + gate + "\\n"));
  return value;
}
export const primitive = ({ gate }) => gated("primitive", gate, gate.length);
export const cloned = ({ gate }) => gated("cloned", gate, new Map([[gate, Float64Array.of(0.5, NaN)]]));
export const flaky = () => { if (!existsSync("saved")) throw new RangeError("not yet"); };
export const read = (_, needs) => needs.map(({ value, stdout }) =>
  value instanceof Map ? [...value].map(([key, array]) => key + " " + array.constructor.name + " " + array).join() : value ?? stdout);
`;

/** Waiting out any of the timeouts hangs the test, and a task that is charged with a lost node fails. */
function runFile({ lease = "1h", nodes = 1, workerInit = "", long = false }): Record<string, string> {
  const each = { matrix: { gate: ["recorded", "saved"] }, max_node_losses: 0 };
  const provider = { type: "local", oversubscribe: true, cores_per_node: 4 / nodes, nodes_per_block: nodes };
  const needs = ["command", "primitive", "cloned"];
  const file = {
    lease,
    heartbeat_timeout: "1h",
    executors: {
      cpu: {
        provider: { ...provider, ...(workerInit && { worker_init: workerInit }) },
        scaling: { max_blocks: 1, idle_timeout: "1h", startup_timeout: "1h" },
      },
    },
    tasks: {
      command: { ...each, run: `${gated("command")}; echo "said $gate"` },
      primitive: { ...each, call: "./steps.mjs#primitive" },
      cloned: { ...each, call: "./steps.mjs#cloned" },
      flaky: { call: "./steps.mjs#flaky", priority: 1 },
      ...(long && { long: { ...each, matrix: { gate: ["last"] }, run: gated("long") } }),
      read: { needs, call: "./steps.mjs#read" },
      cat: { needs, run: 'cat "$BLOCKYARD_NEEDS"' },
    },
  };
  return { "run.yaml": JSON.stringify(file), "steps.mjs": STEPS, recorded: "" };
}

const ONCE = ["cloned", "command", "primitive"].flatMap((name) => [`${name} recorded`, `${name} saved`]);
const sorted = (dir: string, name: string): string[] => linesOf(dir, name).sort();
const savedIn = (dir: string): string => runFiles.saved(runDirIn(dir), "1");

async function results(running: Running): Promise<Record<string, unknown>[]> {
  const { stdout, stderr, exitCode } = await running;
  expect(exitCode, stderr).toBe(0);
  return stdout.split("\n").map((line) => JSON.parse(line));
}

/** Checks the values, as the dependants and the user get them, and that nothing is left. Gives the notices. */
async function expectFinished(dir: string, running: Running): Promise<string> {
  const { stderr } = await running;
  expect(await json(running)).toMatchObject({ outcome: "succeeded", tasks: { failed: 0 } });
  const rows = await results(runCli(["results", "run.yaml", "--stdout"], dir));
  const row = (key: string): Record<string, unknown> | undefined => rows.find((each) => each.key === key);
  const clones = ["recorded Float64Array 0.5,NaN", "saved Float64Array 0.5,NaN"];
  expect(row("read")?.value).toEqual(["said recorded\n", "said saved\n", 8, 5, ...clones]);
  const passed = String(row("cat")?.stdout).trim().split("\n");
  expect(passed.map((line) => JSON.parse(line))).toMatchObject([
    { stdout: "said recorded\n", exit_code: 0 },
    { stdout: "said saved\n", exit_code: 0 },
    { value: 8 },
    { value: 5 },
    { value: { recorded: [0.5, "NaN"] } },
    { value: { saved: [0.5, "NaN"] } },
  ]);
  expect(row("cloned[gate=saved]")).toMatchObject({ value: { saved: [0.5, "NaN"] }, stdout: "from cloned\n" });
  expect(new Set(blocksOf(dir).map(({ state, end }) => `${state} ${end}`))).toEqual(new Set(["ended released"]));
  expect(stderr).not.toMatch(/Lost |speaks protocol/);
  await expectNoProcesses(dir);
  return stderr;
}

describe.each(RELEASES)("a run that $commit started", (release) => {
  /** A release that speaks this build's protocol has its jobs taken over instead. */
  const replaced = release.protocol !== PROTOCOL_VERSION;
  let installed: string;
  beforeAll(async () => {
    installed = await buildRelease(release);
  });

  function released(dir: string, ...args: string[]): Running {
    const cli = JSON.stringify(join(installed, "dist/cli.js"));
    return runProgram(`process.argv.push(...${JSON.stringify(args)}); await import(${cli});`, dir);
  }

  /** Leaves four outcomes in the journal, and three results with managers whose coordinator is dead. */
  async function crash(options: Parameters<typeof runFile>[0]): Promise<ReturnType<typeof project>> {
    const made = project(runFile(options));
    const { dir } = made;
    const first = released(dir, "run", "run.yaml");
    await expect.poll(() => linesOf(dir, "began")).toHaveLength(options.long ? 7 : 6);
    const journal = join(runDirIn(dir), "journal.jsonl");
    await expect.poll(() => readFileSync(journal, "utf8").match(/"type":"task"/g)).toHaveLength(4);
    await kill(first);
    writeFiles(dir, { saved: "" });
    await expect.poll(() => sorted(dir, "ended")).toEqual(ONCE);
    return made;
  }

  test("opens in results, logs and status as it does in that release", async () => {
    const { dir, blockyard } = await crash({ lease: "1s" });
    const before = await results(released(dir, "results", "run.yaml", "--stdout"));
    expect(before.map(({ state }) => state)).toEqual(["succeeded", "succeeded", "succeeded", "failed"]);
    expect(await results(blockyard("results", "--stdout"))).toMatchObject(before);
    const { tasks, run_id } = await json(released(dir, "status", "run.yaml", "--json"));
    expect(await json(blockyard("status", "--json"))).toMatchObject({ state: "crashed", tasks, run_id });
    for (const [task, text] of Object.entries({
      command: /said recorded/,
      primitive: /from primitive/,
      cloned: /from cloned/,
      flaky: /RangeError: not yet\s+at .*flaky/,
    })) {
      expect(await blockyard("logs", task)).toMatchObject({ exitCode: 0, stdout: expect.stringMatching(text) });
    }
  });

  test("has the results of managers that have since exited collected, with no notice", async () => {
    const { dir, blockyard } = await crash({ lease: "1s" });
    await expectNoProcesses(dir);
    expect(readdirSync(savedIn(dir))).toHaveLength(1);
    expect(await expectFinished(dir, blockyard("run", "--json"))).not.toMatch(NOTICE);
    expect(sorted(dir, "began")).toEqual(ONCE);
    expect(readdirSync(savedIn(dir))).toEqual([]);
  });

  test("keeps, and names, saved files that are damaged or from a newer release", async () => {
    const { dir, blockyard } = await crash({ lease: "1s" });
    await expectNoProcesses(dir);
    writeFiles(savedIn(dir), { damaged: "\0\0", newer: serialize({ version: PROTOCOL_VERSION + 1, results: [] }) });
    const notices = await expectFinished(dir, blockyard("run", "--json"));
    expect(notices).toContain(`Could not read the results saved in ${savedIn(dir)}/damaged`);
    expect(notices).toContain(`${savedIn(dir)}/newer (a newer release`);
    expect(sorted(dir, "began")).toEqual(ONCE);
    expect(readdirSync(savedIn(dir)).sort()).toEqual(["damaged", "newer"]);
  });

  /** Resumes a run whose managers are alive, and lets its long task end once this build has it. */
  async function resumeLive(dir: string): Promise<string> {
    const second = runCli(["run", "run.yaml", "--json"], dir);
    const began = [...ONCE, ...Array(replaced ? 2 : 1).fill("long last")].sort();
    await expect.poll(() => readFileSync(join(runDirIn(dir), "journal.jsonl"), "utf8")).toContain('"key":"read"');
    await expect.poll(() => sorted(dir, "began")).toEqual(began);
    writeFiles(dir, { last: "" });
    const notices = await expectFinished(dir, second);
    expect(sorted(dir, "began")).toEqual(began);
    expect(sorted(dir, "ended")).toEqual([...ONCE, "long last"].sort());
    expect(blocksOf(dir)).toHaveLength(replaced ? 2 : 1);
    return notices;
  }

  test.each([1, 2])("loses nothing that the live managers of a block of %i had finished", async (nodes) => {
    const { dir } = await crash({ nodes, long: true });
    expect(existsSync(savedIn(dir))).toBe(false);
    expect((await resumeLive(dir)).match(NOTICE) ?? []).toHaveLength(replaced ? 1 : 0);
  });

  test.runIf(replaced)("loses nothing where no hello gets through, even if the resume is itself killed", async () => {
    const { dir, blockyard } = await crash({ long: true });
    // Stopped, it says nothing until the cancel of its job wakes it.
    const manager = processesOf(dir).find(({ command }) => command.includes("--block"));
    process.kill(manager?.pid as number, "SIGSTOP");
    const second = blockyard("run");
    await expect.poll(() => readHistory(runDirIn(dir)).blocks.get("1")?.state).toBe("releasing");
    await kill(second);
    await resumeLive(dir);
  });

  test.each(["is still queued", "starts only now"])("goes on when its job %s", async (when) => {
    const workerInit = "if mkdir queued 2>/dev/null; then until [[ -e start ]]; do sleep 0.05; done; fi";
    const { dir, blockyard } = project({ ...runFile({ workerInit }), saved: "" });
    const first = released(dir, "run", "run.yaml");
    await expect.poll(() => existsSync(join(dir, "queued")) && blocksOf(dir)[0]?.jobId).toBeTruthy();
    await kill(first);
    if (when === "starts only now" || !replaced) writeFiles(dir, { start: "" });
    const notices = await expectFinished(dir, blockyard("run", "--json"));
    expect(notices.match(NOTICE) ?? []).toHaveLength(replaced ? 1 : 0);
    expect(sorted(dir, "began")).toEqual(ONCE);
    expect(blocksOf(dir)).toHaveLength(replaced ? 2 : 1);
  });

  test("through the library gives each keyed task's result without running it again", async () => {
    const program = (library: string): string => `
      import { writeFileSync } from "node:fs";
      import { start } from ${JSON.stringify(library)};
      const local = { provider: { type: "local", coresPerNode: 4, oversubscribe: true }, scaling: { maxBlocks: 1 } };
      const yard = await start({ runDir: "run", lease: "1h", heartbeatTimeout: "1h", executors: { local } });
      yard.on("notice", ({ message }) => console.error(message));
      async function step(name, gate, value) {
        const { appendFileSync, existsSync } = process.getBuiltinModule("node:fs");
        appendFileSync("began", name + " " + gate + "\\n");
        while (!existsSync(gate)) await new Promise((resolve) => setTimeout(resolve, 50));
        setImmediate(() => appendFileSync("ended", name + " " + gate + "\\n"));
        return value;
      }
      const all = (gate) => Promise.all([
        yard.submit(step, ["primitive", gate, gate.length], { key: "primitive " + gate }),
        yard.submit(step, ["cloned", gate, new Map([[gate, 1n]])], { key: "cloned " + gate }),
        yard.exec(${JSON.stringify(`${gated("command")}; echo $gate`)}, { key: "command " + gate, env: { gate } }),
      ]).then(([number, map, { stdout }]) => [number, typeof map.get(gate), stdout]);
      const recorded = await all("recorded");
      const long = yard.submit(step, ["long", "last", "done"], { key: "long", maxNodeLosses: 0 });
      const saved = await all("saved");
      writeFileSync("last", "");
      console.log(JSON.stringify({ recorded, saved, long: await long }));
      await yard.close();`;
    const { dir } = project({ recorded: "" });
    const first = runProgram(program(join(installed, "dist/index.js")), dir);
    await expect.poll(() => linesOf(dir, "began")).toHaveLength(7);
    await kill(first);
    writeFiles(dir, { saved: "" });
    await expect.poll(() => sorted(dir, "ended")).toEqual(ONCE);

    const second = runProgram(program("blockyard"), dir);
    const expected = { recorded: [8, "bigint", "recorded\n"], saved: [5, "bigint", "saved\n"], long: "done" };
    expect(await json(second)).toEqual(expected);
    expect((await second).stderr.match(NOTICE) ?? []).toHaveLength(replaced ? 1 : 0);
    expect(sorted(dir, "began")).toEqual([...ONCE, ...Array(replaced ? 2 : 1).fill("long last")].sort());
    await expectNoProcesses(dir);
  });
});
