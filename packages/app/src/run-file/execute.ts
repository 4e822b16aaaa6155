import { setFlagsFromString } from "node:v8";
import { type Campaign, Feed, type Selection, type TaskClass } from "@blockyard/campaign";
import { BlockyardError } from "@blockyard/core";
import type { Executor, Prepared } from "@blockyard/core/engine";
import type { Journal } from "@blockyard/journal";
import { Run } from "@blockyard/runtime";
import { managerPath } from "../config/assets.js";
import { describeByKey } from "../runs/describe.js";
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
  notify(message: string): void;
}

const LARGE_RUN_TASKS = 250_000;

export function runOf({ runFile, executors, campaign, selection, journal }: Execution): Run {
  const { path: file, dir: workDir, executorsAsTyped, tasks } = runFile;
  const { lease: leaseMs, heartbeatTimeout: heartbeatTimeoutMs } = runFile.options;
  const set = Object.keys(runFile.set).length > 0 ? runFile.set : undefined;
  const about = {
    file,
    set,
    executors: executorsAsTyped,
    names: Object.keys(tasks),
    describe: describeByKey(campaign),
  };
  const places = { runDir: journal.runDir, workDir, managerPath };
  return new Run({ executors, ...places, leaseMs, heartbeatTimeoutMs, journal, about, planned: selection.counts });
}

/** Runs the chosen tasks and releases every block. Gives the faults of the run itself, in the order they came. */
export async function execute(run: Run, execution: Execution, onStarted: () => void): Promise<unknown[]> {
  const { selection, journal } = execution;
  const faults: unknown[] = [];

  // V8 lets its heap grow to four times what is live, which a login node's limit may not allow. This makes it twice.
  if (selection.counts.chosen >= LARGE_RUN_TASKS) setFlagsFromString("--heap-growing-percent=100");

  try {
    journal.hideUnseen();
    for (const [group, { reruns }] of selection.groups) {
      for (const row of reruns) journal.recordStale(selection.keyOf(group, row));
    }
    if (!(await run.start())) return [];
    onStarted();
    const prepared = prepareClasses(execution, run);
    const codes = await defineCalls(execution.calls, run);
    run.stopped.throwIfAborted();
    const feed = new Feed({ ...execution, run, prepared, codes });
    run.stopped.addEventListener("abort", () => feed.stop(run.stopped.reason));
    const fault = await feed.run();
    if (fault !== undefined) faults.push(fault);
  } catch (error) {
    faults.push(error);
  }
  await run.close(faults[0] instanceof BlockyardError ? faults[0] : undefined).catch((error) => faults.push(error));
  return faults;
}

/** The scheduler may by now have said how large its nodes are, so rows can still turn out to fit nowhere. */
function prepareClasses({ runFile, campaign, selection }: Execution, { coordinator }: Run): Map<TaskClass, Prepared> {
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

async function defineCalls(calls: Execution["calls"], { coordinator }: Run): Promise<Map<string, number>> {
  const modules = new Map<string, (exportName: string) => number>();
  const codes = new Map<string, number>();
  for (const [name, { module, bundle, exportName }] of calls) {
    const codeOf = modules.get(module) ?? (await coordinator.defineModule(bundle.text, bundle.resolveFrom));
    modules.set(module, codeOf);
    codes.set(name, codeOf(exportName));
  }
  return codes;
}
