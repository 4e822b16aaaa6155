import { type Choice, choose, orderCores, orderGpus } from "./choose.js";
import { countMemory } from "./fit.js";
import type { Room } from "./room-index.js";
import { ShareRow } from "./shares.js";
import { type Topology, topologyOf } from "./topology.js";
import { type NodeSpec, type Request, type Slot, WHOLE } from "./types.js";
import type { Workers } from "./workers.js";

const NOTHING: Choice = { positions: [], shares: [] };

/** What is free on one node, and which parts of it the next process gets. */
export class NodeLedger {
  readonly spec: NodeSpec;
  readonly cores: ShareRow;
  readonly gpus: ShareRow;
  memoryMb: number;
  /** How many more slots `maxWorkersPerNode` allows. */
  #places: number;
  /** How many more the system's limits allow. */
  #workers: number;
  readonly #affinity: Workers["cpuAffinity"];
  #topology: Topology | undefined;

  constructor(spec: NodeSpec, workers?: Workers) {
    this.spec = spec;
    this.cores = new ShareRow(spec.cores.length);
    this.gpus = new ShareRow(spec.gpus.length);
    this.memoryMb = spec.memoryMb;
    this.#places = workers?.maxWorkersPerNode ?? Infinity;
    this.#workers = spec.workerLimit ?? Infinity;
    this.#affinity = workers?.cpuAffinity ?? "auto";
  }

  /** The most that one more process could get, or nothing if the node is full. */
  get room(): Room | undefined {
    if (this.#places === 0 || this.cores.total === 0) return undefined;
    return { gpus: this.gpus.reach, cores: this.cores.reach, memoryMb: this.memoryMb };
  }

  /** How many more processes fit. On an empty node this is `fit`'s `perNode`, by the same sums. */
  count({ processes, coreShares, gpuShares, memoryMb }: Request): number {
    const byMemory = countMemory(memoryMb, this.memoryMb);
    // The ranks of an MPI task share one worker.
    const places = processes > 1 ? this.#places : Math.min(this.#places, Math.max(this.#workers, 0));
    return Math.min(places, byMemory, this.cores.count(coreShares), this.gpus.count(gpuShares));
  }

  /** Takes slots for `processes` ranks, which `count` must allow. */
  take(request: Request, processes: number): Slot[] {
    const { coreShares, gpuShares, memoryMb } = request;
    this.#topology ??= topologyOf(this.spec);
    const node = { affinity: this.#affinity, topology: this.#topology };
    // The other modes pair the nth cores with the nth device, wherever they lie.
    const near = { free: this.cores.free, amount: coreShares, ...(node.affinity === "auto" && node) };
    // A list that grew by `push` would keep room for 17, for as long as its task runs.
    const slots = new Array<Slot>(processes);
    let devices = NOTHING;
    let cores = NOTHING;
    for (let rank = 0; rank < processes; rank++) {
      if (gpuShares > 0) {
        devices = choose(this.gpus.free, gpuShares, orderGpus(this.gpus.free, gpuShares, near), splitUnit(devices));
      }
      const order = orderCores(this.cores.free, coreShares, node, devices.positions);
      cores = choose(this.cores.free, coreShares, order, splitUnit(cores));
      const slot: Slot = {
        node: this.spec.name,
        cores: cores.positions,
        coreShares: cores.shares,
        gpus: devices.positions.map((at, i) => ({ id: this.spec.gpus[at]?.id ?? "", shares: devices.shares[i] ?? 0 })),
        memoryMb,
      };
      this.book(slot, -1);
      slots[rank] = slot;
    }
    return slots;
  }

  /** Takes (-1) or frees (1) a slot, and says whether the books still add up. If not, the caller books it back. */
  book(slot: Slot, sign: 1 | -1): boolean {
    this.#places += sign;
    this.#workers += sign;
    this.memoryMb += sign * slot.memoryMb;
    let sound = this.#places >= 0 && this.memoryMb >= 0 && this.memoryMb <= this.spec.memoryMb;
    slot.cores.forEach((position, i) => {
      sound = this.cores.change(position, sign * (slot.coreShares[i] ?? WHOLE)) && sound;
    });
    for (const { id, shares } of slot.gpus) {
      const position = this.spec.gpus.findIndex((gpu) => gpu.id === id);
      sound = this.gpus.change(position, sign * shares) && sound;
    }
    return sound;
  }
}

function splitUnit({ positions, shares }: Choice): number | undefined {
  return positions.find((_, i) => shares[i] !== WHOLE);
}
