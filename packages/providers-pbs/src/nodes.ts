import { couldNotAsk, type Host, ifInstalled } from "@blockyard/core/providers";
import { type Attributes, parseRecords } from "./records.js";
import { destinationOf, type PbsRequest } from "./request.js";
import { parseInteger, parseSizeMb, total } from "./units.js";

/** One host, whose vnodes are added up. */
export interface PbsNode {
  /** PBS does not say whether these are cores or threads. */
  readonly cpus: number;
  readonly memoryMb?: number;
  readonly gpus?: number;
}

/** The nodes that a block could be given. Queues are routed in ways that users cannot see, so this errs towards more. */
export async function askNodes(host: Host, request: PbsRequest): Promise<PbsNode[]> {
  const { server, queue } = destinationOf(request);
  const result = await ifInstalled(host.run(["pbsnodes", "-a", "-v", ...(server === undefined ? [] : ["-s", server])]));
  // Without pbsnodes, the first block is measured instead.
  if (result === undefined || result.stderr.includes("Server has no node list")) return [];
  if (result.exitCode !== 0) throw couldNotAsk("pbsnodes", result);
  return parseNodes(result.stdout, request.options, queue);
}

export function parseNodes(listing: string, options: PbsRequest["options"], queue: string | undefined): PbsNode[] {
  const byHost = new Map<string, Attributes[]>();
  for (const [name, vnode] of parseRecords(listing)) {
    const host = vnode.get("resources_available.host") ?? name;
    byHost.set(host, [...(byHost.get(host) ?? []), vnode]);
  }
  const hosts = [...byHost.values()];
  // A queue that has nodes of its own uses no others.
  const ofQueue = hosts.filter((vnodes) => queue !== undefined && vnodes.some((vnode) => vnode.get("queue") === queue));
  return (ofQueue.length > 0 ? ofQueue : hosts)
    .filter((vnodes) => Object.entries(options.chunkResources).every(([name, value]) => mayOffer(vnodes, name, value)))
    .map((vnodes) => {
      const sum = (name: string, parse: (text?: string) => number | undefined): number | undefined =>
        total(vnodes.map((vnode) => parse(vnode.get(`resources_available.${name}`))));
      return {
        cpus: sum("ncpus", parseInteger) ?? 0,
        memoryMb: sum("mem", parseSizeMb) || undefined,
        gpus: sum(options.gpuResource, parseInteger),
      };
    })
    .filter(({ cpus }) => cpus > 0);
}

/** Only a label such as `model=milan` rules a host out. Amounts, and what a host does not mention, are left to PBS. */
function mayOffer(vnodes: readonly Attributes[], name: string, value: string): boolean {
  const offered = vnodes.flatMap((vnode) => vnode.get(`resources_available.${name}`)?.toLowerCase().split(",") ?? []);
  const isLabel = /^[a-z]/i.test(value) && !/^(true|false|t|f|y|n)$/i.test(value);
  // `@name` stands for whatever another vnode has.
  const isKnown = offered.length > 0 && !offered.some((each) => each.startsWith("@"));
  return !isLabel || !isKnown || offered.includes(value.toLowerCase());
}
