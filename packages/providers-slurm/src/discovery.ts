import { formatDuration } from "@blockyard/core/config/units";
import type { Host } from "@blockyard/core/hosts/host";
import { couldNotAsk } from "@blockyard/core/providers/batch/answers";
import { idleCoreNotices, shapeRange, shapesHolding } from "@blockyard/core/providers/batch/discovery";
import type { Discovery } from "@blockyard/core/providers/provider";
import type { NodeShape } from "@blockyard/core/resources/types";
import { answered, clusterFlag, runSlurm } from "./commands.js";
import { findDirective } from "./directives.js";
import { type Learned, type SlurmRequest, settingOf } from "./request.js";
import { countGresGpus, parseTimeMs } from "./units.js";

/** The nodes of one shape in one partition. */
export interface NodeRow extends NodeShape {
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
export async function askNodes(host: Host, request: SlurmRequest): Promise<NodeRow[]> {
  const partition = settingOf(request, "partition");
  const named = findDirective(request.claims.directives, "nodelist")?.value;
  const result = await runSlurm(host, [
    ...SINFO,
    ...clusterFlag(findDirective(request.claims.directives, "clusters")?.value),
    ...(partition ? [`--partition=${partition}`] : []),
    ...(named && !named.includes("/") ? [`--nodes=${named}`] : []),
  ]);
  if (!answered(result)) throw couldNotAsk("sinfo", result);
  const rows = parseNodes(result.stdout).filter((row) => satisfies(row.features, settingOf(request, "constraint")));
  // With no partition named, some sites choose one by the constraint.
  return partition || !rows.some((row) => row.isDefault) ? rows : rows.filter((row) => row.isDefault);
}

export function parseNodes(text: string): NodeRow[] {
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
      maxTimeMs: parseTimeMs(time) ?? Number.POSITIVE_INFINITY,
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

/** A whole node's hints only cap it, so they rule out no node. Its GPUs are asked for, though. */
function candidates(rows: readonly NodeRow[], { layout }: SlurmRequest): NodeRow[] {
  return shapesHolding(rows, layout.exclusive ? { gpus: layout.hints.gpus } : layout.hints);
}

export function longestTimeMs(rows: readonly NodeRow[]): number {
  return rows.length === 0 ? Number.POSITIVE_INFINITY : Math.max(...rows.map((row) => row.maxTimeMs));
}

/** `request` is the one made from the options alone. */
export function learnFrom(rows: readonly NodeRow[], request: SlurmRequest): Learned {
  const nodes = candidates(rows, request);
  if (nodes.length === 0) return {};
  const { options, claims, layout } = request;
  const byDefault = options.walltime === undefined && claims.walltimeMs === undefined;
  const limitMs = longestTimeMs(nodes);
  return {
    // Too many CPUs on some nodes is better than too few cores on the others.
    threadsPerCore: Math.max(...nodes.map((row) => row.threadsPerCore)),
    gpusOnEveryNode: Math.min(...nodes.map((row) => row.gpus)),
    walltimeMs: byDefault && limitMs < (layout.walltimeMs ?? 0) ? limitMs : undefined,
  };
}

/** What a block could get on one node. `request` includes what was learned. */
export function discoveryOf(rows: readonly NodeRow[], request: SlurmRequest): Discovery {
  const { options, claims, layout, learned } = request;
  const nodes = candidates(rows, request);
  const { smallest, largest } = shapeRange(nodes);
  if (!smallest || !largest) return {};

  const wholeNodes = nodes.every((row) => row.wholeNodes);
  const notices = idleCoreNotices(wholeNodes ? { ...options, nodeType: "wholenode" } : options, layout, smallest.cores);
  if (learned.walltimeMs !== undefined) {
    notices.push(`Blocks last ${formatDuration(learned.walltimeMs)}, the most that the partition allows`);
  }
  // Memory that is not asked for comes at the site's default rate, which only a manager can measure.
  const allMemory = layout.exclusive && options.memoryFlag !== "none" && !claims.memoryMb;
  const { threadsPerCore: _, ...hints } = layout.hints;
  const granted = (node: Partial<NodeShape>): Partial<NodeShape> => ({
    ...hints,
    ...(layout.exclusive && !layout.oversubscribe && capped(node, hints)),
  });
  const { cores, memoryMb, gpus } = smallest;
  return {
    smallest: { ...(layout.exclusive && { cores, gpus }), ...(allMemory && { memoryMb }), ...granted(smallest) },
    largest: { ...largest, ...granted(largest) },
    notices,
  };
}

function capped(node: Partial<NodeShape>, hints: Partial<NodeShape>): Partial<NodeShape> {
  const entries = Object.entries(hints) as [keyof NodeShape, number][];
  return Object.fromEntries(entries.map(([key, hint]) => [key, Math.min(hint, node[key] ?? hint)]));
}
