import { formatDuration } from "@blockyard/core/config/units";
import type { Workers } from "@blockyard/core/config/workers";
import type { CommandResult, Host } from "@blockyard/core/hosts/host";
import { complaintOf, couldNotAsk } from "@blockyard/core/providers/batch/answers";
import { isNotFound, needingScheduler } from "@blockyard/core/providers/batch/missing";
import type {
  BlockJob,
  BlockLayout,
  Discovery,
  JobStatus,
  Provider,
  Submission,
} from "@blockyard/core/providers/provider";
import { askAccounting, hasAccounting, NO_ACCOUNTING } from "./accounting.js";
import { answered, clusterFlag, groupByCluster, jobIdOf, runSlurm } from "./commands.js";
import { findDirective } from "./directives.js";
import { askNodes, discoveryOf, learnFrom, longestTimeMs, type NodeRow } from "./discovery.js";
import type { SlurmOptions } from "./options.js";
import { directivesOf, requestOf, type SlurmRequest, settingOf, tagCarrier } from "./request.js";
import { renderScript } from "./script.js";
import { askQueue } from "./status.js";
import { readSubmission } from "./submission.js";

export { type SlurmOptions, slurmSchema } from "./options.js";

/** Users and sites keep these in their profiles. They say nothing of a block's size, so they may fill a gap. */
const PROFILE_SETTINGS = ["account", "qos", "reservation", "wckey"];
const ALREADY_GONE = /Invalid job id specified|already completing or completed/;

export function slurmProvider(options: SlurmOptions, workers: Workers): Provider {
  return new SlurmProvider(options, workers);
}

class SlurmProvider implements Provider {
  readonly type: string = "slurm";
  readonly #workers: Workers;
  #request: SlurmRequest;
  #accounting = true;
  /** Where the jobs may be, if not on the default cluster. */
  readonly #clusters: Set<string>;

  constructor(options: SlurmOptions, workers: Workers) {
    this.#workers = workers;
    this.#request = requestOf(options, workers);
    this.#clusters = new Set(findDirective(this.#request.claims.directives, "clusters")?.value?.split(","));
  }

  get layout(): BlockLayout {
    return this.#request.layout;
  }

  async discover(host: Host): Promise<Discovery> {
    const { options } = this.#request;
    const plain = requestOf(options, this.#workers);
    const [rows, accounting] = await Promise.all([this.#nodes(host), hasAccounting(host)]);
    this.#accounting = accounting;
    this.#request = requestOf(options, this.#workers, learnFrom(rows, plain));
    const discovery = discoveryOf(rows, this.#request);
    // Without sinfo's answer this may be no Slurm machine at all, and sbatch will have more to say.
    const notices = [...(discovery.notices ?? []), ...(accounting || rows.length === 0 ? [] : [NO_ACCOUNTING])];
    return { ...discovery, notices };
  }

  render(job: BlockJob): string {
    return renderScript(this.#request, job);
  }

  async check(host: Host, job: BlockJob): Promise<{ ok: boolean; message: string }> {
    const result = await this.#sbatch(host, job, "--test-only");
    const message = complaintOf("sbatch", result);
    if (result.exitCode !== 0) return { ok: false, message };
    // --test-only passes a wall time that the partition will never run.
    const limitMs = longestTimeMs(await this.#nodes(host));
    const walltimeMs = job.walltimeMs ?? this.layout.walltimeMs ?? 0;
    if (walltimeMs <= limitMs) return { ok: true, message };
    const over = `walltime is ${formatDuration(walltimeMs)}, and the partition allows ${formatDuration(limitMs)}`;
    if (settingOf(this.#request, "qos")) return { ok: true, message: `${message}\n${over}, unless the QOS lifts that` };
    return { ok: false, message: `${over}, so the job would never start (PartitionTimeLimit). Shorten it` };
  }

  async submit(host: Host, job: BlockJob): Promise<Submission> {
    const submission = readSubmission(await this.#sbatch(host, job, "--parsable"));
    const cluster = submission.type === "accepted" ? submission.jobId.split(";")[1] : undefined;
    if (cluster !== undefined) this.#clusters.add(cluster);
    return submission;
  }

  async status(host: Host, jobIds: readonly string[]): Promise<JobStatus[]> {
    const severalPartitions = settingOf(this.#request, "partition")?.includes(",") ?? false;
    const byId = new Map<string, JobStatus>();
    for (const group of groupByCluster(jobIds)) {
      const queue = await askQueue(host, group, severalPartitions);
      const numbers = [...queue].flatMap(([number, status]) => (status.type === "gone" && !status.end ? [number] : []));
      const ends = this.#accounting && numbers.length > 0 ? await askAccounting(host, { ...group, numbers }) : [];
      for (const [number, status] of [...queue, ...ends]) byId.set(jobIdOf(number, group.cluster), status);
    }
    return jobIds.map((jobId) => byId.get(jobId) as JobStatus);
  }

  async find(host: Host, tag: string): Promise<string[]> {
    const { options, claims } = this.#request;
    const byName = tagCarrier(options, claims.directives) === "job-name";
    const filter = byName ? [`--name=${tag}`, "--format=%i|%j"] : ["--format=%i|%k"];
    const found: string[] = [];
    for (const cluster of this.#clusters.size > 0 ? this.#clusters : [undefined]) {
      const argv = ["squeue", "--noheader", "--me", "--all", "--states=all", ...filter, ...clusterFlag(cluster)];
      const result = await runSlurm(host, argv);
      if (!answered(result)) throw couldNotAsk("squeue", result);
      for (const [, number = "", carried] of result.stdout.matchAll(/^\s*(\d+)\|(.*)$/gm)) {
        if (carried?.trim() === tag) found.push(jobIdOf(number, cluster));
      }
    }
    return found;
  }

  async cancel(host: Host, jobIds: readonly string[]): Promise<void> {
    const failures: CommandResult[] = [];
    for (const { cluster, numbers } of groupByCluster(jobIds)) {
      const result = await runSlurm(host, ["scancel", ...clusterFlag(cluster), ...numbers]);
      const lines = result.stderr.trim().split("\n");
      if (result.exitCode !== 0 && !lines.every((line) => ALREADY_GONE.test(line))) failures.push(result);
    }
    if (failures[0]) throw couldNotAsk("scancel", failures[0]);
  }

  #sbatch(host: Host, job: BlockJob, flag: string): Promise<CommandResult> {
    const directives = directivesOf(this.#request, job);
    const open = PROFILE_SETTINGS.filter((name) => !findDirective(directives, name));
    const keep = open.map((name) => `SBATCH_${name.toUpperCase()}`);
    return needingScheduler("Slurm", runSlurm(host, ["sbatch", flag, job.scriptPath], { keep }));
  }

  /** Some sites hide sinfo. The first block is then measured instead. */
  async #nodes(host: Host): Promise<NodeRow[]> {
    try {
      return await askNodes(host, this.#request);
    } catch (error) {
      if (isNotFound(error)) return [];
      throw error;
    }
  }
}
