import { existsSync } from "node:fs";
import {
  type Assessment,
  type Campaign,
  type Chosen,
  checkChoice,
  chooseWithMatches,
  countPlaceholders,
  NO_OUTCOMES,
  noteCancelled,
  type Outcomes,
  type Selection,
} from "@blockyard/campaign";
import { BlockyardError, hasCode, invalidConfig, plural } from "@blockyard/core";
import type { SshHost } from "@blockyard/hosts/ssh";
import { type Journal, journalFiles, type RunCounts, type RunOutcome } from "@blockyard/journal";
import type { Run } from "@blockyard/runtime";
import type { Command } from "commander";
import { policyOf, wireExecutors } from "../config/executors.js";
import { releaseOnExit } from "../library/shutdown.js";
import { inheritedFrom } from "../one-liner/entry.js";
import { takeGuests } from "../one-liner/guests.js";
import { fetchResults } from "../remote/fetch-results.js";
import { protectLiveInputs, refuseIfDetached } from "../remote/move.js";
import { bundleCalls } from "../run-file/calls.js";
import { loadCampaign } from "../run-file/campaign.js";
import { chooseToRun, recordAssessment } from "../run-file/choose.js";
import { outputsOn } from "../run-file/declared-files.js";
import { execute, runOf } from "../run-file/execute.js";
import { FoundFiles } from "../run-file/found-files.js";
import { loadRunFile, type RunFile } from "../run-file/load.js";
import { checkForgottenOverrides } from "../run-file/params.js";
import { type CampaignPlan, planCampaign } from "../run-file/plan.js";
import { describeError, EXIT, exitCodeOf } from "../runs/exit-codes.js";
import { openRun } from "../runs/open.js";
import { commandFor, runDirOf, type Target } from "../runs/target.js";
import { sshHostsOf, stopTransfers } from "../transfers/hosts.js";
import { watchResults } from "../transfers/results.js";
import { snapshotJson } from "../view/json.js";
import { type ProgressView, showProgress } from "../view/live.js";
import { renderSummary } from "../view/summary.js";
import { say } from "../view/text.js";
import { showTransfer } from "../view/transfers.js";
import { detach } from "./detach.js";
import { type CampaignFlags, campaignCommand } from "./options.js";

const OUTCOMES: Record<number, RunOutcome> = {
  [EXIT.succeeded]: "succeeded",
  [EXIT.limit]: "limit",
  [EXIT.interrupted]: "interrupted",
};

interface RunFlags extends CampaignFlags {
  readonly failFast?: boolean;
  readonly detach?: boolean;
  readonly keep?: boolean;
}

type Notify = (message: string) => void;

export function addRunCommand(program: Command): void {
  campaignCommand(program, "run", "run what is new, changed or failed, with live progress")
    .option("--fail-fast", "stop at the first failure")
    .option("--keep", "stay up when the work is done, until `cancel`")
    .option("--detach", "leave the run going in the background")
    .action(async (file: string, flags: RunFlags) => {
      const runFile = loadRunFile(file, flags);
      const target = { file, runDir: flags.runDir };
      process.exitCode = await (flags.detach ? detach(target, flags) : runHere(runFile, target, flags));
    });
}

async function runHere(runFile: RunFile, target: Target, flags: RunFlags): Promise<number> {
  if (Object.keys(runFile.tasks).length === 0 && !flags.keep) {
    throw invalidConfig(
      `${target.file} has no tasks. Add some, or keep it up as a pool: ${commandFor("run", target, "--keep")}`,
    );
  }
  let view: ProgressView | undefined;
  const notify: Notify = (message) => (view ? view.say(message) : say(message));
  const { executors: parsed, heartbeatTimeout } = runFile.options;
  const executors = wireExecutors(parsed, { heartbeatTimeoutMs: heartbeatTimeout, notify, onTransfer: showTransfer });
  const runDir = runDirOf(target);
  try {
    await protectLiveInputs(executors, target);
    const calls = await bundleCalls(runFile);
    const loaded = await loadCampaign(runFile, { runDir, executors, contact: true });
    for (const notice of loaded.notices) notify(notice);
    checkChoice(loaded, flags);
    const choosing = {
      runFile,
      executors,
      calls,
      memo: loaded.groups.some(({ searches }) => searches) ? new Map() : undefined,
    };
    const foundWith = (outcomes: Outcomes): FoundFiles => new FoundFiles({ runFile, runDir, executors, outcomes });
    const choose = async (outcomes: Outcomes): Promise<Chosen<Assessment> & Pick<CampaignPlan, "notices">> => {
      const assess = (campaign: Campaign): Promise<Assessment> =>
        chooseToRun({ ...choosing, campaign }, outcomes, flags);
      const chosen = await chooseWithMatches(loaded, outcomes, assess, foundWith(outcomes).recall(true));
      const { notices } = await planCampaign(runFile, chosen.campaign, executors.map(policyOf), chosen.selection);
      return { ...chosen, notices };
    };
    // Bad input must neither begin a run nor set one aside.
    const early = flags.fresh || !existsSync(journalFiles.journal(runDir)) ? await choose(NO_OUTCOMES) : undefined;
    const journal = await openRun(runDir, { fresh: flags.fresh, onNotice: notify });
    try {
      refuseIfDetached(target);
      for (const notice of flags.fresh ? [] : checkForgottenOverrides(runFile, runDir, target)) notify(notice);
      const { campaign, selection, notices } = early && journal.history.size === 0 ? early : await choose(journal);
      recordAssessment(journal, selection);
      for (const notice of [...selection.notices, ...notices]) notify(notice);
      for (const notice of await foundWith(journal).review(campaign)) notify(notice);
      notify(describeSelection(selection));
      for (const notice of noteCancelled(selection, journal)) notify(notice);
      if (flags.keep)
        notify(`The run stays up for \`${commandFor("reload", target)}\` and \`--in\`, until it is cancelled.`);
      const { failFast, keep } = flags;
      const execution = { ...choosing, campaign, choice: flags, selection, journal, notify, failFast, keep };
      const { run, live } = runOf(execution);
      const inherited = inheritedFrom(parsed);
      takeGuests({ run, executors, workDir: runFile.dir, inherited, hold: () => live.hold() });
      const allOutputs = (host: SshHost): string[] =>
        host.options.copyDeclared ? outputsOn({ runFile, executors, campaign: live.campaign }, host, journal) : [];
      watchResults(run, { executors, localDir: runFile.dir, allOutputs, notify });
      run.stopped.addEventListener("abort", () => stopTransfers(executors, runFile.dir));
      return await untilStopped(run, notify, async () => {
        const faults = await execute(run, live, execution, () => {
          view = showProgress(journal, run.coordinator);
        });
        // With nothing to run there was no coordinator, and so no last download.
        for (const host of view || faults.length > 0 ? [] : sshHostsOf(executors)) {
          if (!host.downloads || !host.transfers(runFile.dir).wasDownloadOwed(runDir)) continue;
          const fetching = { host, localDir: runFile.dir, runDir, outputs: allOutputs(host), isIdle: true };
          await fetchResults(fetching).catch((error: unknown) => faults.push(error));
        }
        view?.stop();
        view = undefined;
        return conclude(run, journal, faults, target, flags);
      });
    } finally {
      journal.close();
    }
  } finally {
    // The coordinator closes them, and reports what goes wrong then, if the run gets that far.
    await Promise.allSettled(executors.map(({ host }) => host.close()));
  }
}

function describeSelection(selection: Selection): string {
  const { chosen, reused, leftOut } = selection.counts;
  const orMore = countPlaceholders(selection) > 0 ? " or more" : "";
  const parts = [
    chosen > 0 ? `Running ${plural(chosen, "task")}${orMore}` : "Nothing to run",
    reused > 0 && `${plural(reused, "task")} already done`,
    leftOut > 0 && `${plural(leftOut, "task")} left out by --where or --limit`,
  ];
  return `${parts.filter(Boolean).join("; ")}.`;
}

/** A signal, `blockyard cancel` and a fault of our own all end the run the same way, with every block released. */
async function untilStopped(run: Run, notify: Notify, work: () => Promise<number>): Promise<number> {
  run.onLost = (error) => {
    // The blocks now belong to the coordinator that took over.
    notify(`error: ${error.message}`);
    process.exit(EXIT.failed);
  };
  const working = work();
  const withdraw = releaseOnExit(async (cause) => {
    const signalled = cause.startsWith("SIG");
    if (signalled)
      notify("Stopping, and releasing the blocks. A second Ctrl-C leaves at once, and may leave jobs behind.");
    run.stop(new BlockyardError("CANCELLED", "The run was interrupted"));
    await working;
    await new Promise((resolve) => process.stdout.write("", resolve));
    if (signalled) process.exit(EXIT.interrupted);
  });
  return working.finally(withdraw);
}

function exitCodeAfter(fault: unknown, { failed, cancelled }: RunCounts, signal: AbortSignal): number {
  if (fault === undefined) return failed + cancelled > 0 ? EXIT.failed : EXIT.succeeded;
  return fault === signal.reason || (signal.aborted && hasCode(fault, "CANCELLED"))
    ? EXIT.interrupted
    : exitCodeOf(fault);
}

/** Records how the run ended, prints its summary and gives the exit code. */
function conclude(run: Run, journal: Journal, faults: unknown[], target: Target, { json }: RunFlags): number {
  const signal = run.stopped;
  let code = exitCodeAfter(faults[0], journal.snapshot().tasks, signal);
  const messages = [...new Set(faults.filter((one) => one !== signal.reason).map(describeError))];
  try {
    run.end({ outcome: OUTCOMES[code] ?? "failed", message: messages.join("\n") || undefined });
  } catch (error) {
    if (!messages.includes(describeError(error))) messages.push(describeError(error));
    code = EXIT.failed;
  }

  const snapshot = journal.snapshot();
  for (const message of messages) say(`error: ${message}`);
  (json ? process.stderr : process.stdout).write(renderSummary(snapshot, target));
  if (json) process.stdout.write(`${JSON.stringify(snapshotJson(snapshot), null, 2)}\n`);
  return code;
}
