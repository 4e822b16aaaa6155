import { count, type Memory, memory, parseConfig, positiveCount } from "@blockyard/core/config";
import { type Core, type FreeShares, type NodeSpec, positions, tally, WHOLE } from "@blockyard/core/resources";
import * as z from "zod";

/** A node for a `NodeList`. */
export interface NodeDescription {
  readonly name: string;
  readonly cores: number;
  /** A count, for devices named from "0", or their ids. */
  readonly gpus?: number | readonly string[];
  /** Without it, memory limits nothing. */
  readonly memory?: Memory;
}

/** A node at one moment. `free` runs from 0 to 1. */
export interface NodeState {
  readonly name: string;
  readonly hostname: string;
  /** Present on a yard's nodes. */
  readonly executor?: string;
  readonly block?: string;
  /** `cpus` are the operating system's numbers, or the core's position where the node was not measured. */
  readonly cores: readonly { readonly cpus: readonly number[]; readonly numa: number; readonly free: number }[];
  readonly gpus: readonly { readonly id: string; readonly free: number }[];
  /** Absent where memory limits nothing. */
  readonly memoryMb?: number;
  readonly freeMemoryMb?: number;
}

/** A node as a `NodeList` holds it. */
export interface ListedNode {
  readonly spec: NodeSpec;
  readonly executor?: string;
  readonly block?: string;
  /** Absent on an empty node. */
  readonly free?: FreeShares;
}

/** Stands for memory that limits nothing. Sums over a whole machine must stay exact, which rules out Infinity. */
const UNLIMITED_MB = 2 ** 34;
const MAX_UNITS = 65_536;

function repeated(names: readonly string[]): string | undefined {
  return [...tally(names)].find(([, times]) => times > 1)?.[0];
}

const nodesSchema = z
  .array(
    z.strictObject({
      name: z.string().min(1),
      cores: positiveCount.max(MAX_UNITS),
      gpus: z
        .union([
          count.max(MAX_UNITS),
          z.array(z.string().min(1)).refine((ids) => !repeated(ids), "names a device twice"),
        ])
        .default(0),
      memory: memory.optional(),
    }),
  )
  .superRefine((nodes, context) => {
    const name = repeated(nodes.map((node) => node.name));
    if (name) context.addIssue({ code: "custom", message: `two nodes are named ${name}. List each node once` });
  });

/** Throws `INVALID_CONFIG`. */
export function parseNodes(nodes: unknown): ListedNode[] {
  // Thousands of equal nodes share one list of cores.
  const coresByCount = new Map<number, Core[]>();
  return parseConfig(nodesSchema, nodes, { keys: "camel", at: ["nodes"] }).map(({ name, cores, gpus, memory }) => {
    const listed = coresByCount.get(cores) ?? positions(cores).map((cpu) => ({ cpus: [cpu], numa: 0 }));
    coresByCount.set(cores, listed);
    const ids = typeof gpus === "number" ? positions(gpus).map(String) : gpus;
    const spec: NodeSpec = {
      name,
      hostname: name,
      cores: listed,
      memoryMb: memory ?? UNLIMITED_MB,
      gpus: ids.map((id) => ({ id })),
      gpuVendor: "unknown",
      pinned: false,
    };
    return { spec };
  });
}

export function nodeState({ spec, executor, block }: ListedNode, free: FreeShares): NodeState {
  return {
    name: spec.name,
    hostname: spec.hostname,
    ...(executor !== undefined && { executor, block }),
    cores: spec.cores.map(({ cpus, numa }, at) => ({
      cpus: [...cpus],
      numa,
      free: (free.coreShares[at] ?? 0) / WHOLE,
    })),
    gpus: spec.gpus.map(({ id }, at) => ({ id, free: (free.gpuShares[at] ?? 0) / WHOLE })),
    ...(spec.memoryMb !== UNLIMITED_MB && { memoryMb: spec.memoryMb, freeMemoryMb: free.memoryMb }),
  };
}
