import { coreSharesOf } from "./shares.js";
import { type GpuVendor, type NodeSpec, type Slot, WHOLE } from "./types.js";

const VISIBILITY_VARIABLE: Readonly<Record<GpuVendor, string>> = {
  nvidia: "CUDA_VISIBLE_DEVICES",
  amd: "ROCR_VISIBLE_DEVICES",
  intel: "ZE_AFFINITY_MASK",
  unknown: "CUDA_VISIBLE_DEVICES",
};

const GPU_FILTERS = [...new Set(Object.values(VISIBILITY_VARIABLE)), "HIP_VISIBLE_DEVICES", "GPU_DEVICE_ORDINAL"];

/** Level Zero reads an empty mask as no mask, and skips an index that no device has. */
const NO_INTEL_DEVICE = "9999";

/**
 * The variables that a task must not inherit. A scheduler may set every vendor's, and AMD's runtime applies them one after
 * another, so a second list would index into the first and leave the wrong device, or none.
 */
export function staleGpuVariables(node: NodeSpec): string[] {
  return GPU_FILTERS.filter((name) => name !== VISIBILITY_VARIABLE[node.gpuVendor]);
}

/** The operating system's numbers for the slot's cores, ascending. Bind to them only if the node is `pinned`. */
export function slotCpus(node: NodeSpec, slot: Slot): number[] {
  return [...new Set(slot.cores.flatMap((position) => node.cores[position]?.cpus ?? []))].sort((a, b) => a - b);
}

/** What tells a task, and the libraries that it loads, how much of the node is theirs. */
export function slotEnvironment(node: NodeSpec, slot: Slot): Record<string, string> {
  const devices = slot.gpus.map(({ id }) => id).join(",");
  const intel = node.gpuVendor === "intel";
  return {
    BLOCKYARD_NODE: node.name,
    BLOCKYARD_CORES: String(slot.cores.length),
    BLOCKYARD_MEMORY_MB: String(slot.memoryMb || fairMemoryMb(node, slot)),
    BLOCKYARD_GPUS: devices,
    OMP_NUM_THREADS: String(slot.cores.length),
    [VISIBILITY_VARIABLE[node.gpuVendor]]: intel && devices === "" ? NO_INTEL_DEVICE : devices,
    ...(isNumberedByBus(node, slot) && { CUDA_DEVICE_ORDER: "PCI_BUS_ID" }),
    // `card.tile` means nothing in the other modes.
    ...(intel && devices.includes(".") && { ZE_FLAT_DEVICE_HIERARCHY: "COMPOSITE" }),
  };
}

/** A number that is tied to a card's UUID is nvidia-smi's. Left to itself, CUDA numbers the cards fastest first. */
function isNumberedByBus({ gpuVendor, gpus }: NodeSpec, slot: Slot): boolean {
  const isKnown = (id: string): boolean => /^\d+$/.test(id) && gpus.some((gpu) => gpu.id === id && gpu.aliases);
  return gpuVendor === "nvidia" && slot.gpus.some(({ id }) => isKnown(id));
}

export function slotNotice({ gpus }: Slot): string | undefined {
  if (gpus.length < 2 || !gpus.some(({ id }) => id.startsWith("MIG-"))) return undefined;
  const remedy = "Ask for one GPU a process, unless the task gives each of its own processes one of $BLOCKYARD_GPUS";
  return `A task has several GPUs that include MIG instances, and a CUDA process may see only one of them. ${remedy}`;
}

/** A task that states no memory holds none, but can still size its heap by its cores' part of the node. */
function fairMemoryMb(node: NodeSpec, slot: Slot): number {
  return Math.floor((node.memoryMb * coreSharesOf(slot)) / (node.cores.length * WHOLE));
}
