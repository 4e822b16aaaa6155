import { existsSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { Feed, select } from "@blockyard/campaign";
import { parseConfig } from "@blockyard/core/config";
import { type Settled, scalingSchema } from "@blockyard/core/engine";
import type { Work } from "@blockyard/core/protocol";
import { openJournal } from "@blockyard/journal";
import {
  CANCEL_TASKS,
  type ControlClient,
  connectToRun,
  LIST_NODES,
  liveTasks,
  Run,
  type RunOptions,
  type RunTask,
} from "@blockyard/runtime";
import { expect, onTestFinished, test } from "vitest";
import { runOptionsFields, wireExecutors } from "../packages/app/src/config/executors.js";
import { Events } from "../packages/app/src/library/events.js";
import { RunFolder } from "../packages/app/src/library/run-folder.js";
import { openYard } from "../packages/app/src/library/yard.js";
import { campaignOf } from "../packages/app/test/run-file/helpers.js";
import { tempDir } from "./helpers.js";

const managerPath = join(import.meta.dirname, "../dist/manager.mjs");
const UNTIL_OPEN = "until [ -e open ]; do sleep 0.05; done";
const PATIENCE = { timeout: 30_000 };

/** A run on real local blocks of one worker each. */
async function startRun(dir: string, more: Partial<RunOptions> = {}): Promise<Run> {
  const local = { provider: { type: "local", coresPerNode: 1 }, scaling: { maxBlocks: 1 } };
  const executors = wireExecutors(parseConfig(runOptionsFields.executors, { local }, { keys: "camel" }));
  const journal = more.journal ?? (await openJournal(dir));
  const timing = { leaseMs: 60_000, heartbeatTimeoutMs: 60_000 };
  const run = new Run({ executors, runDir: dir, workDir: dir, managerPath, ...timing, journal, ...more });
  onTestFinished(() => run.close().finally(() => run.end()));
  await run.start();
  return run;
}

const states = (run: Run): string[] => run.tasks().map(({ key, state }) => `${key} ${state}`);

test("a yard's tasks are listed with why they wait, and cancelling one by key leaves the others", async () => {
  const dir = tempDir();
  const run = await startRun(dir);
  const { yard } = openYard(run, await RunFolder.open(dir, dir, []), new Events());
  const first = yard.exec(UNTIL_OPEN, { key: "first" });
  const second = yard.exec(UNTIL_OPEN, { key: "second" });
  const third = yard.exec(UNTIL_OPEN, { key: "third" });
  const fourth = yard.submit((value: unknown) => value, [new Promise(() => {})], { key: "fourth" });
  await expect.poll(() => states(run), PATIENCE).toContain("first running");
  expect(run.tasks()).toMatchObject([
    { key: "first", name: expect.any(String), state: "running" },
    { key: "second", state: "waiting", reason: expect.stringContaining("no slot is free") },
    { key: "third", state: "waiting" },
    { key: "fourth", state: "waiting", reason: "its arguments are not ready" },
  ]);

  expect(["first", "third", "fourth", "fifth"].map((key) => run.cancel(key))).toEqual([true, true, true, false]);
  for (const task of [first, third, fourth]) await expect(task).rejects.toMatchObject({ code: "CANCELLED" });
  await expect.poll(() => states(run), PATIENCE).toEqual(["second running"]);
  writeFileSync(join(dir, "open"), "");
  expect(await second).toMatchObject({ exitCode: 0 });
  expect(yard.status().tasks).toMatchObject({ total: 4, succeeded: 1, cancelled: 3, running: 0, waiting: 0 });
  await yard.close();
});

test("a run that is still starting lists and cancels its planned tasks once it has them", async () => {
  const dir = tempDir();
  const run = await startRun(dir, { planned: { chosen: 1, reused: 0 } });
  const client = (await connectToRun(dir)) as ControlClient;
  onTestFinished(() => client.close());
  const [listed, cancelled] = [liveTasks(client), client.ask(CANCEL_TASKS, { task: "fit" })];
  // Requests are taken in order, so the run has had those two.
  await client.ask(LIST_NODES, undefined);
  run.backlog = () => [{ key: "fit", name: "fit", cancel: () => {} }];
  expect([...(await listed).keys()]).toEqual(["fit"]);
  expect(await cancelled).toMatchObject({ waiting: 1 });
});

test("cancelling a run file's task skips what needs it, and nothing else stops", async () => {
  const dir = tempDir();
  const campaign = await campaignOf(`
slow: { run: "${UNTIL_OPEN}", matrix: { n: [1, 2, 3] } }
next: { run: "true", matrix: { n: [1, 2, 3] }, needs: slow }
all: { run: touch collected, needs: next, allow_failed_needs: true }`);
  const journal = await openJournal(dir);
  const selection = select(campaign, journal);
  const run = await startRun(dir, { journal, planned: selection.counts });
  const classes = campaign.groups.flatMap((group) => group.classes);
  const prepared = new Map(classes.map((one) => [one, run.coordinator.prepare(one.options)]));
  const fault = new Feed({ campaign, selection, run, journal, prepared, codes: new Map() }).run();
  await expect.poll(() => states(run), PATIENCE).toContain("slow[n=1] running");

  run.cancel("slow[n=1]");
  run.cancel(run.tasks().find(({ key }) => key === "slow[n=2]")?.task as RunTask);
  await expect.poll(() => states(run), PATIENCE).toEqual(["slow[n=3] running"]);
  writeFileSync(join(dir, "open"), "");
  expect(await fault).toBeUndefined();
  expect(run.status().tasks).toMatchObject({ total: 7, succeeded: 2, cancelled: 2, skipped: 3, waiting: 0 });
  expect(journal.outcome("next[n=3]")?.state).toBe("succeeded");
  expect(existsSync(join(dir, "collected"))).toBe(false);
});

test("raising max_blocks in a live run starts the task that was held back", async () => {
  const dir = tempDir();
  const run = await startRun(dir);
  const prepared = run.coordinator.prepare({ name: "wait", needs: {} });
  const work: Work = { kind: "command", command: UNTIL_OPEN };
  const ends = [1, 2].map(() => new Promise<Settled>((settle) => run.submit(prepared, work, { settle })));
  await expect.poll(() => run.tasks()[1]?.reason, PATIENCE).toMatch(/no slot is free.*max_blocks/);
  expect(run.status().blocks).toHaveLength(1);

  const scaling = parseConfig(scalingSchema, { maxBlocks: 2 }, { keys: "camel" });
  expect(() => run.setScaling("other", scaling)).toThrow('There is no executor "other"');
  run.setScaling("local", scaling);
  await expect.poll(() => run.status().tasks.running, PATIENCE).toBe(2);
  writeFileSync(join(dir, "open"), "");
  const settled = await Promise.all(ends);
  expect(new Set(settled.map(({ block }) => block)).size).toBe(2);
});
