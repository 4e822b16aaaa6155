import {
  type Assessment,
  assess,
  type Campaign,
  type Choice,
  type FileLookup,
  type Outcomes,
  type SurveyOptions,
} from "@blockyard/campaign";
import { hasCode, messageOf } from "@blockyard/core";
import type { Executor } from "@blockyard/core/engine";
import type { RunHost } from "@blockyard/core/providers";
import { SshHost } from "@blockyard/hosts/ssh";
import type { Journal } from "@blockyard/journal";
import { sshHostsOf } from "../transfers/hosts.js";
import type { Call } from "./calls.js";
import { DeclaredInputs, loginsOf } from "./declared-files.js";
import { warnOfHandOvers } from "./hand-overs.js";
import type { RunFile } from "./load.js";
import { asIfUploaded } from "./plan-files.js";

interface Choosing {
  readonly runFile: RunFile;
  readonly campaign: Campaign;
  readonly executors: readonly Executor[];
  readonly calls: ReadonlyMap<string, Call>;
  readonly memo?: SurveyOptions["memo"];
}

/** Looks at each task's files on the host where it runs. `filesOn` gives nothing for one that is not to be asked. */
async function choose(
  choosing: Choosing,
  outcomes: Outcomes,
  choice: Choice,
  filesOn: (host: RunHost) => FileLookup | undefined,
  pretend = false,
): Promise<Assessment> {
  const { campaign, executors, calls, memo } = choosing;
  const inputs = new Map<RunHost, DeclaredInputs | undefined>(
    sshHostsOf(executors).map((host) => [host, DeclaredInputs.of(choosing, host, choice)]),
  );
  const hosts = new Map(executors.map(({ name, host }): [string | undefined, RunHost] => [name, host]));
  const files = new Map<RunHost, FileLookup | undefined>();
  const filesOf: SurveyOptions["filesOf"] = (group, row, ranOn) => {
    const listed = group.classes[group.classOf(row)]?.options.executor;
    const named = typeof listed === "object" ? (listed.find((one) => one === ranOn) ?? listed[0]) : listed;
    const host = hosts.get(named) ?? hosts.get(ranOn) ?? (executors[0] as Executor).host;
    if (!files.has(host)) {
      const there = filesOn(host);
      files.set(host, (there && inputs.get(host)?.judgedBy(there, pretend)) ?? there);
    }
    inputs.get(host)?.note(group, row);
    return files.get(host);
  };
  const modules = new Map([...calls].map(([name, { bundle }]) => [name, bundle.digest]));
  const isRemote = executors.some(({ host }) => host instanceof SshHost);
  const assessment = await assess(campaign, outcomes, choice, { filesOf, isRemote, modules, memo });
  return { ...assessment, notices: [...assessment.notices, ...warnOfHandOvers(executors, assessment)] };
}

/** Without looking at the files on any SSH host, and saying so if there were some. */
async function chooseOffline(choosing: Choosing, outcomes: Outcomes, choice: Choice, why: string): Promise<Assessment> {
  const notices: string[] = [];
  const assessment = await choose(choosing, outcomes, choice, (host) => {
    if (!(host instanceof SshHost)) return host.files(choosing.runFile.dir);
    notices.push(`The files on ${host.name} have not been looked at, so what is done may be out of date. ${why}`);
    return undefined;
  });
  return { ...assessment, notices: [...assessment.notices, ...notices] };
}

export function declaresFiles({ groups }: Campaign): boolean {
  return groups.some(({ declare }) => declare);
}

/** Decides which tasks are to run. It logs in, and uploads, where they or a success have files on an SSH host. */
export async function chooseToRun(choosing: Choosing, outcomes: Outcomes, choice: Choice): Promise<Assessment> {
  try {
    const assessment = await choose(choosing, outcomes, choice, (host) => host.files(choosing.runFile.dir));
    for (const host of sshHostsOf(choosing.executors)) await DeclaredInputs.of(choosing, host)?.uploadFor(assessment);
    return assessment;
  } catch (error) {
    if (!hasCode(error, "HOST_UNREACHABLE") || declaresFiles(choosing.campaign) || choice.accept) throw error;
    // Only warnings are at stake, and a run that has nothing to do needs no host.
    const assessment = await chooseOffline(choosing, outcomes, choice, messageOf(error));
    if (assessment.counts.chosen > 0) throw error;
    return assessment;
  }
}

/** What `chooseToRun` would decide, given executors that transfer nothing. Only declared files are worth a login. */
export async function chooseToPlan(
  choosing: Choosing,
  outcomes: Outcomes,
  choice: Choice & { readonly check?: boolean },
): Promise<Assessment> {
  const { runFile, campaign } = choosing;
  if (!choice.check && !declaresFiles(campaign)) return chooseOffline(choosing, outcomes, choice, "--check looks.");
  try {
    const filesOn = (host: RunHost): FileLookup =>
      asIfUploaded(host.files(runFile.dir), loginsOf(choosing, host), runFile.dir);
    return await choose(choosing, outcomes, choice, filesOn, true);
  } catch (error) {
    if (!hasCode(error, "HOST_UNREACHABLE")) throw error;
    return chooseOffline(choosing, outcomes, choice, messageOf(error));
  }
}

/** Puts on record what choosing found out about earlier successes. */
export function recordAssessment(journal: Journal, { bases, displaced }: Assessment): void {
  for (const [key, basis] of bases) journal.recordBasis(key, basis);
  for (const key of displaced) journal.recordStale(key);
}
