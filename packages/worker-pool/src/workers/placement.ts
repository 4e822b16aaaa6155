import { getHeapStatistics } from "node:v8";
import type { Lane, Welcome } from "@blockyard/core/protocol";
import {
  type NodeScheduler,
  rankVariablesIn,
  type Slot,
  slotAsJob,
  slotCpus,
  slotEnvironment,
  slotNotice,
  staleGpuVariables,
  threadEnvironment,
} from "@blockyard/core/resources";

const DEFAULT_HEAP_MB = getHeapStatistics().heap_size_limit / 2 ** 20;
const MOST_REMEMBERED = 1000;

/** What a lane's slot means for its worker. */
export interface Placement {
  /** A worker can move between placements of one kind. They agree on all that a program reads only once. */
  readonly kind: string;
  /** As `taskset` takes them. Absent where the worker is not pinned. */
  readonly cpus?: string;
  readonly gpus: Slot["gpus"];
  /** Fixed for the life of the worker. */
  readonly environment: Readonly<Record<string, string>>;
  /** The inherited variables that the worker must not see. */
  readonly hidden: readonly string[];
  /** `BLOCKYARD_MEMORY_MB`, which may differ from one lane to the next. */
  readonly memory: string;
  /** The share, where it is enforced. */
  readonly limitMb?: number;
  /** Absent for Node's default. */
  readonly heapMb?: number;
  /** What the user should know of such a slot. */
  readonly notice?: string;
}

/** Remembers placements, since a lane often lasts for one task, and the same slots come round again. */
export class Placements {
  readonly #known = new Map<string, Placement>();
  readonly #schedulers: readonly NodeScheduler[];
  #welcome: Welcome | undefined;

  constructor(schedulers: readonly NodeScheduler[]) {
    this.#schedulers = schedulers;
  }

  of(lane: Lane, welcome: Welcome): Placement {
    if (welcome !== this.#welcome || this.#known.size >= MOST_REMEMBERED) this.#known.clear();
    this.#welcome = welcome;
    const key = JSON.stringify([lane.slot, lane.mpi]);
    const placement = this.#known.get(key) ?? placementOf(lane, welcome, this.#schedulers);
    this.#known.set(key, placement);
    return placement;
  }
}

function placementOf(
  { slot, mpi }: Lane,
  { node, enforceMemory }: Welcome,
  schedulers: readonly NodeScheduler[],
): Placement {
  const { BLOCKYARD_MEMORY_MB: memory = "", ...all } = slotEnvironment(node, slot);
  // A launcher must see all of the job's devices, since it hands them to the ranks.
  const environment = {
    ...(mpi
      ? Object.fromEntries(Object.entries(all).filter(([name]) => name.startsWith("BLOCKYARD_")))
      : { ...all, ...slotAsJob(node, slot, process.env, schedulers) }),
    ...threadEnvironment(slot.cores.length, process.env),
  };
  const cpus = node.pinned && !mpi ? slotCpus(node, slot).join(",") : undefined;
  const limitMb = enforceMemory && !mpi && slot.memoryMb > 0 ? slot.memoryMb : undefined;
  const heapMb = limitMb ?? (slot.memoryMb > DEFAULT_HEAP_MB ? slot.memoryMb : undefined);
  const { gpus } = slot;
  const kind = [cpus ? "pinned" : "free", ...gpus.map(({ shares }) => shares), ...Object.values(environment)].join(" ");
  const hidden = mpi ? [] : [...staleGpuVariables(node), ...rankVariablesIn(process.env, schedulers)];
  return { kind, cpus, gpus, environment, hidden, memory, limitMb, heapMb, notice: slotNotice(slot) };
}
