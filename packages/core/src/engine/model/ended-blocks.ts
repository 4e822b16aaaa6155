import { type BlockStatus, spentMs } from "../../executors/status.js";

/** More than any view of a live run shows. */
const MOST_RECENT = 100;

/** The blocks that the engine has no more to do with. A run of weeks has many, and is asked for its status every second. */
export class EndedBlocks {
  readonly #ended: BlockStatus[] = [];
  /** Those that an earlier coordinator left to an executor that the run no longer has. Their time may still be running. */
  readonly #unattended: BlockStatus[] = [];
  #spentMs = 0;

  add(block: BlockStatus): void {
    if (block.endedAtMs === undefined && block.state !== "ended") this.#unattended.push(block);
    else {
      this.#ended.push(block);
      this.#spentMs += spentMs(block, block.endedAtMs ?? block.startedAtMs ?? 0);
    }
  }

  get count(): number {
    return this.#ended.length + this.#unattended.length;
  }

  list(onlyRecent: boolean): BlockStatus[] {
    return [...this.#ended.slice(onlyRecent ? -MOST_RECENT : 0), ...this.#unattended];
  }

  spentMs(nowMs: number): number {
    return this.#unattended.reduce((sum, block) => sum + spentMs(block, nowMs), this.#spentMs);
  }
}
