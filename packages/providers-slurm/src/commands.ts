import type { CommandResult, Host } from "@blockyard/core/providers";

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

/** Always about the question that was asked. */
const FAILURE = /\bfatal:|slurm_load_|Invalid user|Kill job error/i;
const TROUBLE =
  /error|fail|cannot|can't|could not|unable|denied|invalid|timed? ?out|unavailable|refused|not found|no such|traceback/i;
const WARNING = /^(\S+:\s*)?\W*(warning|note|notice|info|debug\d?)\b/i;

function linesOf(text: string): string[] {
  return text.split("\n").filter((line) => line.trim() !== "");
}

export function errorLines(text: string): string[] {
  return linesOf(text).filter((line) => FAILURE.test(line) || (TROUBLE.test(line) && !WARNING.test(line)));
}

/** The lines of a table of `|`-separated fields that are no row, no heading of a cluster and no warning. */
export function strayLines(stdout: string): string[] {
  return linesOf(stdout).filter((line) => !/\||^CLUSTER: /.test(line) && !WARNING.test(line));
}

/** Slurm's commands can print an error, list nothing and still exit with 0. */
export function answered(result: CommandResult): boolean {
  return result.exitCode === 0 && errorLines(result.stderr).length === 0;
}

/**
 * Runs `squeue`, `sinfo` or `scancel`, and leaves out what the site prints on every call, such as a wrapper's banner
 * or a complaint about slurm.conf. Those lines also come with `--version`, which asks the controller nothing.
 */
export async function askSlurm(host: Host, argv: readonly string[]): Promise<CommandResult> {
  const result = await runSlurm(host, argv);
  const doubtful = [...errorLines(result.stderr), ...strayLines(result.stdout)].filter((line) => !FAILURE.test(line));
  if (result.exitCode === undefined || doubtful.length === 0) return result;
  const version = await runSlurm(host, [...argv.slice(0, 1), "--version"]);
  if (version.exitCode !== 0 || !/^slurm\S* \d/m.test(version.stdout)) return result;

  // Such lines may hold a time or a process id.
  const shape = (line: string): string => line.replace(/\d+/g, "0");
  const standing = new Set(linesOf(`${version.stdout}\n${version.stderr}`).map(shape));
  const rest = (text: string): string =>
    linesOf(text)
      .filter((line) => FAILURE.test(line) || !standing.has(shape(line)))
      .join("\n");
  return { ...result, stdout: rest(result.stdout), stderr: rest(result.stderr) };
}

/** For an answer that is no error, and not what was asked for either. */
export function unreadableAnswer(program: string, text: string): string {
  return `${program}'s answer could not be read: ${text.trim().slice(0, 200)}`;
}
