import type { CommandResult, Host } from "@blockyard/core/hosts/host";

/** These say which Slurm to talk to. */
const ADDRESSING = ["SLURM_CONF", "SLURM_CONF_SERVER", "SLURM_CLUSTERS", "SLURM_JWT"];

// Inside another job, its variables would size and bind the new one. SBATCH_ ones beat the script's directives, and
// SQUEUE_ ones hide running jobs even when they are asked for by id.
const LEAKS = [
  "(SLURM|SLURMD|SRUN|SBATCH|SQUEUE|SCANCEL|SINFO|SACCT|PMI)_.*",
  "PMIX_(?!MCA_).*",
  "(CUDA|ROCR|HIP)_VISIBLE_DEVICES|GPU_DEVICE_ORDINAL|ZE_AFFINITY_MASK",
];

/** With --me the controller sends one user's jobs, not the whole queue. --all includes hidden partitions. */
export const SQUEUE: readonly string[] = ["squeue", "--noheader", "--me", "--all", "--states=all"];

interface SlurmCommandOptions {
  readonly timeoutMs?: number;
  /** More inherited variables to let through. */
  readonly keep?: readonly string[];
}

/** Runs one of Slurm's commands, free of the inherited variables that would change its meaning. */
export function runSlurm(
  host: Host,
  argv: readonly string[],
  { keep = [], ...options }: SlurmCommandOptions = {},
): Promise<CommandResult> {
  const dropEnv = `(?!(${[...ADDRESSING, ...keep].join("|")})$)(${LEAKS.join("|")})`;
  return host.run(argv, { ...options, dropEnv });
}

/** The jobs of one cluster, which can be asked about in one call. */
export interface JobGroup {
  readonly cluster?: string;
  readonly numbers: readonly string[];
}

/** A job id is what `sbatch --parsable` prints: `42`, or `42;cluster` where a site has several. */
export function jobIdOf(number: string, cluster: string | undefined): string {
  return cluster === undefined ? number : `${number};${cluster}`;
}

export function clusterOf(jobId: string): string | undefined {
  return jobId.split(";")[1];
}

export function groupByCluster(jobIds: readonly string[]): JobGroup[] {
  const groups = new Map<string | undefined, string[]>();
  for (const jobId of new Set(jobIds)) {
    const [number = "", cluster] = jobId.split(";");
    groups.set(cluster, [...(groups.get(cluster) ?? []), number]);
  }
  return [...groups].map(([cluster, numbers]) => ({ cluster, numbers }));
}

export function clusterFlag(cluster: string | undefined): string[] {
  return cluster === undefined ? [] : [`--clusters=${cluster}`];
}

const UNANSWERED = /\bfatal:|slurm_load_|error: .*(cluster|database|controller|timed out)/i;

/** Slurm's commands can print an error and still exit with 0. */
export function answered(result: CommandResult): boolean {
  return result.exitCode === 0 && !UNANSWERED.test(result.stderr);
}
