import { chooseWithMatches, NO_OUTCOMES, type Outcomes, reasonsFor } from "@blockyard/campaign";
import { snakeKeys } from "@blockyard/core/config";
import { readHistory } from "@blockyard/journal";
import type { Command } from "commander";
import { policyOf, wireExecutors } from "../config/executors.js";
import { withoutTransfers } from "../config/no-transfers.js";
import { bundleCalls } from "../run-file/calls.js";
import { loadCampaign } from "../run-file/campaign.js";
import { chooseToPlan, declaresFiles } from "../run-file/choose.js";
import { FoundFiles } from "../run-file/found-files.js";
import { loadRunFile } from "../run-file/load.js";
import { noteForgottenOverrides } from "../run-file/params.js";
import { planCampaign } from "../run-file/plan.js";
import { planReport } from "../run-file/plan-report.js";
import { planUploads } from "../run-file/plan-uploads.js";
import { checkExecutors, sampleScript } from "../run-file/sample-job.js";
import { EXIT } from "../runs/exit-codes.js";
import { runDirOf } from "../runs/target.js";
import { print, printJson, say } from "../view/text.js";
import { showTransfer } from "../view/transfers.js";
import { type CampaignFlags, campaignCommand } from "./options.js";
import { renderPlan } from "./plan-text.js";

export function addPlanCommand(program: Command): void {
  campaignCommand(program, "plan", "show the tasks, the blocks and the job scripts, and start nothing")
    .option("--check", "also ask the scheduler about its nodes, and whether it would take the job")
    .action(plan);
}

async function plan(file: string, flags: CampaignFlags & { check?: boolean }): Promise<void> {
  const runFile = loadRunFile(file, flags);
  const runDir = runDirOf({ file, runDir: flags.runDir });
  const executors = wireExecutors(withoutTransfers(runFile.options.executors), {
    notify: say,
    onTransfer: showTransfer,
  });
  const calls = await bundleCalls(runFile);
  const loaded = await loadCampaign(runFile, { runDir, executors });
  const history = flags.fresh ? undefined : readHistory(runDir);
  const outcomes: Outcomes = history?.size
    ? { history, outcome: (key) => history.outcome(key), basis: (key) => history.basis(key) }
    : NO_OUTCOMES;
  const memo = loaded.groups.some(({ searches }) => searches) ? new Map() : undefined;
  const { campaign, selection } = await chooseWithMatches(
    loaded,
    outcomes,
    (campaign) => chooseToPlan({ runFile, campaign, executors, calls, memo }, outcomes, flags),
    new FoundFiles({ runFile, runDir, executors, outcomes }).recall(false),
  );

  const uploads = await planUploads(
    { runFile, campaign, executors },
    selection,
    flags.check || declaresFiles(campaign),
  );
  const checks = flags.check ? await checkExecutors(executors, runFile.dir) : undefined;
  const policies = executors.map((executor) => ({
    ...policyOf(executor),
    discovery: checks?.get(executor.name)?.discovery,
  }));
  const report = planReport({
    selection,
    plan: await planCampaign(runFile, campaign, policies, selection),
    executors,
    checks,
    uploads,
    notices: [...loaded.notices, ...(flags.fresh ? [] : noteForgottenOverrides(runFile, runDir)), ...selection.notices],
    reasonsFor: (group) => reasonsFor(group, selection, outcomes, flags),
    scriptOf: (executor, nodes) => sampleScript(executor, { runDir, workDir: runFile.dir }, nodes),
  });
  if (flags.json) await printJson(snakeKeys(report, ["executors", "groups", "parameters", "env"]));
  else await print([renderPlan(file, report)]);
  if ([...(checks?.values() ?? [])].some(({ ok }) => !ok)) process.exitCode = EXIT.failed;
}
