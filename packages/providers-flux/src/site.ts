// What an instance says of its queues and nodes.
import { expandHostlist, type Queues, type SiteFacts } from "@blockyard/core/providers";
import { parseCpuList } from "@blockyard/core/resources";
import * as z from "zod";
import { jsonIn } from "./commands.js";

export interface FluxQueue {
  /** Empty in an instance that has named none. */
  readonly name: string;
  readonly isDefault: boolean;
  readonly enabled: boolean;
  readonly started: boolean;
  readonly longestMs: number;
  readonly fewestNodes: number;
  readonly mostNodes: number;
}

export interface FluxNode {
  readonly name: string;
  /** Physical ones. */
  readonly cores: number;
  readonly gpus: number;
}

export const LIST_QUEUES: readonly string[] = [
  ...["queue", "list", "--no-header"],
  "--format={queuem}|{submission}|{scheduling}|{limits.timelimit}|{limits.min.nnodes}|{limits.max.nnodes}",
];

export function parseQueues(text: string): FluxQueue[] {
  const rows = text.matchAll(/^([^|*\s]*)(\*?)\|(\w+)\|(\w+)\|(\S+)\|(\S+)\|(\S+)$/gm);
  const limit = (field = ""): number => (Number(field) > 0 ? Number(field) : Infinity);
  return [...rows].map(([, name = "", star, submission, scheduling, seconds, fewest, most]) => ({
    name,
    isDefault: star === "*" || name === "",
    enabled: submission === "enabled",
    started: scheduling === "started",
    longestMs: limit(seconds) * 1000,
    fewestNodes: Number(fewest) || 0,
    mostNodes: limit(most),
  }));
}

export function listNodesOf(queue: string): string[] {
  return ["resource", "R", ...(queue ? [`--queue=${queue}`] : [])];
}

const resourcesSchema = z.object({
  execution: z.object({
    R_lite: z.array(z.object({ rank: z.string(), children: z.record(z.string(), z.string()) })),
    nodelist: z.array(z.string()).default([]),
  }),
});

/** Reads a resource set, whose names are in the order of their ranks. Gives nothing for any other text. */
export function parseNodes(text: string): FluxNode[] | undefined {
  const execution = resourcesSchema.safeParse(jsonIn(text)).data?.execution;
  const names = expandHostlist(execution?.nodelist.join(",") ?? "");
  const ids = (set = ""): number[] => parseCpuList(set.replace(/^\[|\]$/g, ""));
  return execution?.R_lite.flatMap(({ rank, children }) => {
    const shape = { cores: ids(children.core).length, gpus: ids(children.gpu).length };
    return ids(rank).map((at) => ({ at, shape }));
  })
    .sort((a, b) => a.at - b.at)
    .map(({ shape }, index) => ({ name: names[index] ?? "", ...shape }));
}

type AskInstance = (argv: string[]) => Promise<string>;

export async function findQueues(ask: AskInstance): Promise<Queues | undefined> {
  const all = parseQueues(await ask(["flux", ...LIST_QUEUES]));
  const named = all.filter(({ name }) => name !== "");
  if (all.length === 0) return undefined;
  return { queues: named.map(({ name }) => name), usual: named.find(({ isDefault }) => isDefault)?.name };
}

export async function describeSite(ask: AskInstance): Promise<SiteFacts> {
  const open = parseQueues(await ask(["flux", ...LIST_QUEUES])).filter(({ enabled }) => enabled);
  const described = open.map(async ({ name, longestMs }) => {
    const nodes = parseNodes(await ask(["flux", ...listNodesOf(name)])) ?? [];
    const shapes = new Map(nodes.map(({ cores, gpus }) => [`${cores} ${gpus}`, { cores, gpus }]));
    return (shapes.size > 0 ? [...shapes.values()] : [{}]).map((shape) => ({ name, ...shape, longestMs }));
  });
  return { queues: (await Promise.all(described)).flat() };
}
