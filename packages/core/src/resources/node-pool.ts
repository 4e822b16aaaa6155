import { NodeLedger } from "./node-ledger.js";
import { type Room, RoomIndex } from "./room-index.js";
import { countShares } from "./shares.js";
import { leastRoom, spread } from "./spread.js";
import type { NodeSpec, Request, Slot } from "./types.js";
import type { Workers } from "./workers.js";

/** Ranks order nodes by block, then by arrival, so that work gathers in the oldest blocks. */
const RANKS_PER_BLOCK = 2 ** 24;
const NO_ROOM: Room = { gpus: 0, cores: 0, memoryMb: 0 };

type Accept = (nodeName: string) => boolean;

interface PoolNode {
  readonly rank: number;
  readonly ledger: NodeLedger;
  readonly block: PoolBlock;
  open: boolean;
  /** It is among the `#changed`. In a large pool, asking the set at every task is slow. */
  changed: boolean;
  /** What it last added to its block's `free`. */
  counted: Room;
}

interface PoolBlock {
  readonly name: string;
  readonly rank: number;
  readonly nodes: RoomIndex<PoolNode>;
  added: number;
  present: number;
  mostCores: number;
  /** Summed over its open nodes. */
  free: Room;
}

export interface FreeShares {
  readonly coreShares: number[];
  readonly gpuShares: number[];
  readonly memoryMb: number;
}

/** The nodes of one executor, or of a `NodeList`, and what is free on each. */
export class NodePool {
  readonly #nodes = new Map<string, PoolNode>();
  readonly #blocks = new Map<string, PoolBlock>();
  readonly #byRoom = new RoomIndex<PoolNode>();
  /** Only tasks that span nodes look at blocks, so blocks catch up with the `#changed` nodes when one comes. */
  readonly #blocksByRoom = new RoomIndex<PoolBlock>();
  readonly #changed = new Set<PoolNode>();
  #blocksAdded = 0;

  add(spec: NodeSpec, blockName: string, workers?: Workers): void {
    if (this.#nodes.has(spec.name)) throw new Error(`the pool already has a node named ${spec.name}`);
    const block = this.#blocks.get(blockName) ?? this.#addBlock(blockName);
    block.present++;
    block.mostCores = Math.max(block.mostCores, spec.cores.length);
    const rank = block.rank * RANKS_PER_BLOCK + block.added++;
    const node = { rank, ledger: new NodeLedger(spec, workers), block, open: true, changed: false, counted: NO_ROOM };
    this.#nodes.set(spec.name, node);
    this.#reindex(node);
  }

  remove(name: string): void {
    const node = this.#nodes.get(name);
    if (!node) return;
    this.close(name);
    this.#updateBlock(node);
    this.#nodes.delete(name);
    if (--node.block.present === 0) this.#blocks.delete(node.block.name);
  }

  /** The node takes nothing new. Its slots can still be released. */
  close(name: string): void {
    const node = this.#nodes.get(name);
    if (!node) return;
    node.open = false;
    this.#reindex(node);
  }

  /**
   * One slot per process, in rank order and all in one block, or nothing. The fullest node that has the room is
   * chosen, so that emptier ones can empty; among equals, the oldest block's first.
   */
  take(request: Request, accept?: Accept): Slot[] | undefined {
    const dealt = this.#deal(request, accept);
    if (!dealt) return undefined;
    let slots: Slot[] = [];
    for (const [node, processes] of dealt) {
      const taken = node.ledger.take(request, processes);
      if (slots.length === 0) slots = taken;
      else for (const slot of taken) slots.push(slot);
      this.#reindex(node);
    }
    return slots;
  }

  /** Takes these very slots if all are free and on open nodes, and otherwise none of them. */
  takeExact(slots: readonly Slot[]): boolean {
    return slots.every((slot) => this.#nodes.get(slot.node)?.open) && this.#book(slots, -1);
  }

  /** Slots on nodes that have been removed are ignored. */
  release(slots: readonly Slot[]): void {
    if (!this.#book(slots, 1)) throw new Error(`slots were released that are not held: ${JSON.stringify(slots)}`);
  }

  /** How many times in a row `take` would succeed. Changes nothing. */
  countFitting(request: Request, accept?: Accept): number {
    if (request.processesPerNode !== undefined) {
      // Whether there are enough distinct nodes depends on where the earlier tasks went, so try it.
      const taken: Slot[][] = [];
      for (let slots = this.take(request, accept); slots; slots = this.take(request, accept)) taken.push(slots);
      for (const slots of taken) this.release(slots);
      return taken.length;
    }
    const processes = new Map<PoolBlock, number>();
    this.#byRoom.find(leastRoom(request, 1), ({ block, ledger }) => {
      if (!accept || accept(ledger.spec.name))
        processes.set(block, (processes.get(block) ?? 0) + ledger.count(request));
      return false;
    });
    return [...processes.values()].reduce((tasks, count) => tasks + Math.floor(count / request.processes), 0);
  }

  /** A copy, by position in the node's `cores` and `gpus`. A node that is not in the pool has nothing free. */
  free(name: string): FreeShares {
    const ledger = this.#nodes.get(name)?.ledger;
    if (!ledger) return { coreShares: [], gpuShares: [], memoryMb: 0 };
    return { coreShares: ledger.cores.free.slice(), gpuShares: ledger.gpus.free.slice(), memoryMb: ledger.memoryMb };
  }

  #deal(request: Request, accept: Accept | undefined): Iterable<[PoolNode, number]> | undefined {
    const { processes, processesPerNode = processes } = request;
    const accepted = (node: PoolNode): boolean => !accept || accept(node.ledger.spec.name);
    if (processesPerNode >= processes) {
      const holdsAll = (node: PoolNode): boolean => node.ledger.count(request) >= processes && accepted(node);
      const node = this.#byRoom.find(leastRoom(request, processes), holdsAll);
      if (node) return [[node, processes]];
      if (processes === 1 || request.processesPerNode !== undefined) return undefined;
    }

    for (const node of this.#changed) this.#updateBlock(node);
    const { gpuShares, coreShares, memoryMb } = request;
    const total = { gpus: gpuShares * processes, cores: coreShares * processes, memoryMb: memoryMb * processes };
    let dealt: Map<PoolNode, number> | undefined;
    this.#blocksByRoom.find(total, (block) => {
      dealt = spread(block.nodes, request, countShares(coreShares, block.mostCores), accepted);
      return dealt !== undefined;
    });
    return dealt;
  }

  /** All or nothing. */
  #book(slots: readonly Slot[], sign: 1 | -1): boolean {
    let sound = true;
    for (const slot of slots) sound = (this.#nodes.get(slot.node)?.ledger.book(slot, sign) ?? true) && sound;
    let previous: PoolNode | undefined;
    for (const slot of slots) {
      const node = this.#nodes.get(slot.node);
      if (!sound) node?.ledger.book(slot, sign === 1 ? -1 : 1);
      else if (node && node !== previous) this.#reindex(node);
      previous = node;
    }
    return sound;
  }

  #addBlock(name: string): PoolBlock {
    const rank = this.#blocksAdded++;
    const block = { name, rank, nodes: new RoomIndex<PoolNode>(), added: 0, present: 0, mostCores: 0, free: NO_ROOM };
    this.#blocks.set(name, block);
    return block;
  }

  #reindex(node: PoolNode): void {
    this.#byRoom.set(node, node.open ? node.ledger.room : undefined);
    if (!node.changed) this.#changed.add(node);
    node.changed = true;
  }

  #updateBlock(node: PoolNode): void {
    const { block, ledger, counted } = node;
    const room = node.open ? ledger.room : undefined;
    const now = room ? { gpus: ledger.gpus.total, cores: ledger.cores.total, memoryMb: ledger.memoryMb } : NO_ROOM;
    const sum = (key: keyof Room): number => block.free[key] - counted[key] + now[key];
    block.free = { gpus: sum("gpus"), cores: sum("cores"), memoryMb: sum("memoryMb") };
    node.counted = now;
    block.nodes.set(node, room);
    this.#blocksByRoom.set(block, block.free.cores > 0 ? block.free : undefined);
    this.#changed.delete(node);
    node.changed = false;
  }
}
