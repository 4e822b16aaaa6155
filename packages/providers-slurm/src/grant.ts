import {
  type AllocationSupport,
  couldNotAsk,
  type EnclosingJob,
  expandHostlist,
  type Host,
  type InspectOptions,
  ifInstalled,
  type JobNodes,
  notRunning,
  type ThisNode,
} from "@blockyard/core/providers";
import { type Environment, positive } from "@blockyard/core/resources";
import { answered, askSlurm, runSlurm, strayLines } from "./commands.js";
import { cpusPerCore } from "./cores.js";
import { expandCounts } from "./counts.js";
import { launchLines } from "./launch.js";
import { nodeMemory, PLUGIN_PATTERNS } from "./node.js";
import { countGpus, countGresGpus, parseWalltimeMs } from "./units.js";

/** What a running job was given. */
export interface SlurmJob {
  readonly nodes: number;
  readonly exclusive: boolean;
  /** Absent if the job has no wall time. */
  readonly remainingMs?: number;
  readonly suspended: boolean;
  /** Absent unless every node is known to have the same number. */
  readonly gpusPerNode?: number;
  /** Set where each of Slurm's CPUs is known to be a whole core. */
  readonly threadsPerCore?: 1;
  /** What could not be read. */
  readonly notices: readonly string[];
}

/** What squeue says of a job that holds its nodes, with each field as it was printed. */
interface Row {
  readonly suspended: boolean;
  readonly nodes: string;
  readonly left: string;
  readonly sharing: string;
  readonly nodeList: string;
}

const NOT_RUNNING =
  /^(PENDING|REQUEUE|COMPLET|CANCELLED|FAILED|TIMEOUT|PREEMPTED|DEADLINE|OUT_OF_MEMORY|(NODE|BOOT)_FAIL|STAGE_OUT|SPECIAL_EXIT)/;

// Under `srun --pty bash`, these describe that one step, and srun would read them as options for the managers' step.
const STEP_VARIABLES = [
  "${!SLURM_STEP*} ${!SLURM_CPU_BIND*} ${!SLURM_NTASKS*} ${!SLURM_PTY_*} ${!PMI_*}",
  ...PLUGIN_PATTERNS.map((name) => (name.endsWith("*") ? `\${!${name}}` : name)),
  "SLURM_NPROCS SLURM_NNODES SLURM_JOB_NUM_NODES SLURM_TASKS_PER_NODE SLURM_DISTRIBUTION",
].join(" ");

export const allocation: AllocationSupport = {
  variable: "SLURM_JOB_ID",
  commands: { interactive: "salloc", launcher: "srun" },
  nodeCount: (env) => positive(env.SLURM_JOB_NUM_NODES),
  inspect,
  // Only under salloc does this process run while its job is stopped.
  isSuspended: async (host, env) => !env.SLURMD_NODENAME && (await askRow(host, env.SLURM_JOB_ID ?? "")).suspended,
  listNodes,
};

async function inspect(host: Host, env: Environment, { launcher }: InspectOptions): Promise<EnclosingJob> {
  const jobId = env.SLURM_JOB_ID ?? "";
  const { gpusPerNode, ...grant } = await askGrant(host, jobId);
  const { nodes } = grant;
  // Left to itself, a step gets one task's GPUs of those asked per task, and none of those that came with a whole node.
  const gpuFlag = gpusPerNode && launcher === undefined ? `--gres=gpu:${gpusPerNode}` : undefined;
  return {
    name: `Slurm job ${jobId}`,
    ...grant,
    script: (job) => ({
      setup: [`unset ${STEP_VARIABLES}`],
      launch: [...(gpuFlag ? ["unset ${!SLURM_GPUS*}"] : []), ...launchLines(job, { nodes, launcher, gpuFlag })],
    }),
  };
}

async function listNodes({ env, probe, host }: ThisNode): Promise<JobNodes | undefined> {
  const hostlist = env.SLURM_JOB_NODELIST ?? env.SLURM_NODELIST;
  if (!hostlist) return undefined;
  const names = expandHostlist(hostlist);
  const counts = env.SLURM_JOB_CPUS_PER_NODE ? expandCounts(env.SLURM_JOB_CPUS_PER_NODE) : [];
  const asked = (request: string | undefined): number => (request ? countGpus(request) : 0);
  const gpus =
    asked(env.SLURM_GPUS_PER_NODE) || Math.floor(asked(env.SLURM_GPUS) / names.length) || asked(env.SLURM_GPUS_ON_NODE);
  return {
    nodes: names.map((name, i) => {
      const cpus = counts[i] ?? positive(env.SLURM_CPUS_ON_NODE) ?? 1;
      return { name, cpus, gpus, memoryMb: nodeMemory(env, cpus, gpus)?.mb };
    }),
    async cpusPerCore({ cpus }) {
      const measured = cpusPerCore(cpus, probe.cores);
      return measured > 1 && (await countsCores(host, hostlist)) ? 1 : measured;
    },
  };
}

async function askRow(host: Host, jobId: string): Promise<Row> {
  const result = await askSlurm(host, ["squeue", "--noheader", `--jobs=${jobId}`, "--format=%A|%T|%D|%L|%h|%N"]);
  // One element of an array has the id of the whole array, so its siblings may be listed too.
  const rows = result.stdout.split("\n").map((line) => line.trim().split("|"));
  const [, state, nodes = "", left = "", sharing = "", nodeList = ""] = rows.find(([id]) => id === jobId) ?? [];
  if (state !== undefined && !NOT_RUNNING.test(state)) {
    return { suspended: state === "SUSPENDED" || state === "STOPPED", nodes, left, sharing, nodeList };
  }
  const unlisted = answered(result) && strayLines(result.stdout).length === 0;
  const over = state !== undefined || unlisted || result.stderr.includes("Invalid job id");
  throw over ? notRunning("SLURM_JOB_ID", jobId) : couldNotAsk("squeue", result);
}

export async function askGrant(host: Host, jobId: string): Promise<SlurmJob> {
  const row = await askRow(host, jobId);
  const listing = await ifInstalled(runSlurm(host, ["scontrol", "--details", "show", "job", jobId]));
  const details = listing?.stdout.split(/^(?=JobId=)/m).find((each) => each.startsWith(`JobId=${jobId} `)) ?? "";
  const nodes = Number(row.nodes) || Number(/\sNumNodes=(\d+)/.exec(details)?.[1]);
  const remainingMs = timeLeftMs(row, details);
  const notices = [
    !nodes && `The job's node count could not be read from squeue ("${row.nodes}"), so one node is used`,
    remainingMs === undefined &&
      `The job's time left could not be read from squeue ("${row.left}"). Set walltime to stop tasks in time`,
  ];
  return {
    nodes: nodes || 1,
    exclusive: await hasWholeNodes(host, jobId, row, details),
    remainingMs: Number.isFinite(remainingMs) ? remainingMs : undefined,
    suspended: row.suspended,
    gpusPerNode: gpusPerNodeIn(details),
    threadsPerCore: row.nodeList && (await countsCores(host, row.nodeList)) ? 1 : undefined,
    notices: notices.filter((notice) => notice !== false),
  };
}

/** squeue counts from the time limit, which is in whole minutes, and so is off when the end itself has been moved. */
function timeLeftMs({ left, suspended }: Row, details: string): number | undefined {
  // Time that has run out reads 0:00 or INVALID.
  const countedMs = /^(0:00|INVALID)$/.test(left) ? 0 : parseWalltimeMs(left);
  if (countedMs === undefined || suspended) return countedMs;
  // The end is in local time, where an hour can come twice, so it only corrects a few minutes.
  const exactMs = Date.parse(/\sEndTime=(\S+)/.exec(details)?.[1] ?? "") - Date.now();
  return Math.abs(exactMs - countedMs) < 15 * 60_000 ? Math.max(0, exactMs) : countedMs;
}

/** From 26.05 an ordinary job's OverSubscribe is NO too, and a field of its own says what that used to. */
async function hasWholeNodes(host: Host, jobId: string, { sharing }: Row, details: string): Promise<boolean> {
  const stated = /\sOverSubscribe=\S+ Exclusive=(\w+)/.exec(details)?.[1];
  if (stated !== undefined) return stated === "NODE" || stated === "TOPO";
  if (sharing !== "NO" || details !== "") return sharing === "NO";
  // Without scontrol, squeue has to be asked for the field. Older releases refuse it, and print no value.
  const { stdout } = await runSlurm(host, ["squeue", "--noheader", `--jobs=${jobId}`, "--Format=Exclusive"]);
  return !/^(NO|USER|MCS) *$/m.test(stdout);
}

/** Whether each of these nodes has one of Slurm's CPUs to a core, however many threads its cores have. */
async function countsCores(host: Host, nodeList: string): Promise<boolean> {
  const argv = ["sinfo", "--noheader", "--all", "--exact", `--nodes=${nodeList}`, "--format=%c|%X|%Y"];
  const shapes = [...((await ifInstalled(runSlurm(host, argv)))?.stdout ?? "").matchAll(/^(\d+)\|(\d+)\|(\d+)$/gm)];
  return (
    shapes.length > 0 && shapes.every(([, cpus, sockets, cores]) => Number(cpus) === Number(sockets) * Number(cores))
  );
}

function gpusPerNodeIn(details: string): number | undefined {
  const counts = [...details.matchAll(/ CPU_IDs=.* GRES=(\S*)/g)].map(([, gres = ""]) => countGresGpus(gres) ?? 0);
  return new Set(counts).size === 1 ? counts[0] : undefined;
}
