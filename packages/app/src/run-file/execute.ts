import { setFlagsFromString } from "node:v8";
import { plannedOf } from "@blockyard/campaign";
import { BlockyardError } from "@blockyard/core";
import { Run } from "@blockyard/runtime";
import { managerPath } from "../config/assets.js";
import { describeByKey } from "../runs/describe.js";
import { type Execution, LiveCampaign } from "./live-campaign.js";

const LARGE_RUN_TASKS = 250_000;

export function runOf(execution: Execution): { run: Run; live: LiveCampaign } {
  const { runFile, executors, selection, journal, keep } = execution;
  const { path: file, dir: workDir, executorsAsTyped, tasks } = runFile;
  const { limits, lease: leaseMs, heartbeatTimeout: heartbeatTimeoutMs } = runFile.options;
  const set = Object.keys(runFile.set).length > 0 ? runFile.set : undefined;
  const about = {
    file,
    set,
    savedExecutors: runFile.flags.executors,
    executors: executorsAsTyped,
    names: Object.keys(tasks),
    describe: describeByKey(() => live.campaign),
  };
  const places = { runDir: journal.runDir, workDir, managerPath };
  const run = new Run({
    executors,
    limits,
    ...places,
    leaseMs,
    heartbeatTimeoutMs,
    journal,
    about,
    keep,
    planned: plannedOf(selection),
  });
  const live: LiveCampaign = new LiveCampaign(run, execution);
  return { run, live };
}

/** Runs the chosen tasks and releases every block. Gives the faults of the run itself, in the order they came. */
export async function execute(
  run: Run,
  live: LiveCampaign,
  execution: Execution,
  onStarted: () => void,
): Promise<unknown[]> {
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
    const fault = await live.feed();
    if (fault !== undefined) faults.push(fault);
  } catch (error) {
    faults.push(error);
  }
  await run.close(faults[0] instanceof BlockyardError ? faults[0] : undefined).catch((error) => faults.push(error));
  return faults;
}
