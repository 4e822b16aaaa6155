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
import type { Call } from "./calls.js";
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
function choose(
  { campaign, executors, calls, memo }: Choosing,
  outcomes: Outcomes,
  choice: Choice,
  filesOn: (host: RunHost) => FileLookup | undefined,
): Promise<Assessment> {
  const hosts = new Map(executors.map(({ name, host }): [string | undefined, RunHost] => [name, host]));
  const files = new Map<RunHost, FileLookup | undefined>();
  const filesOf: SurveyOptions["filesOf"] = (group, row, ranOn) => {
    const named = group.classes[group.classOf(row)]?.options.executor;
    const host = hosts.get(named) ?? hosts.get(ranOn) ?? (executors[0] as Executor).host;
    if (!files.has(host)) files.set(host, filesOn(host));
    return files.get(host);
  };
  const modules = new Map([...calls].map(([name, { bundle }]) => [name, bundle.digest]));
  return assess(campaign, outcomes, choice, { filesOf, modules, memo });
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

function declaresFiles({ groups }: Campaign): boolean {
  return groups.some(({ declare }) => declare);
}

/** Decides which tasks are to run. It logs in, and uploads, where a success has files on an SSH host. */
export async function chooseToRun(choosing: Choosing, outcomes: Outcomes, choice: Choice): Promise<Assessment> {
  try {
    return await choose(choosing, outcomes, choice, (host) => host.files(choosing.runFile.dir));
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
  const { runFile, campaign, executors } = choosing;
  if (!choice.check && !declaresFiles(campaign)) return chooseOffline(choosing, outcomes, choice, "--check looks.");
  try {
    return await choose(choosing, outcomes, choice, (host) => {
      const sharers = executors.filter((executor) => executor.host === host);
      const logins = sharers.flatMap(({ name }) => runFile.options.executors[name]?.provider.ssh ?? []);
      return asIfUploaded(host.files(runFile.dir), logins, runFile.dir);
    });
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
