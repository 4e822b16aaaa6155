// A line as a run of its own.
import { existsSync } from "node:fs";
import { resolve } from "node:path";
import { setFlagsFromString } from "node:v8";
import { BlockyardError, invalidConfig } from "@blockyard/core";
import { parseConfig } from "@blockyard/core/config";
import { isPrompting } from "@blockyard/hosts/ssh";
import { type Journal, type RunOutcome, readSnapshot } from "@blockyard/journal";
import { Run } from "@blockyard/runtime";
import * as z from "zod";
import { managerPath } from "../config/assets.js";
import { policyOf, runOptionsFields, wireExecutors } from "../config/executors.js";
import { noteUnaskedMemory } from "../config/unasked-memory.js";
import { RunFolder } from "../library/run-folder.js";
import { releaseOnExit } from "../library/shutdown.js";
import { EXIT } from "../runs/exit-codes.js";
import { openRun } from "../runs/open.js";
import type { Target } from "../runs/target.js";
import { sshHostsOf } from "../transfers/hosts.js";
import { failureSteps, renderSteps } from "../view/summary.js";
import type { Display } from "./display.js";
import { inheritedFrom, LineTasks } from "./entry.js";
import { executorsOf } from "./executors.js";
import { LineFeed } from "./feed.js";
import type { Batches } from "./input.js";
import type { Line, LineEnd } from "./line.js";
import { sendValues } from "./send-values.js";

export interface OwnRunFlags extends Pick<Target, "runDir"> {
  readonly executors?: string;
  readonly fresh?: boolean;
}

/** Gives the exit code. */
export async function runAlone(line: Line, batches: Batches, display: Display, flags: OwnRunFlags): Promise<number> {
  // At the rates of commands, inlining costs V8 more in compiling than it saves, on cores that the tasks may need.
  setFlagsFromString("--no-turbo-inlining");
  const typed = executorsOf(line, flags.executors);
  const settings = parseConfig(z.object(runOptionsFields), { executors: typed }, { keys: "snake" });
  const { lease: leaseMs, heartbeatTimeout: heartbeatTimeoutMs } = settings;
  const tasks = new LineTasks(line, inheritedFrom(settings.executors), display.say);
  const executors = wireExecutors(settings.executors, { heartbeatTimeoutMs, notify: display.say });
  const { executor: named = Object.keys(settings.executors), needs } = tasks.options;
  for (const executor of executors.filter(({ name }) => [named].flat().includes(name))) {
    for (const notice of noteUnaskedMemory(settings.executors, policyOf(executor), needs.memoryMb)) display.say(notice);
  }
  const workDir = process.cwd();
  const journal =
    flags.runDir === undefined ? undefined : await openOwnRun(flags.runDir, workDir, display, flags.fresh);
  const folder = await RunFolder.open(flags.runDir, workDir, executors);
  const about = { executors: typed, names: [line.name] };
  const places = { runDir: folder.path, workDir, managerPath, isDisposable: () => !folder.isKept };
  const run = new Run({ executors, ...places, leaseMs, heartbeatTimeoutMs, journal, about });
  const interrupt = (): void => run.stop(new BlockyardError("CANCELLED", "It was interrupted"));
  display.isPrompting = isPrompting;
  display.onUnread = interrupt;
  run.onLost = (error) => {
    // The blocks now belong to the coordinator that took over.
    display.say(`error: ${error.message}`);
    process.exit(EXIT.failed);
  };

  const working = (async (): Promise<number> => {
    try {
      const end = await work({ run, executors, line, tasks, send: display.send }, batches, folder);
      run.end({ outcome: outcomeOf(end), message: end.fault?.code === "CANCELLED" ? undefined : end.fault?.message });
      const code = await display.conclude(end, stepsAfter(end, flags));
      const bare = sshHostsOf(executors).find(({ options }) => options.upload.length === 0);
      if (bare && end.failures.some(({ tail }) => /No such file|not found|cannot open/i.test(tail))) {
        display.say(`Nothing was copied to ${bare.name}. To send files from here first, add --upload PATH.`);
      }
      return code;
    } catch (error) {
      folder.keepIfNamed(error);
      await run.close().catch(() => {});
      run.end({ outcome: error === run.stopped.reason ? "interrupted" : "failed" });
      if (error === run.stopped.reason) return EXIT.interrupted;
      throw error;
    } finally {
      await folder.removeUnlessKept();
    }
  })();
  const withdraw = releaseOnExit(async () => {
    interrupt();
    await working;
  });
  return working.finally(withdraw);
}

async function work(
  options: ConstructorParameters<typeof LineFeed>[0],
  batches: Batches,
  folder: RunFolder,
): Promise<LineEnd> {
  const { run } = options;
  await run.start();
  const feed = new LineFeed(options);
  run.backlog = () => feed.backlog();
  run.unsubmitted = () => feed.unsubmitted;
  void sendValues(batches, feed);
  const end = await feed.done;
  folder.keepIfNamed(end.fault);
  feed.hideOthers();
  const { code = "CANCELLED", message = "The run was closed first" } = end.fault ?? {};
  return run.close(new BlockyardError(code, message)).then(
    () => end,
    (error: BlockyardError) => {
      const earlier = end.fault && code !== "CANCELLED" ? `${message}\n` : "";
      return { ...end, fault: { code: error.code, message: earlier + error.message } };
    },
  );
}

/** A task is known by its values, which mean other files in another folder. */
async function openOwnRun(runDir: string, workDir: string, display: Display, fresh?: boolean): Promise<Journal> {
  const journal = await openRun(resolve(runDir), { fresh, onNotice: display.say });
  const last = journal.history.starts.at(-1);
  const isElsewhere = last && last.work_dir !== workDir && existsSync(last.work_dir);
  if (!last?.file && !isElsewhere) return journal;
  journal.close();
  const problem = last?.file ? `holds the run of ${last.file}` : `holds a run that was made in ${last?.work_dir}`;
  throw invalidConfig(`${runDir} ${problem}. Give another --run-dir, or set that run aside with --fresh`);
}

function outcomeOf({ fault, tasks }: LineEnd): RunOutcome {
  if (fault?.code === "CANCELLED") return "interrupted";
  if (fault?.code === "LIMIT_REACHED") return "limit";
  return fault || tasks.succeeded < tasks.total ? "failed" : "succeeded";
}

function stepsAfter({ tasks }: LineEnd, { runDir }: OwnRunFlags): string[] {
  const snapshot = runDir === undefined || tasks.succeeded === tasks.total ? undefined : readSnapshot(runDir);
  return snapshot
    ? renderSteps([...failureSteps(snapshot, { runDir }), ["Run what is left", "repeat the command"]])
    : [];
}
