import { formatMemory } from "../units.js";
import { describeProcesses } from "./needs.js";
import { countShares, formatShares, toShares } from "./shares.js";
import { type Needs, type NodeShape, type Request, WHOLE } from "./types.js";
import { acceleratorEntries, cpuEntries, listedDevices, positionOf } from "./worker-lists.js";
import type { Workers } from "./workers.js";

/** Fills in what a task leaves out. The result depends on `shape`, so resolve again once a node has been measured. */
export function resolveRequest(needs: Needs, workers: Workers, shape: Partial<NodeShape>): Request {
  const gpuShares = toShares(needs.gpus ?? gpusPerWorker(workers));
  const coreShares = toShares(needs.cores ?? workers.coresPerWorker ?? defaultCores(gpuShares, workers, shape));
  const byCores = needs.memoryPerCoreMb && Math.ceil((needs.memoryPerCoreMb * coreShares) / WHOLE);
  const processesPerNode = needs.mpi?.processesPerNode;
  return {
    processes: needs.mpi?.processes ?? 1,
    ...(processesPerNode !== undefined && { processesPerNode }),
    coreShares,
    gpuShares,
    memoryMb: needs.memoryMb ?? byCores ?? workers.memPerWorker ?? 0,
  };
}

export function gpusPerWorker(workers: Workers): number {
  if (workers.gpusPerWorker !== undefined) return workers.gpusPerWorker;
  const entries = acceleratorEntries(workers);
  return entries ? new Set(entries.flat()).size / entries.length : 0;
}

function defaultCores(gpuShares: number, workers: Workers, shape: Partial<NodeShape>): number {
  const { cores, gpus } = usableShape(shape, workers);
  const entries = cpuEntries(workers);
  if (entries) return cores === undefined ? (entries[0]?.length ?? 1) : Math.max(1, Math.floor(cores / entries.length));
  if (gpuShares === 0 || !cores || !gpus || gpuShares > gpus * WHOLE) return 1;
  const share = Math.floor((cores * gpuShares) / (gpus * WHOLE));
  // With more GPU tasks than cores, they share cores: leaving a device idle would cost more.
  return share >= 1 ? share : 1 / Math.ceil(countShares(gpuShares, gpus) / cores);
}

/** What the workers' lists leave of a hinted or discovered node. A measured node has been narrowed already. */
export function usableShape(shape: Partial<NodeShape>, workers: Workers): Partial<NodeShape> {
  const devices = listedDevices(workers);
  const entries = cpuEntries(workers);
  let { cores, gpus } = shape;
  if (devices) gpus = Math.min(gpus ?? devices.length, devices.length);
  if (entries && cores !== undefined && cores >= entries.length) {
    // An entry counts CPUs. If it has more than its part of the cores, it names their sibling threads too.
    cores = entries.length * Math.min(entries[0]?.length ?? 1, Math.floor(cores / entries.length));
  }
  return { ...shape, ...(cores !== undefined && { cores }), ...(gpus !== undefined && { gpus }) };
}

/** How many devices a node must be granted for `availableAccelerators` to be met. */
export function impliedGpus(workers: Workers): number | undefined {
  const devices = listedDevices(workers);
  return devices && Math.max(devices.length, ...devices.map((name) => (positionOf(name) ?? 0) + 1));
}

/** `2 cores, 4G, 0.5 GPUs`, or `8 processes of 1 core`. */
export function describeRequest(request: Request): string {
  const each = [
    formatShares(request.coreShares, "core"),
    request.memoryMb > 0 && formatMemory(request.memoryMb),
    request.gpuShares > 0 && formatShares(request.gpuShares, "GPU"),
  ]
    .filter(Boolean)
    .join(", ");
  return request.processes === 1 ? each : describeProcesses(request, each);
}
