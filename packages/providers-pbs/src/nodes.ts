import { formatMemory, plural } from "@blockyard/core/config/units";
import { BlockyardError } from "@blockyard/core/errors";
import type { Host } from "@blockyard/core/hosts/host";
import { couldNotAsk } from "@blockyard/core/providers/batch/answers";
import { idleCoreNotices, shapeRange, shapesHolding } from "@blockyard/core/providers/batch/discovery";
import { isNotFound } from "@blockyard/core/providers/batch/missing";
import type { BlockLayout, Discovery } from "@blockyard/core/providers/provider";
import type { NodeShape } from "@blockyard/core/resources/types";
import type { PbsOptions } from "./options.js";
import { type Attributes, parseRecords } from "./records.js";
import { isDropped } from "./stated.js";
import { parseInteger, parseSize, total } from "./units.js";

/** One host, whose vnodes are added up. */
export interface PbsNode {
  /** PBS does not say whether these are cores or threads. */
  readonly cpus?: number;
  readonly memoryMb?: number;
  readonly gpus?: number;
}

export interface Survey {
  readonly discovery: Discovery;
  /** What every node that could take a block has. */
  readonly whole?: PbsNode;
  /** How many nodes could take one. Absent if PBS lists none, as where nodes are started on demand. */
  readonly count?: number;
}

export async function askNodes(host: Host, server: string | undefined): Promise<string> {
  const argv = ["pbsnodes", "-a", "-v", ...(server === undefined ? [] : ["-s", server])];
  const result = await host.run(argv).catch((error: unknown) => {
    // Some sites hide pbsnodes. The first block is then measured instead.
    if (isNotFound(error)) return undefined;
    throw error;
  });
  if (result === undefined) return "";
  if (result.exitCode !== 0 && !result.stderr.includes("Server has no node list"))
    throw couldNotAsk("pbsnodes", result);
  return result.stdout;
}

/** The hosts that might take a block. Queues are routed in ways that users cannot see, so this errs towards more. */
export function parseNodes(listing: string, options: PbsOptions, queue: string | undefined): PbsNode[] {
  const byHost = new Map<string, Attributes[]>();
  for (const [name, vnode] of parseRecords(listing)) {
    const host = vnode.get("resources_available.host") ?? name;
    byHost.set(host, [...(byHost.get(host) ?? []), vnode]);
  }
  const hosts = [...byHost.values()];
  // A queue that has nodes of its own uses no others.
  const own = hosts.filter((vnodes) => queue !== undefined && vnodes.some((vnode) => vnode.get("queue") === queue));
  return (own.length > 0 ? own : hosts)
    .filter((vnodes) => Object.entries(options.chunkResources).every(([name, value]) => mayOffer(vnodes, name, value)))
    .map((vnodes) => {
      const sum = (name: string, parse: (text?: string) => number | undefined): number | undefined =>
        total(vnodes.map((vnode) => parse(vnode.get(`resources_available.${name}`))));
      return {
        cpus: sum("ncpus", parseInteger),
        memoryMb: sum("mem", parseSize) || undefined,
        gpus: sum(options.gpuResource, parseInteger),
      };
    })
    .filter(({ cpus }) => (cpus ?? 0) > 0);
}

/** Only a label such as `model=milan` rules a host out. Amounts, and what a host does not mention, are left to PBS. */
function mayOffer(vnodes: readonly Attributes[], name: string, value: string): boolean {
  const offered = vnodes.flatMap((vnode) => vnode.get(`resources_available.${name}`)?.toLowerCase().split(",") ?? []);
  const isLabel = /^(?!(true|false|t|f|y|n)$)[a-z]/i.test(value) && !offered.some((each) => each.startsWith("@"));
  return !isLabel || offered.length === 0 || offered.includes(value.toLowerCase());
}

/** Throws if no node could take the request, which PBS would leave queued for ever without always saying so. */
export function survey(nodes: readonly PbsNode[], options: PbsOptions, layout: BlockLayout): Survey {
  if (nodes.length === 0) return { discovery: {} };
  const { hints } = layout;
  // Some sites have GPUs that PBS does not count.
  const countsGpus = nodes.some(({ gpus }) => gpus) && !isDropped(options, options.gpuResource);
  const shapes = nodes.map((node) => ({
    node,
    cores: Math.max(1, Math.floor((node.cpus ?? 0) / (hints.threadsPerCore ?? 1))),
    memoryMb: node.memoryMb,
    gpus: countsGpus ? (node.gpus ?? 0) : undefined,
  }));
  const ample = shapesHolding(shapes, hints);
  // The hints of a whole node only cap it, so a smaller one will do. Its GPUs are asked for, though.
  const holding = ample.length === 0 && layout.exclusive ? shapesHolding(shapes, { gpus: hints.gpus }) : ample;
  if (holding.length === 0) {
    const { largest = {} } = shapeRange(shapes);
    const message =
      `No node that pbsnodes lists has ${describe(hints)}; the most are ${describe(largest)}. ` +
      "Lower cores_per_node, mem_per_node or gpus_per_node, or set discover: false if larger nodes start on demand";
    throw new BlockyardError("INVALID_CONFIG", message);
  }

  const { smallest = {}, largest = {} } = shapeRange(holding);
  const cpus = holding.map(({ node }) => node.cpus ?? 0).reduce((a, b) => Math.min(a, b));
  // Without `threadsPerCore`, twice the hinted cores may well be the same cores' threads.
  const sure = hints.threadsPerCore !== undefined || cpus !== 2 * (hints.cores ?? 0);
  const notices = idleCoreNotices(options, layout, sure ? smallest.cores : undefined);
  return {
    discovery: { smallest: grantedOf(smallest, layout, false), largest: grantedOf(largest, layout, true), notices },
    whole: { cpus, memoryMb: smallest.memoryMb },
    count: holding.length,
  };
}

/** What a block gets of a node. On part of one, memory that is not asked for is known only as an upper bound. */
function grantedOf(node: Partial<NodeShape>, layout: BlockLayout, upperBound: boolean): Partial<NodeShape> {
  const { hints, exclusive, oversubscribe } = layout;
  const limits = exclusive || upperBound ? node : {};
  const granted = (key: keyof NodeShape): number | undefined =>
    hints[key] === undefined ? limits[key] : Math.min(hints[key], oversubscribe ? Infinity : (limits[key] ?? Infinity));
  const shape = {
    cores: granted("cores"),
    memoryMb: granted("memoryMb"),
    gpus: exclusive ? granted("gpus") : (hints.gpus ?? 0),
  };
  return Object.fromEntries(Object.entries(shape).filter(([, amount]) => amount !== undefined));
}

function describe({ cores, memoryMb, gpus }: Partial<NodeShape>): string {
  const parts = [cores && plural(cores, "core"), memoryMb && formatMemory(memoryMb), gpus && plural(gpus, "GPU")];
  return parts.filter(Boolean).join(", ");
}
