import { formatMemory, plural } from "../units.js";
import { countShares, formatShares } from "./shares.js";
import { type Limit, type NodeShape, type Request, WHOLE } from "./types.js";

export interface Fit {
  /** Processes on one empty node. */
  readonly perNode: number;
  /** Whole tasks on one empty block. */
  readonly perBlock: number;
  /** Every limit that allows no more than `perNode`. */
  readonly limitedBy: Limit[];
  /** The sums, for a person: `64 cores / 2 cores = 32; 128G / 2G = 64`. */
  readonly arithmetic: string;
}

/** Does this request fit that node, and how many times? What is not known about the node does not limit. */
export function fit(
  request: Request,
  shape: Partial<NodeShape>,
  limits: { readonly nodes: number; readonly maxWorkersPerNode?: number },
): Fit {
  const terms: { limit: Limit; count: number; text: string }[] = [];
  const divide = (limit: Limit, count: number, have: string, want: string): void => {
    terms.push({ limit, count, text: `${have} / ${want} = ${count}` });
  };
  const divideUnits = (limit: Limit, noun: string, units: number | undefined, shares: number): void => {
    if (units === undefined || shares === 0) return;
    divide(limit, countShares(shares, units), formatShares(units * WHOLE, noun), formatShares(shares, noun));
  };

  divideUnits("cores", "core", shape.cores, request.coreShares);
  if (shape.memoryMb !== undefined && request.memoryMb > 0) {
    divide("memory", countMemory(request.memoryMb, shape.memoryMb), ...formatApart(shape.memoryMb, request.memoryMb));
  }
  divideUnits("gpus", "GPU", shape.gpus, request.gpuShares);
  const { maxWorkersPerNode: most, nodes } = limits;
  if (most !== undefined)
    terms.push({ limit: "max_workers_per_node", count: most, text: `max_workers_per_node = ${most}` });

  const perNode = Math.min(...terms.map(({ count }) => count));
  const perBlock = tasksPerBlock(request, perNode, nodes);
  const lines = terms.length > 0 ? terms.map(({ text }) => text) : ["the size of a node is not known yet"];
  if (request.processes > 1 && perNode > 0) lines.push(...explainBlock(request, perNode, nodes, perBlock));
  return {
    perNode,
    perBlock,
    limitedBy: terms.filter(({ count }) => count === perNode).map(({ limit }) => limit),
    arithmetic: lines.join("; "),
  };
}

export function countMemory(wantMb: number, haveMb: number): number {
  return wantMb === 0 ? Infinity : Math.floor(haveMb / wantMb);
}

/** Rounding must not print `8G / 8G = 0`. */
function formatApart(haveMb: number, wantMb: number): [string, string] {
  const [have, want] = [formatMemory(haveMb), formatMemory(wantMb)];
  return have === want && haveMb !== wantMb ? [`${haveMb}M`, `${wantMb}M`] : [have, want];
}

function tasksPerBlock({ processes, processesPerNode }: Request, perNode: number, nodes: number): number {
  if (processesPerNode === undefined) return Math.floor((perNode * nodes) / processes);
  // Placement fills one set of nodes before it opens the next. A short last node is counted as a full one.
  const sets = Math.floor(nodes / Math.ceil(processes / processesPerNode));
  return sets === 0 ? 0 : sets * Math.floor(perNode / processesPerNode);
}

/** Tasks of several processes take up a block in pieces of `nodes`, which may be a fraction. Each holds `tasks`. */
export interface Span {
  readonly nodes: number;
  readonly tasks: number;
  /** The tasks in a block's worth of nodes, if blocks are sized to leave none over. */
  readonly perBlock: number;
}

/** Absent for tasks of one process, and while nothing says how many nodes they take. */
export function spanOf(
  { processes, processesPerNode }: Request,
  perNode: number,
  blockNodes: number,
): Span | undefined {
  if (processes === 1) return undefined;
  const [nodes, tasks] =
    processesPerNode === undefined
      ? [processes / perNode, 1]
      : [Math.ceil(processes / processesPerNode), Math.floor(perNode / processesPerNode)];
  return nodes > 0 ? { nodes, tasks, perBlock: (blockNodes / nodes) * tasks } : undefined;
}

function explainBlock(
  { processes, processesPerNode }: Request,
  perNode: number,
  nodes: number,
  tasks: number,
): string[] {
  if (processesPerNode === undefined) {
    const sum = `${perNode} x ${plural(nodes, "node")} per block / ${processes} processes = ${tasks}`;
    return Number.isFinite(perNode) ? [sum] : [];
  }
  if (perNode < processesPerNode) return [`${perNode} is less than processes_per_node = ${processesPerNode}`];
  const spanned = plural(Math.ceil(processes / processesPerNode), "node");
  return [`${processes} processes at ${processesPerNode} per node take ${spanned}, and a block has ${nodes}`];
}
