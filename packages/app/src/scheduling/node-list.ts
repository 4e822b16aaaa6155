import { inspect } from "node:util";
import { BlockyardError } from "@blockyard/core";
import {
  type FreeShares,
  type Slot as HeldSlot,
  NodePool,
  type NodeSpec,
  parseNeeds,
  type Request,
  type Resources,
  resolveRequest,
  WHOLE,
  workersSchema,
} from "@blockyard/core/resources";
import { type ListedNode, type NodeDescription, type NodeState, nodeState, parseNodes } from "./nodes.js";
import { type PickedSlot, parseSlots, publicSlot, type Slot } from "./slots.js";

const PLAIN_WORKERS = workersSchema.parse({});

/** Builds a list from measured nodes, which the public constructor does not take. */
export let nodeListOf: (nodes: readonly ListedNode[]) => NodeList;

/** Nodes and what is free on each, placed on by the same code that a yard uses. It starts nothing. */
export class NodeList implements Iterable<NodeState> {
  readonly #pool = new NodePool();
  readonly #nodes: ListedNode[] = [];
  /** By identity, since a slot released twice may look exactly like one that somebody else holds by now. */
  readonly #held = new Map<Slot, HeldSlot>();

  static {
    nodeListOf = (nodes) => new NodeList([]).#add(nodes);
  }

  /** Given another list, it makes an independent copy, with the same things free. Throws `INVALID_CONFIG`. */
  constructor(nodes: readonly NodeDescription[] | NodeList) {
    if (nodes instanceof NodeList) {
      this.#add(nodes.#nodes.map((node) => ({ ...node, free: nodes.#pool.free(node.spec.name) })));
    } else {
      this.#add(parseNodes(nodes));
    }
  }

  get length(): number {
    return this.#nodes.length;
  }

  /** Takes one slot per process, in rank order, or takes nothing. A process has one core unless it says otherwise. */
  findSlots(resources: Resources = {}): Slot[] | undefined {
    return this.#hold(this.#pool.take(requestOf(resources)));
  }

  /** Takes these very slots if all are free, or takes nothing. Release the slots that it returns. */
  takeSlots(slots: readonly PickedSlot[]): Slot[] | undefined {
    const exact = parseSlots(slots);
    return this.#hold(this.#pool.takeExact(exact) ? exact : undefined);
  }

  /** How many times in a row `findSlots` would succeed. Changes nothing. */
  countFitting(resources: Resources = {}): number {
    return this.#pool.countFitting(requestOf(resources));
  }

  /** Throws `STALE_SLOTS`, and releases none of them, unless this list gave them all and they are still held. */
  releaseSlots(slots: readonly Slot[]): void {
    const held = Array.isArray(slots) ? [...new Set(slots)].flatMap((slot) => this.#held.get(slot) ?? []) : undefined;
    if (!held || held.length !== slots.length) {
      const remedy = "Pass the very slots that this list returned, and only once";
      throw new BlockyardError("STALE_SLOTS", `These slots are not held from this NodeList. ${remedy}`);
    }
    this.#pool.release(held);
    for (const slot of slots) this.#held.delete(slot);
  }

  *[Symbol.iterator](): IterableIterator<NodeState> {
    for (const node of this.#nodes) yield nodeState(node, this.#pool.free(node.spec.name));
  }

  toJSON(): NodeState[] {
    return [...this];
  }

  [inspect.custom](): unknown {
    return this.toJSON();
  }

  #add(nodes: readonly ListedNode[]): this {
    for (const node of nodes) {
      this.#nodes.push(node);
      this.#pool.add(node.spec, JSON.stringify([node.executor, node.block]));
      if (node.free) this.#pool.takeExact([usedPart(node.spec, node.free)]);
    }
    return this;
  }

  #hold(taken: readonly HeldSlot[] | undefined): Slot[] | undefined {
    return taken?.map((held) => {
      const slot = publicSlot(held);
      this.#held.set(slot, held);
      return slot;
    });
  }
}

function requestOf(resources: Resources): Request {
  return resolveRequest(parseNeeds(resources), PLAIN_WORKERS, {});
}

/** All that is not free on a node, as one slot. */
function usedPart(spec: NodeSpec, free: FreeShares): HeldSlot {
  return {
    node: spec.name,
    cores: spec.cores.map((_, at) => at),
    coreShares: free.coreShares.map((shares) => WHOLE - shares),
    gpus: spec.gpus.map(({ id }, at) => ({ id, shares: WHOLE - (free.gpuShares[at] ?? 0) })),
    memoryMb: spec.memoryMb - free.memoryMb,
  };
}
