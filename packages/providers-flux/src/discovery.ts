// What an instance's queues and nodes mean for a block, and whether it would be accepted.
import { formatDuration, invalidConfig, plural } from "@blockyard/core";
import {
  type BlockJob,
  type CheckResult,
  complaintOf,
  couldNotRead,
  type Discovery,
  grantedRange,
  type Host,
  idleCoreNotices,
  ifInstalled,
  needingScheduler,
  shapeRange,
  shapesHolding,
} from "@blockyard/core/providers";
import { askFlux, runFlux } from "./commands.js";
import type { FluxFindings, FluxRequest } from "./request.js";
import { type FluxNode, type FluxQueue, LIST_QUEUES, listNodesOf, parseNodes, parseQueues } from "./site.js";

/** A block's queue, and those of its nodes that could take the block. */
interface QueueNodes {
  readonly queue: FluxQueue;
  readonly nodes: readonly FluxNode[];
}

/** Nothing for an unknown queue, which `flux batch` refuses in its own words. */
async function askQueue(host: Host, { options }: FluxRequest): Promise<FluxQueue | undefined> {
  const text = await askFlux(host, LIST_QUEUES);
  const queues = parseQueues(text);
  if (queues.length === 0) throw couldNotRead("flux queue list", text);
  return queues.find(({ name, isDefault }) => (options.queue === undefined ? isDefault : name === options.queue));
}

/** Throws if too few nodes could take the request, which Flux would accept and then fail, once for every block. */
export async function askQueueNodes(host: Host, request: FluxRequest): Promise<QueueNodes | undefined> {
  const queue = await ifInstalled(askQueue(host, request));
  if (!queue) return undefined;
  const text = await askFlux(host, listNodesOf(queue.name));
  const all = parseNodes(text);
  if (!all) throw couldNotRead("flux resource R", text);

  const { options, layout } = request;
  // A whole node's hints only cap it, so they rule out no node. Its GPUs are asked for, though.
  const cores = layout.exclusive || options.dropDirectives.includes("cores-per-slot") ? undefined : layout.hints.cores;
  const countsGpus = !options.dropDirectives.includes("gpus-per-slot");
  const gpus = countsGpus ? layout.hints.gpus : undefined;
  const nodes = shapesHolding(all, { cores, gpus });
  const needed = layout.minNodes ?? layout.nodes;
  if (nodes.length >= needed) return { queue, nodes };
  const size = (shape: { cores?: number; gpus?: number }): string =>
    [plural(shape.cores ?? 1, "core"), ...(shape.gpus ? [plural(shape.gpus, "GPU")] : [])].join(" and ");
  const most =
    nodes.length === 0 && all.length > 0 ? `: the most on a node is ${size(shapeRange(all).largest ?? {})}` : "";
  throw invalidConfig(
    `A block needs ${plural(needed, "node")} with ${size({ cores, gpus })}, and ${nameOf(queue)} has ${nodes.length}${most}. ` +
      "Lower nodes_per_block, cores_per_node or gpus_per_node, or choose another queue",
  );
}

function nameOf({ name }: FluxQueue): string {
  return name ? `Flux's queue ${name}` : "Flux's queue";
}

/** `request` is the one made from the options alone. */
export function learnFrom({ queue, nodes }: QueueNodes, { options, layout }: FluxRequest): FluxFindings {
  const tooLong = options.walltime === undefined && queue.longestMs < (layout.walltimeMs ?? 0);
  return {
    walltimeMs: tooLong ? queue.longestMs : undefined,
    hosts: nodes.map(({ name }) => name),
    mostNodes: Math.min(nodes.length, queue.mostNodes),
  };
}

/** What a block could get on one node. `request` includes what was learned. */
export function discoveryOf({ queue, nodes }: QueueNodes, { options, layout, learned }: FluxRequest): Discovery {
  const notices = idleCoreNotices(options.nodeType, layout, shapeRange(nodes).smallest?.cores);
  if (learned.walltimeMs)
    notices.push(`Blocks last ${formatDuration(learned.walltimeMs)}, the most that the queue allows`);
  if (!queue.started) notices.push(`${nameOf(queue)} is stopped, so blocks wait until it is started`);
  const uncounted = options.dropDirectives.includes("gpus-per-slot");
  return { ...grantedRange(uncounted ? nodes.map(({ cores }) => ({ cores })) : nodes, layout), notices };
}

/** `--dry-run` only reads the script, so the request is also held against its queue's limits. */
export async function checkRequest(host: Host, request: FluxRequest, job: BlockJob): Promise<CheckResult> {
  const result = await needingScheduler("Flux", runFlux(host, ["batch", "--dry-run", job.scriptPath]));
  if (result.exitCode !== 0) return { ok: false, message: complaintOf("flux batch", result) };
  const { options, layout } = request;
  const queue = await askQueue(host, request);
  if (!queue) {
    const lacking = options.queue === undefined ? "default queue" : `queue called ${options.queue}`;
    return { ok: false, message: `Flux has no ${lacking}. Set queue to one that flux queue list shows` };
  }
  const walltimeMs = job.walltimeMs ?? layout.walltimeMs ?? 0;
  const problems = [
    !queue.enabled && "is disabled",
    walltimeMs > queue.longestMs &&
      `allows walltime up to ${formatDuration(queue.longestMs)}, not ${formatDuration(walltimeMs)}`,
    layout.nodes > queue.mostNodes && `allows nodes_per_block up to ${queue.mostNodes}`,
    (layout.minNodes ?? layout.nodes) < queue.fewestNodes && `needs nodes_per_block of at least ${queue.fewestNodes}`,
  ].filter(Boolean);
  if (problems.length > 0) return { ok: false, message: `${nameOf(queue)} ${problems.join(", and ")}` };
  const unchecked = "The account and the site's own rules are checked only at submission";
  return { ok: true, message: `${nameOf(queue)} is open and allows this wall time and node count. ${unchecked}` };
}
