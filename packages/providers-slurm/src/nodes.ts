import { BlockyardError } from "@blockyard/core";
import { couldNotAsk, type Host, ifInstalled } from "@blockyard/core/providers";
import type { NodeShape } from "@blockyard/core/resources";
import { answered, askSlurm, clusterFlag, runSlurm, strayLines, unreadableAnswer } from "./commands.js";
import { findDirective } from "./directives.js";
import { type SlurmRequest, settingOf } from "./request.js";
import { countGresGpus, parseWalltimeMs } from "./units.js";

/** The nodes of one shape in one partition. An amount that could not be read is absent. */
export interface SlurmNode extends Partial<NodeShape> {
  readonly partition: string;
  readonly isDefault: boolean;
  /** How many of Slurm's CPUs make a core. A site may count only cores, whatever threads they have. */
  readonly threadsPerCore: number;
  readonly maxTimeMs: number;
  readonly wholeNodes: boolean;
  readonly features: readonly string[];
}

// Without --exact, unlike nodes merge into one row of `4+`.
export const SINFO: readonly string[] = ["sinfo", "--noheader", "--exact", "--format=%P|%c|%z|%m|%G|%l|%h|%f"];

/** The nodes that a block could be given. There are none for an unknown partition, which sbatch refuses in its words. */
export async function askNodes(host: Host, request: SlurmRequest): Promise<SlurmNode[]> {
  const partition = settingOf(request, "partition");
  const named = findDirective(request.own.directives, "nodelist")?.value;
  const argv = [
    ...SINFO,
    ...clusterFlag(findDirective(request.own.directives, "clusters")?.value),
    ...(partition ? [`--partition=${partition}`] : []),
    // With a slash, it is the path of a file of names.
    ...(named && !named.includes("/") ? [`--nodes=${named}`] : []),
  ];
  const result = await ifInstalled(askSlurm(host, argv));
  // Without sinfo, the first block is measured instead.
  if (result === undefined) return [];
  if (!answered(result)) throw couldNotAsk("sinfo", result);
  const all = parseNodes(result.stdout);
  if (all.length === 0 && (strayLines(result.stdout).length > 0 || result.stdout.includes("|"))) {
    throw new BlockyardError("SCHEDULER_UNAVAILABLE", unreadableAnswer("sinfo", result.stdout));
  }
  const rows = all.filter((row) => satisfies(row.features, settingOf(request, "constraint")));
  // With no partition named, some sites choose one by the constraint.
  return partition || !rows.some((row) => row.isDefault) ? rows : rows.filter((row) => row.isDefault);
}

export function parseNodes(text: string): SlurmNode[] {
  const count = (field = ""): number | undefined => (/^\d+$/.test(field) ? Number(field) : undefined);
  return text.split("\n").flatMap((line) => {
    const [partition = "", cpuField, topology = "", memory, gres, time = "", sharing, features] = line
      .split("|")
      .map((field) => field.trim());
    const [cpus, memoryMb] = [count(cpuField), count(memory)];
    if (cpus === undefined && memoryMb === undefined) return [];
    const [sockets = 0, perSocket = 0] = topology.split(":").map((part) => count(part));
    const threadsPerCore = Math.max(1, Math.floor((cpus ?? 0) / (sockets * perSocket || Infinity)));
    return {
      partition: partition.replace(/\*$/, ""),
      isDefault: partition.endsWith("*"),
      cores: cpus && Math.floor(cpus / threadsPerCore),
      threadsPerCore,
      memoryMb,
      gpus: gres ? (countGresGpus(gres) ?? 0) : undefined,
      maxTimeMs: parseWalltimeMs(time) ?? Infinity,
      wholeNodes: sharing === "EXCLUSIVE",
      features: features?.split(",") ?? [],
    };
  });
}

/** Since Slurm 26.05 only scontrol says which partitions give out whole nodes. It serves a notice, so it may fail. */
export async function markWholeNodes(
  host: Host,
  request: SlurmRequest,
  rows: readonly SlurmNode[],
): Promise<SlurmNode[]> {
  const cluster = clusterFlag(findDirective(request.own.directives, "clusters")?.value);
  const result = await ifInstalled(
    runSlurm(host, ["scontrol", ...cluster, "--all", "--oneliner", "show", "partition"]),
  );
  const listed = result?.stdout.matchAll(/^PartitionName=(\S+) .* Exclusive=(?:NODE|TOPO)\b/gm) ?? [];
  const whole = new Set([...listed].map(([, name]) => name));
  return rows.map((row) => (whole.has(row.partition) ? { ...row, wholeNodes: true } : row));
}

/** Reads `a&b` and `a|b`. Anything richer is left to Slurm, and rules out no node. */
function satisfies(features: readonly string[], constraint: string | undefined): boolean {
  if (constraint === undefined || /[[(*!]/.test(constraint)) return true;
  const has = (feature: string): boolean => features.includes(feature);
  if (!constraint.includes("|")) return constraint.split(/[&,]/).every(has);
  return /[&,]/.test(constraint) || constraint.split("|").some(has);
}

export function longestTimeMs(rows: readonly SlurmNode[]): number {
  return rows.length === 0 ? Infinity : Math.max(...rows.map((row) => row.maxTimeMs));
}
