import type * as z from "zod";
import { shapeOf } from "../../src/executors/offer.js";
import { parseNeeds } from "../../src/resources/needs.js";
import { NodePool } from "../../src/resources/node-pool.js";
import type { Probe } from "../../src/resources/probe.js";
import { resolveRequest } from "../../src/resources/request.js";
import { positions } from "../../src/resources/topology.js";
import type { Gpu, NodeSpec, Request, Resources, Slot } from "../../src/resources/types.js";
import { type Workers, workersSchema } from "../../src/resources/workers.js";

export type WorkerOptions = z.input<typeof workersSchema>;

export function workersOf(options: WorkerOptions = {}): Workers {
  return workersSchema.parse(options);
}

export function devices(...ids: (string | number)[]): Gpu[] {
  return ids.map((id) => ({ id: String(id) }));
}

export function nodeOf(name: string, { cores = 8, gpus = 0, memoryMb = 65_536, domains = 1 } = {}): NodeSpec {
  return {
    name,
    hostname: name,
    cores: positions(cores).map((cpu) => ({ cpus: [cpu], numa: Math.floor((cpu * domains) / cores) })),
    memoryMb,
    gpus: devices(...positions(gpus)),
    gpuVendor: "unknown",
    pinned: true,
  };
}

export function probeOf(size: Parameters<typeof nodeOf>[1] = {}, more: Partial<Probe> = {}): Probe {
  const { cores, memoryMb, gpus } = nodeOf("n", size);
  const sources = { cores: "the mask", memory: "the machine", gpus: "nvidia-smi" };
  const plain = { hostname: "n", canPin: true, gpuVendor: "nvidia", notices: [] } as const;
  return { ...plain, cores, memoryMb, foundGpus: gpus, sources, ...more };
}

export function requestOf(resources: Resources = {}): Request {
  return resolveRequest(parseNeeds(resources), workersOf(), {});
}

/** One block of these nodes. */
export function poolOf(...nodes: NodeSpec[]): NodePool {
  const pool = new NodePool();
  for (const node of nodes) pool.add(node, "block");
  return pool;
}

/** The slots of all the default workers that a node holds, in the order in which they are placed. */
export function fillNode(node: NodeSpec, options: WorkerOptions = {}): Slot[] {
  const workers = workersOf(options);
  const request = resolveRequest({}, workers, shapeOf(node));
  const pool = new NodePool();
  pool.add(node, "block", workers);
  const slots: Slot[] = [];
  for (let taken = pool.take(request); taken; taken = pool.take(request)) slots.push(...taken);
  return slots;
}

export function gpuIds(slot: Slot): string {
  return slot.gpus.map(({ id }) => id).join(",");
}
