import { type Amounts, amountOf } from "../../tasks/uses.js";
import type { Block } from "./block.js";

/** Tasks that may still be running in a block, where the coordinator cannot see them. */
export type Unseen = { readonly block: Block; readonly sinceMs: number } & (
  | /** They were on a manager that has been given up. */
  { readonly type: "lost"; readonly manager: string; readonly uses: Amounts }
  /** An earlier coordinator started them, and until every manager has reported they may be using anything. */
  | { readonly type: "inherited"; readonly heard: Set<string> }
);

/** How much of each limit is held: by grants, and by tasks that are not known to have ended. */
export class LimitLedger {
  limits: Amounts;
  unseen: readonly Unseen[] = [];
  readonly #held: Map<string, number> = new Map();
  #unheardBlocks: number = 0;

  constructor(limits: Amounts) {
    this.limits = limits;
  }

  /** A name that has been taken out of the limits holds nothing back. */
  limitOf(name: string): number {
    return amountOf(this.limits, name) ?? Infinity;
  }

  held(name: string): number {
    return this.#held.get(name) ?? 0;
  }

  /** Below 0 where a limit has been lowered. */
  free(name: string): number {
    const free = this.limitOf(name) - this.held(name);
    return this.#unheardBlocks > 0 && Number.isFinite(free) ? Math.min(0, free) : free;
  }

  change(uses: Amounts, sign: 1 | -1): void {
    for (const [name, amount] of Object.entries(uses)) this.#held.set(name, this.held(name) + sign * amount);
  }

  addUnseen(unseen: Unseen): void {
    this.unseen = [...this.unseen, unseen];
    this.#count(unseen, 1);
  }

  /** The manager has said what it runs, or is known to have left. */
  onReported(block: Block, manager: string): void {
    this.#drop((unseen) => {
      if (unseen.block !== block) return false;
      return unseen.type === "lost" ? unseen.manager === manager : unseen.heard.add(manager).size >= block.nodes;
    });
  }

  onEnded(block: Block): void {
    this.#drop((unseen) => unseen.block === block);
  }

  /** Those that hold some of a limit, or may. */
  unseenOf(name: string): Unseen[] {
    return this.unseen.filter((unseen) => unseen.type === "inherited" || amountOf(unseen.uses, name));
  }

  #drop(isOver: (unseen: Unseen) => boolean): void {
    const over = new Set(this.unseen.filter(isOver));
    for (const unseen of over) this.#count(unseen, -1);
    this.unseen = this.unseen.filter((unseen) => !over.has(unseen));
  }

  #count(unseen: Unseen, sign: 1 | -1): void {
    if (unseen.type === "lost") this.change(unseen.uses, sign);
    else this.#unheardBlocks += sign;
  }
}
