// Submits, finds and cancels jobs.
import { BlockyardError } from "@blockyard/core";
import {
  type BlockJob,
  type CommandResult,
  couldNotAsk,
  type Host,
  needingScheduler,
  type Refusal,
  type Submission,
  submissionOf,
} from "@blockyard/core/providers";
import {
  answered,
  askSlurm,
  clusterFlag,
  errorLines,
  groupByCluster,
  jobIdOf,
  runSlurm,
  SQUEUE,
  strayLines,
  unreadableAnswer,
} from "./commands.js";
import { findDirective } from "./directives.js";
import { directivesOf, type SlurmRequest, tagCarrier } from "./request.js";

/** Users and sites keep these in their profiles. They say nothing of a block's size, so they may fill a gap. */
const PROFILE_SETTINGS = ["account", "qos", "reservation", "wckey"];

/** Modules and login profiles set these for MPI tasks. */
const MPI_SETTINGS = ["SLURM_MPI_TYPE", "SLURM_PMIX_(?!MAPPING_SERV).*"];

const JOB_ID = /^(?:Submitted batch job )?(\d+)(?:(?:;| on cluster )(\S+))?\s*$/gm;

/** The request may have arrived, and a controller that wakes up later still makes the job. */
const CUT_OFF =
  /socket timed out|connection timed out|(send|receive|shutdown) failure|zero bytes were|connection reset|broken pipe|unexpected (message|missing)|forced closed|unable to process (incoming|outgoing)|would block/i;

/** The controller was not reached, or has no room now. */
const BUSY =
  /connect(ion)? failure|connection refused|standby mode|temporarily (unable|unavailable)|job record, try again|MaxJobCount|rate limit|rejected by handler|munge|authentication (error|credential)|(Max|Grp)SubmitJob|inactive or drain|submissions disabled|nodes are busy|ports are in use|I\/O error writing script/i;

/** Slurm gives this for every limit, and names the limit on the line before when it can. */
const ANY_POLICY = /violates accounting\/QOS policy/;
const NAMED_LIMIT = /\b(QOS|Assoc|Max)[A-Z]\w+/;

const ALREADY_GONE = /Invalid job id specified|already completing or completed/;

export function sbatch(
  host: Host,
  request: SlurmRequest,
  job: BlockJob,
  mode: "--parsable" | "--test-only",
): Promise<CommandResult> {
  const directives = directivesOf(request, job);
  const unset = PROFILE_SETTINGS.filter((name) => !findDirective(directives, name));
  const keep = [...unset.map((name) => `SBATCH_${name.toUpperCase()}`), ...MPI_SETTINGS];
  return needingScheduler("Slurm", runSlurm(host, ["sbatch", mode, job.scriptPath], { keep }));
}

export async function submitJob(host: Host, request: SlurmRequest, job: BlockJob): Promise<Submission> {
  return readSubmission(await sbatch(host, request, job, "--parsable"));
}

export function readSubmission(result: CommandResult): Submission {
  // A site's wrapper or submit plugin may print lines of its own.
  const [, number, cluster] = [...result.stdout.matchAll(JOB_ID)].at(-1) ?? [];
  return submissionOf("sbatch", result, number && jobIdOf(number, cluster), refusalOf);
}

function refusalOf(message: string): Refusal {
  if (CUT_OFF.test(message)) return "unknown";
  return BUSY.test(message) || (ANY_POLICY.test(message) && !NAMED_LIMIT.test(message)) ? "busy" : "rejected";
}

/** With no `clusters`, the default one is asked. */
export async function findJobs(
  host: Host,
  { options, own }: SlurmRequest,
  tag: string,
  clusters: ReadonlySet<string>,
): Promise<string[]> {
  const byName = tagCarrier(options, own.directives) === "job-name";
  const filter = byName ? [`--name=${tag}`, "--format=%i|%j"] : ["--format=%i|%k"];
  const found: string[] = [];
  for (const cluster of clusters.size > 0 ? clusters : [undefined]) {
    const result = await askSlurm(host, [...SQUEUE, ...filter, ...clusterFlag(cluster)]);
    if (!answered(result)) throw couldNotAsk("squeue", result);
    const rows = [...result.stdout.matchAll(/^\s*(\d+)\s*\|(.*)$/gm)];
    const tagged = rows.filter(([, , carried]) => carried?.trim() === tag);
    // "No such job" lets the block be submitted again, so it takes an answer that can be read.
    const stray = strayLines(result.stdout).join("\n");
    if (rows.length === 0 && (stray !== "" || result.stdout.includes(tag))) {
      throw new BlockyardError("SCHEDULER_UNAVAILABLE", unreadableAnswer("squeue", result.stdout));
    }
    found.push(...tagged.map(([, number = ""]) => jobIdOf(number, cluster)));
  }
  return found;
}

export async function cancelJobs(host: Host, jobIds: readonly string[]): Promise<void> {
  let refusal: BlockyardError | undefined;
  for (const { cluster, numbers } of groupByCluster(jobIds)) {
    const result = await askSlurm(host, ["scancel", ...clusterFlag(cluster), ...numbers]);
    const complaints = errorLines(`${result.stderr}\n${result.stdout}`).filter((line) => !ALREADY_GONE.test(line));
    const finished = result.exitCode === 0 || (result.exitCode !== undefined && ALREADY_GONE.test(result.stderr));
    if (finished && complaints.length === 0) continue;
    // One cluster's refusal must not leave the jobs of the others running.
    refusal ??= couldNotAsk("scancel", result);
  }
  if (refusal !== undefined) throw refusal;
}
