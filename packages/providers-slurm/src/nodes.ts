import type { Host } from "@blockyard/core/hosts/host";
import { couldNotAsk } from "@blockyard/core/providers/batch/answers";
import { ifInstalled } from "@blockyard/core/providers/batch/missing";
import type { NodeShape } from "@blockyard/core/resources/types";
import { answered, clusterFlag, runSlurm } from "./commands.js";
import { findDirective } from "./directives.js";
import { type SlurmRequest, settingOf } from "./request.js";
import { countGresGpus, parseWalltimeMs } from "./units.js";

/** The nodes of one shape in one partition. */
export interface SlurmNode extends NodeShape {
  readonly partition: string;
  readonly isDefault: boolean;
  /** How many of Slurm's CPUs make a core. A site may count only cores, whatever threads they have. */
  readonly threadsPerCore: number;
  readonly maxTimeMs: number;
  readonly wholeNodes: boolean;
  readonly features: readonly string[];
}

// Without --exact, unlike nodes merge into one row of `4+`.
const SINFO = ["sinfo", "--noheader", "--exact", "--format=%P|%c|%z|%m|%G|%l|%h|%f"];
const ROW = /^([^|\n]+?)(\*?)\|(\d+)\|(\d+):(\d+):\d+\|(\d+)\|([^|\n]*)\|([^|\n]*)\|([^|\n]*)\|(.*)$/gm;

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
  const result = await ifInstalled(runSlurm(host, argv));
  // Without sinfo, the first block is measured instead.
  if (result === undefined) return [];
  if (!answered(result)) throw couldNotAsk("sinfo", result);
  const rows = parseNodes(result.stdout).filter((row) => satisfies(row.features, settingOf(request, "constraint")));
  // With no partition named, some sites choose one by the constraint.
  return partition || !rows.some((row) => row.isDefault) ? rows : rows.filter((row) => row.isDefault);
}

export function parseNodes(text: string): SlurmNode[] {
  return [...text.matchAll(ROW)].map((row) => {
    const [, partition = "", star, cpus, sockets, perSocket, memoryMb, gres = "", time = "", sharing, features] = row;
    const threadsPerCore = Math.max(1, Math.floor(Number(cpus) / (Number(sockets) * Number(perSocket) || Infinity)));
    return {
      partition,
      isDefault: star === "*",
      cores: Math.floor(Number(cpus) / threadsPerCore),
      threadsPerCore,
      memoryMb: Number(memoryMb),
      gpus: countGresGpus(gres) ?? 0,
      maxTimeMs: parseWalltimeMs(time) ?? Infinity,
      wholeNodes: sharing === "EXCLUSIVE",
      features: features?.trim().split(",") ?? [],
    };
  });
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
