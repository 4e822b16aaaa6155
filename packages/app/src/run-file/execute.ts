import { setFlagsFromString } from "node:v8";
import { type Campaign, Feed, type Selection, type Tally, type TaskClass } from "@blockyard/campaign";
import { BlockyardError } from "@blockyard/core";
import type { Executor, Prepared } from "@blockyard/core/engine";
import type { Journal, RunCounts } from "@blockyard/journal";
import { type Coordinator, startCoordinator } from "@blockyard/runtime";
import { managerPath } from "../config/assets.js";
import { describeByKey } from "../runs/describe.js";
import type { ProgressView } from "../view/live.js";
import type { Call } from "./calls.js";
import { refuseMisfits } from "./check-fit.js";
import type { RunFile } from "./load.js";

export interface Execution {
  readonly runFile: RunFile;
  readonly executors: readonly Executor[];
  readonly campaign: Campaign;
  readonly calls: ReadonlyMap<string, Call>;
  readonly selection: Selection;
  readonly journal: Journal;
  readonly maxFailures?: number;
  /** Ends the run, with its reason. */
  readonly signal: AbortSignal;
  watch(coordinator: Coordinator): ProgressView;
}

const LARGE_RUN_TASKS = 250_000;

/** Runs the chosen tasks and releases every block. Gives the faults of the run itself, in the order they came. */
export async function execute(execution: Execution): Promise<unknown[]> {
  const { runFile, executors, selection, journal, signal } = execution;
  const tally: Tally = { succeeded: 0, failed: 0, skipped: 0 };
  const faults: unknown[] = [];
  let coordinator: Coordinator | undefined;
  let view: ProgressView | undefined;
  // What becomes of the tasks that have not ended. After a limit they are still waiting, for the next run.
  let unfinished: "waiting" | "cancelled" = "waiting";

  // V8 lets its heap grow to four times what is live, which a login node's limit may not allow. This makes it twice.
  if (selection.counts.chosen >= LARGE_RUN_TASKS) setFlagsFromString("--heap-growing-percent=100");

  const counts = (): RunCounts => {
    const { reused, chosen } = selection.counts;
    const { succeeded, failed, skipped } = tally;
    const running = coordinator?.status().tasks.running ?? 0;
    const total = reused + chosen;
    const known = { total, succeeded: reused + succeeded, reused, failed, skipped, cancelled: 0, running, waiting: 0 };
    return { ...known, [unfinished]: Math.max(0, chosen - succeeded - failed - skipped - running) };
  };

  try {
    journal.hideUnseen();
    for (const [group, { reruns }] of selection.groups) {
      for (const row of reruns) journal.recordStale(selection.keyOf(group, row));
    }
    const names = Object.keys(runFile.tasks);
    const { path: file, dir: workDir, executorsAsTyped } = runFile;
    const describe = describeByKey(execution.campaign);
    journal.begin({ file, workDir, executors: executorsAsTyped, names, counts, describe });
    // With nothing to run, a coordinator is only needed to release what a crashed one left.
    if (selection.counts.chosen === 0 && journal.earlierBlocks.every(({ state }) => state === "ended")) return [];

    signal.throwIfAborted();
    const { lease: leaseMs, heartbeatTimeout: heartbeatTimeoutMs } = runFile.options;
    const places = { runDir: journal.runDir, workDir, managerPath };
    coordinator = await startCoordinator({ executors, ...places, record: journal, leaseMs, heartbeatTimeoutMs });
    view = execution.watch(coordinator);
    const prepared = prepareClasses(execution, coordinator);
    const codes = await defineCalls(execution.calls, coordinator);
    signal.throwIfAborted();
    const feed = new Feed({ ...execution, coordinator, prepared, codes, tally });
    signal.addEventListener("abort", () => feed.stop(signal.reason));
    const fault = await feed.run();
    if (fault !== undefined) faults.push(fault);
  } catch (error) {
    faults.push(error);
  }

  const reason = faults[0] instanceof BlockyardError ? faults[0] : undefined;
  await coordinator?.close(reason).catch((error) => faults.push(error));
  if (reason?.code !== "LIMIT_REACHED") unfinished = "cancelled";
  view?.stop();
  return faults;
}

/** The scheduler may by now have said how large its nodes are, so rows can still turn out to fit nowhere. */
function prepareClasses(
  { runFile, campaign, selection }: Execution,
  coordinator: Coordinator,
): Map<TaskClass, Prepared> {
  const prepared = new Map<TaskClass, Prepared>();
  const errors = new Map<TaskClass, BlockyardError>();
  for (const [group, { chosen }] of selection.groups) {
    for (const taskClass of group.classes.filter((_, index) => chosen[index])) {
      try {
        prepared.set(taskClass, coordinator.prepare(taskClass.options));
      } catch (error) {
        if (!(error instanceof BlockyardError && error.code === "NEVER_FITS")) throw error;
        errors.set(taskClass, error);
      }
    }
  }
  refuseMisfits(runFile, campaign, (taskClass) => errors.get(taskClass));
  return prepared;
}

async function defineCalls(calls: Execution["calls"], coordinator: Coordinator): Promise<Map<string, number>> {
  const modules = new Map<string, (exportName: string) => number>();
  const codes = new Map<string, number>();
  for (const [name, { module, bundle, exportName }] of calls) {
    const codeOf = modules.get(module) ?? (await coordinator.defineModule(bundle.text, bundle.resolveFrom));
    modules.set(module, codeOf);
    codes.set(name, codeOf(exportName));
  }
  return codes;
}
