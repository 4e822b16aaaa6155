// What the nodes that pbsnodes lists mean for a block.
import { formatMemory, invalidConfig, plural } from "@blockyard/core";
import { type Discovery, grantedRange, idleCoreNotices, shapeRange, shapesHolding } from "@blockyard/core/providers";
import type { NodeShape } from "@blockyard/core/resources";
import type { PbsNode } from "./nodes.js";
import type { Learned, PbsRequest } from "./request.js";
import { isDropped } from "./stated.js";

/** Throws if no node could take the request, which PBS would leave queued for ever without always saying so. */
function candidates(nodes: readonly PbsNode[], { options, layout }: PbsRequest): (PbsNode & Partial<NodeShape>)[] {
  const { hints } = layout;
  // Some sites have GPUs that PBS does not count.
  const countsGpus = nodes.some(({ gpus }) => gpus) && !isDropped(options, options.gpuResource);
  const shapes = nodes.map((node) => ({
    ...node,
    cores: Math.max(1, Math.floor(node.cpus / (hints.threadsPerCore ?? 1))),
    gpus: countsGpus ? (node.gpus ?? 0) : undefined,
  }));
  const ample = shapesHolding(shapes, hints);
  // The hints of a whole node only cap it, so a smaller one will do. Its GPUs are asked for, though.
  const holding = ample.length === 0 && layout.exclusive ? shapesHolding(shapes, { gpus: hints.gpus }) : ample;
  if (holding.length > 0) return holding;

  const { largest = {} } = shapeRange(shapes);
  const message =
    `No node that pbsnodes lists has ${describe(hints)}; the most are ${describe(largest)}. ` +
    "Lower cores_per_node, mem_per_node or gpus_per_node, or set discover: false if larger nodes start on demand";
  throw invalidConfig(message);
}

/** `request` is the one made from the options alone. */
export function learnFrom(nodes: readonly PbsNode[], request: PbsRequest): Learned {
  if (nodes.length === 0) return {};
  const holding = candidates(nodes, request);
  const cpus = holding.reduce((fewest, node) => Math.min(fewest, node.cpus), Infinity);
  return { everyNode: { cpus, memoryMb: shapeRange(holding).smallest?.memoryMb }, nodeCount: holding.length };
}

/** What a block could get on one node. `request` includes what was learned. */
export function discoveryOf(nodes: readonly PbsNode[], request: PbsRequest): Discovery {
  if (nodes.length === 0) return {};
  const { options, layout, learned } = request;
  const { hints } = layout;
  const holding = candidates(nodes, request);
  // Without `threadsPerCore`, twice the hinted cores may well be the same cores' threads.
  const mayBeThreads = hints.threadsPerCore === undefined && learned.everyNode?.cpus === 2 * (hints.cores ?? 0);
  const notices = mayBeThreads ? [] : idleCoreNotices(options.nodeType, layout, shapeRange(holding).smallest?.cores);
  // Part of a node has only the GPUs that were asked for.
  const asked = layout.exclusive ? layout : { ...layout, hints: { gpus: 0, ...hints } };
  return { ...grantedRange(holding, asked), notices };
}

function describe({ cores, memoryMb, gpus }: Partial<NodeShape>): string {
  const parts = [cores && plural(cores, "core"), memoryMb && formatMemory(memoryMb), gpus && plural(gpus, "GPU")];
  return parts.filter(Boolean).join(", ");
}
