import { setTimeout as sleep } from "node:timers/promises";
import { formatDuration, plural, shortJobId } from "@blockyard/core";
import {
  fateOf,
  isDiskFull,
  isLocked,
  type Journal,
  openJournal,
  readHistory,
  readSnapshot,
  readTerm,
  requestCancel,
} from "@blockyard/journal";
import type { TaskChoice } from "@blockyard/runtime";
import type { Command } from "commander";
import { type BlockLedger, endJobs } from "../runs/end-jobs.js";
import { commandFor, existingRunDir, setFlags } from "../runs/target.js";
import { print, printJson, say } from "../view/text.js";
import { cancelChosen } from "./cancel-tasks.js";
import { targetAndTask, tasksCommand } from "./options.js";

/** How long a live coordinator gets to release its own blocks. */
const PATIENCE_MS = 60_000;
const POLL_MS = 100;

interface CancelOptions extends Pick<TaskChoice, "where"> {
  readonly runDir?: string;
  readonly json?: boolean;
}

/** Gives whether a live coordinator was asked. */
async function askCoordinator(runDir: string): Promise<boolean> {
  if (!(await isLocked(runDir, { onWait: say }))) return false;
  const term = readTerm(runDir);
  const { holder } = term;
  if (holder && fateOf(holder) === "paused") return false;
  requestCancel(runDir, term);
  say(`Asked ${holder ? `process ${holder.pid} on ${holder.host}` : "the coordinator"} to end the run`);
  let savingMs = 0;
  for (const until = performance.now() + PATIENCE_MS; performance.now() < until + savingMs; await sleep(POLL_MS)) {
    const { atMs = 0, savingUntilMs = 0 } = (savingMs === 0 && readSnapshot(runDir)) || {};
    if (savingUntilMs > atMs) {
      savingMs = savingUntilMs - atMs;
      say(`Waiting up to ${formatDuration(savingMs)} for its tasks to checkpoint`);
    }
    const now = readTerm(runDir);
    if (!now.held || now.number !== term.number || (holder && fateOf(holder) === "dead")) return true;
  }
  say("It has not finished, so the run is being taken from it");
  return true;
}

/** Whoever still holds the lock is dead, suspended or stuck, and stops on finding it gone. */
async function seize(runDir: string): Promise<BlockLedger & Pick<Journal, "close">> {
  try {
    return await openJournal(runDir, { force: true, onNotice: say });
  } catch (error) {
    if (!isDiskFull((error as Error).cause)) throw error;
    // Jobs cost the allocation whether or not their end can be written down.
    say("The disk or quota is full, so the jobs are cancelled without a record of it");
    const nothing = (): void => {};
    return { history: readHistory(runDir), recordBlock: nothing, flush: nothing, close: nothing };
  }
}

/** A task may be named like a file, and to take it for the run file would end the whole run. */
const toCancel: typeof targetAndTask = (first, second, runDir) => {
  const usual = targetAndTask(first, second, runDir);
  if (first === undefined || usual.task !== undefined || runDir === undefined) return usual;
  const history = readHistory(existingRunDir(usual.target));
  const start = history.starts.at(-1);
  history.close();
  return start && (start.file === undefined || start.names?.includes(first))
    ? { target: { runDir }, task: first }
    : usual;
};

export function addCancelCommand(program: Command): void {
  tasksCommand(program, "cancel", "stop the chosen tasks, or with none chosen, end the run and its jobs")
    .option("--json", "print JSON")
    .action(async (first: string | undefined, second: string | undefined, options: CancelOptions): Promise<void> => {
      const { target, task } = toCancel(first, second, options.runDir);
      const { where } = options;
      if (task !== undefined || where) return cancelChosen(target, { task, where }, options.json);
      const { file } = target;
      const runDir = existingRunDir(target);
      const before = readSnapshot(runDir)?.blocks.filter((block) => block.state !== "ended") ?? [];
      const asked = await askCoordinator(runDir);

      const journal = await seize(runDir);
      const ended = readSnapshot(runDir)?.end !== undefined;
      const released = asked ? before.filter(({ id }) => journal.history.blocks.get(id)?.state === "ended") : [];
      const jobs = released.flatMap(({ jobId }) => jobId ?? []);
      try {
        jobs.push(...(await endJobs(journal, say)));
      } catch (error) {
        journal.close();
        throw error;
      }
      journal.close(
        ended ? undefined : { outcome: "interrupted", message: "It was cancelled after its coordinator had stopped." },
      );

      if (options.json) return printJson({ coordinator_stopped: asked, jobs });
      if (ended && !asked && jobs.length === 0) return print(["The run had already ended, and has no jobs.\n"]);
      const listed = jobs.length > 0 ? `: ${jobs.map(shortJobId).join(", ")}` : "";
      const resume =
        file === undefined
          ? ""
          : `Finished tasks are kept. To resume: ${commandFor("run", target, ...setFlags(journal.history.starts.at(-1)?.set))}\n`;
      await print([`Cancelled the run and ${plural(jobs.length, "job")}${listed}.\n`, resume]);
    });
}
