import { join } from "node:path";
import { readSnapshot } from "@blockyard/journal";
import { describe, expect, test } from "vitest";
import { standInPbs } from "../packages/providers-pbs/test/stand-in.js";
import { expectNoProcesses, runCli, writeFiles } from "./helpers.js";
import { json, local, project } from "./recovery-project.js";
import {
  blocksOf,
  expectPipelineDoneOnce,
  gated,
  kill,
  killRepeatedly,
  linesOf,
  pipeline,
  runDirIn,
  untilBegun,
} from "./recovery-scenarios.js";

/** Loaded before the CLI, it kills the coordinator on one side or the other of starting a block's process. */
const DIE_IN_SUBMIT = `
import children from "node:child_process";
import { syncBuiltinESMExports } from "node:module";
const { spawn } = children;
const when = process.env.DIE_IN_SUBMIT;
delete process.env.NODE_OPTIONS;
children.spawn = (file, args, options) => {
  if (!options?.detached || !args.some((word) => word.includes("/blocks/"))) return spawn(file, args, options);
  if (when === "after") spawn(file, args, options);
  process.kill(process.pid, "SIGKILL");
};
syncBuiltinESMExports();
`;

describe("a coordinator that is killed and restarted", () => {
  test.each([
    [1, "after"],
    [2, "before"],
  ])("at the moments of seed %i, and just %s a submit, runs every task once", async (seed, when) => {
    const { dir, blockyard } = project({ ...pipeline(local(2), 40), "die.mjs": DIE_IN_SUBMIT });
    const env = { NODE_OPTIONS: `--import=${join(dir, "die.mjs")}`, DIE_IN_SUBMIT: when };
    expect((await runCli(["run", "run.yaml"], dir, { env })).signal).toBe("SIGKILL");
    expect(blocksOf(dir)[0]).toMatchObject({ state: "submitting" });

    await killRepeatedly(dir, () => blockyard("run"), seed, 8);
    expect(await json(blockyard("run", "--json"))).toMatchObject({ tasks: { total: 81, succeeded: 81 } });
    await expectPipelineDoneOnce(dir, 40, blockyard("results"));
    expect(blocksOf(dir).filter(({ jobId }) => jobId).length).toBeLessThanOrEqual(2);
    await expectNoProcesses(dir);
  });

  test("takes back its block, whose tasks go on", async () => {
    const { dir, blockyard } = project(gated(local(1), 3));
    const first = blockyard("run");
    await untilBegun(dir, 2);
    await kill(first);
    expect(await json(blockyard("status", "--json"))).toMatchObject({ state: "crashed", blocks: { submitted: 1 } });

    const second = blockyard("run", "--json");
    await expect
      .poll(() => json(blockyard("status", "--json")))
      .toMatchObject({ state: "running", tasks: { running: 2 } });
    writeFiles(dir, { go: "" });
    expect(await json(second)).toMatchObject({ tasks: { succeeded: 3 }, blocks: { submitted: 1 } });
    expect(linesOf(dir, "began.log").sort()).toEqual(["1", "2", "3"]);
    await expectNoProcesses(dir);
  });
});

test("on stand-in PBS commands, a killed run's job is taken back, and then cancelled with no coordinator", async () => {
  const pbs = standInPbs();
  const provider = "{ type: pbs, address: 127.0.0.1, cores_per_node: 2, oversubscribe: true, poll_interval: 500ms }";
  const { dir, blockyard } = project(gated(`{ provider: ${provider} }`, 2));
  const first = blockyard("run");
  await untilBegun(dir, 2);
  await kill(first);

  const second = blockyard("run");
  const adopted = { coordinator: { number: 2 }, tasks: { running: 2 } };
  await expect.poll(() => readSnapshot(runDirIn(dir))).toMatchObject(adopted);
  await kill(second);
  expect(await json(blockyard("cancel", "--json"))).toMatchObject({ jobs: pbs.jobs().map(({ id }) => id) });
  expect([pbs.jobs().length, linesOf(dir, "began.log").length]).toEqual([1, 2]);
  await expectNoProcesses(dir);
});

test("with no coordinator, jobs end after their tasks and the lease, and what they saved is collected", async () => {
  const { dir, blockyard } = project(gated(local(2), 4, "1s"));
  const first = blockyard("run");
  await untilBegun(dir, 4);
  await kill(first);
  // The lease is for idle managers: these tasks outlast it.
  await new Promise((resolve) => setTimeout(resolve, 2500));
  writeFiles(dir, { go: "" });
  await expectNoProcesses(dir);
  expect(linesOf(dir, "ended.log")).toHaveLength(4);

  // It collects results for tasks that it never submits, which must get their names and parameters all the same.
  expect((await blockyard("run", "--limit", "1")).exitCode).toBe(0);
  expect(await json(blockyard("run", "--json"))).toMatchObject({ tasks: { succeeded: 4 }, blocks: { submitted: 2 } });
  expect(linesOf(dir, "began.log")).toHaveLength(4);
  expect((await blockyard("logs", "wait", "--stdout")).stdout).toBe("result 1\nresult 2\nresult 3\nresult 4");
});
