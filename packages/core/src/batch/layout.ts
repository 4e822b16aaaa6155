import { describeSizes, sizesOf } from "../providers/block-size.js";
import type { BlockLayout } from "../providers/provider.js";
import { fit } from "../resources/fit.js";
import { impliedGpus, resolveRequest } from "../resources/request.js";
import type { Workers } from "../resources/workers.js";
import type { OptionIssue } from "./conflicts.js";
import type { BatchFields } from "./fields.js";

const DEFAULT_WALLTIME_MS = 3_600_000;
// Managers report their own arrival and departure, so polling only finds the jobs that fail before they connect.
const DEFAULT_POLL_INTERVAL_MS = 10_000;

/** What `schedulerOptions` say about a block. Amounts are per node. */
export interface Stated {
  readonly nodes?: number;
  /** Whether they ask for CPUs in any form. */
  readonly cpus?: boolean;
  /** Whether they ask for memory in any form. */
  readonly memory?: boolean;
  readonly memoryMb?: number;
  readonly gpus?: number;
  readonly walltimeMs?: number;
  readonly exclusive?: boolean;
}

/** Whether the request is for whole nodes. */
export function isExclusive(options: BatchFields, stated: Stated): boolean {
  return stated.exclusive ?? options.exclusive ?? (options.nodeType === "wholenode" || !statesCores(options, stated));
}

function statesCores(options: BatchFields, stated: Stated): boolean {
  return options.coresPerNode !== undefined || stated.cpus === true;
}

function nodesOf(options: BatchFields, stated: Stated): Pick<BlockLayout, "nodes" | "minNodes"> {
  return sizesOf(options.nodesPerBlock ?? stated.nodes ?? 1);
}

/** What the kind of the partition rules out. */
export function nodeTypeIssues(options: BatchFields, stated: Stated): OptionIssue[] {
  if (options.nodeType !== "shared") return [];
  const issue = (problem: string): OptionIssue[] => [{ path: ["nodeType"], message: `shared ${problem}` }];
  const { nodes } = nodesOf(options, stated);
  if (nodes > 1) {
    return issue(
      `allows one node at most, and a block has ${nodes}. Set \`nodesPerBlock\` to 1 and raise \`maxBlocks\``,
    );
  }
  if (!statesCores(options, stated)) return issue("needs a core count. Set `coresPerNode`");
  if (isExclusive(options, stated)) return issue("gives part of a node. Remove `exclusive`, or use mixed or wholenode");
  return [];
}

export function batchLayout(options: BatchFields, workers: Workers, stated: Stated): BlockLayout {
  const cores = options.coresPerNode;
  const gpus = options.gpusPerNode ?? stated.gpus ?? impliedGpus(workers);
  const oursToAsk = !stated.memory && options.memoryFlag !== "none" && !isExclusive(options, stated);
  const hints = {
    cores,
    memoryMb: options.memPerNode ?? stated.memoryMb ?? (oursToAsk ? workersMemoryMb(workers, cores, gpus) : undefined),
    gpus,
    threadsPerCore: options.threadsPerCore,
  };
  return {
    ...nodesOf(options, stated),
    hints: Object.fromEntries(Object.entries(hints).filter(([, value]) => value !== undefined)),
    walltimeMs: options.walltime ?? stated.walltimeMs ?? DEFAULT_WALLTIME_MS,
    exclusive: isExclusive(options, stated),
    oversubscribe: options.oversubscribe,
    pollIntervalMs: options.pollInterval ?? DEFAULT_POLL_INTERVAL_MS,
    notices: costNotices(options, stated),
  };
}

/** What a node's workers need together. A site's default is often too little for even one of them. */
function workersMemoryMb(workers: Workers, cores: number | undefined, gpus: number | undefined): number | undefined {
  if (workers.memPerWorker === undefined || cores === undefined) return undefined;
  const shape = { cores, gpus };
  const limits = { nodes: 1, maxWorkersPerNode: workers.maxWorkersPerNode };
  const { perNode } = fit(resolveRequest({}, workers, shape), shape, limits);
  return workers.memPerWorker * perNode || undefined;
}

function costNotices(options: BatchFields, stated: Stated): string[] {
  if (!isExclusive(options, stated) && options.nodeType !== "wholenode") return [];
  const charge = `Each block takes ${describeSizes(nodesOf(options, stated), "whole node")}, and whole nodes will be charged`;
  if (options.coresPerNode !== undefined) {
    return [`${charge}. Any cores beyond the ${options.coresPerNode} of cores_per_node will idle`];
  }
  const chosen = options.nodeType === "wholenode" || (stated.exclusive ?? options.exclusive) !== undefined;
  return [chosen ? charge : `${charge}, since nothing says how many cores to ask for. For less, set cores_per_node`];
}
