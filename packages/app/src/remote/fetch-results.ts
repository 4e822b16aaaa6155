// A download that no coordinator makes, and so one that has only the run's records to tell good files from bad.
import { existsSync, statSync } from "node:fs";
import { chooseWithMatches, type Outcomes, select } from "@blockyard/campaign";
import type { CopyReport, SourceState, SshHost } from "@blockyard/hosts/ssh";
import { journalFiles, readHistory, readRunId, readSnapshot } from "@blockyard/journal";
import { loadCampaign } from "../run-file/campaign.js";
import { outputsOn, type Project } from "../run-file/declared-files.js";
import { FoundFiles } from "../run-file/found-files.js";
import { inspectRun } from "../runs/inspect.js";
import { sourceStates } from "../transfers/sources.js";
import { pointerPath, readPointer } from "./pointer.js";
import { RemoteRun } from "./remote-run.js";

interface Fetching {
  readonly host: SshHost;
  readonly localDir: string;
  readonly runDir: string;
  /** The declared ones, if they are to be fetched. */
  readonly outputs?: readonly string[];
  /** The caller holds the run, and none of its tasks is running. */
  readonly isIdle?: boolean;
}

export async function fetchResults(fetching: Fetching): Promise<CopyReport> {
  const { host, localDir, runDir, outputs = [] } = fetching;
  const { workDir } = await host.connect(localDir);
  const history = readHistory(runDir);
  try {
    const pointer = readPointer(runDir);
    const rows = pointer ? [] : history.listedRows();
    const unsuccessful = rows.filter((row) => history.state(row) !== "succeeded");
    const failed = unsuccessful.filter((row) => history.state(row) === "failed");
    const setbacks = failed.map((row) => history.entry(row, false).output);
    const others = (await stateOfRun(fetching)) ?? (unsuccessful.length > 0 ? "unsure" : "good");
    const stateOf = sourceStates(workDir, { good: outputs, setbacks, others });
    const request = { paths: outputs, runId: readRunId(runDir), stateOf };
    // While the run goes on, this cannot be the download that leaves nothing owed.
    return await (others === "running"
      ? host.transfers(localDir).download({ ...request, liveSinceMs: liveSinceMs(runDir) })
      : host.download(localDir, runDir, request));
  } finally {
    history.close();
  }
}

/** The pointer is written anew each time that the run is detached. */
function liveSinceMs(runDir: string): number | undefined {
  const pointer = statSync(pointerPath(runDir), { throwIfNoEntry: false });
  return pointer?.mtimeMs ?? readSnapshot(runDir)?.coordinator.startedAtMs;
}

async function stateOfRun({ host, runDir, isIdle }: Fetching): Promise<SourceState | undefined> {
  const pointer = readPointer(runDir);
  if (pointer) {
    // Only its own host can say how a detached run is doing.
    const found = pointer.ssh.host === host.name ? await new RemoteRun(host, pointer).inspect() : undefined;
    return found?.live ? "running" : found?.hasSucceeded ? "good" : "unsure";
  }
  if (isIdle || !existsSync(journalFiles.journal(runDir))) return undefined;
  const { state, snapshot } = inspectRun(runDir);
  if (state !== "finished") return "running";
  return snapshot?.tasks.cancelled ? "unsure" : undefined;
}

/** The declared outputs to fetch, with those of the tasks that have been found on the way. It contacts nothing. */
export async function outputsAsRun(
  { runFile, executors }: Omit<Project, "campaign">,
  runDir: string,
  host: SshHost,
): Promise<string[]> {
  if (!host.options.copyDeclared) return [];
  const loaded = await loadCampaign(runFile, { runDir, executors });
  const history = readHistory(runDir);
  const outcomes: Outcomes = { history, outcome: (key) => history.outcome(key), basis: (key) => history.basis(key) };
  const recall = new FoundFiles({ runFile, runDir, executors, outcomes }).recall(false);
  try {
    const { campaign } = await chooseWithMatches(loaded, outcomes, async (found) => select(found, outcomes), recall);
    return outputsOn({ runFile, executors, campaign }, host, outcomes);
  } finally {
    history.close();
  }
}
