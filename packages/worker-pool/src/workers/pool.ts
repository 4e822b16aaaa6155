import { Caller } from "../calls/caller.js";
import { Shell } from "../commands/shell.js";
import type { Placement } from "./placement.js";
import type { Runner, Turn } from "./runner.js";
import type { Site } from "./site.js";

/** Enough for a pipeline whose stages each have their own `init`. */
const MOST_RUNNERS_PER_WORKER = 6;
/** How many workers are kept beyond the most that were ever busy at once. */
const SPARE_WORKERS = 4;

/** The warm processes of one slot: Node for calls, and a shell for each `init`. Each starts when first needed. */
export interface Worker {
  placement: Placement;
  /** By what they are for. The one used longest ago is first. */
  readonly runners: Map<string, Runner>;
}

/** Lends workers to lanes, and keeps them warm in between. */
export class WorkerPool {
  readonly #site: Site;
  /** The one released longest ago is first. */
  readonly #idle: Worker[] = [];
  readonly #closing = new Set<Promise<void>>();
  #busy = 0;
  #mostBusy = 0;

  constructor(site: Site) {
    this.#site = site;
  }

  take(placement: Placement): Worker {
    this.#busy += 1;
    this.#mostBusy = Math.max(this.#mostBusy, this.#busy);
    const suits = (worker: Worker): boolean => worker.placement.kind === placement.kind;
    let index = this.#idle.findLastIndex((worker) => worker.placement.cpus === placement.cpus && suits(worker));
    if (index < 0) index = this.#idle.findIndex(suits);
    const [worker = { placement, runners: new Map() }] = index < 0 ? [] : this.#idle.splice(index, 1);
    worker.placement = placement;
    return worker;
  }

  release(worker: Worker): void {
    this.#busy -= 1;
    this.#idle.push(worker);
    if (this.#idle.length + this.#busy > this.#mostBusy + SPARE_WORKERS) this.#retire(this.#idle.shift() as Worker);
  }

  /** Starts a process if the worker has no living one for such a turn. */
  runnerFor({ runners, placement }: Worker, { attempt: { work } }: Turn): Runner {
    const purpose = "command" in work ? `shell ${work.init ?? ""}` : `node ${placement.heapMb}`;
    let runner = runners.get(purpose);
    runners.delete(purpose);
    if (!runner || runner.process.gone) {
      if (runner) this.#close(runner);
      runner = "command" in work ? new Shell(work.init, placement, this.#site) : new Caller(placement, this.#site);
    }
    runners.set(purpose, runner);
    for (const [oldest, unused] of runners) {
      if (runners.size <= MOST_RUNNERS_PER_WORKER) break;
      runners.delete(oldest);
      this.#close(unused);
    }
    return runner;
  }

  /** Ends the idle workers. */
  async close(): Promise<void> {
    for (const worker of this.#idle.splice(0)) this.#retire(worker);
    await Promise.all(this.#closing);
  }

  #retire(worker: Worker): void {
    for (const runner of worker.runners.values()) this.#close(runner);
  }

  #close(runner: Runner): void {
    const closing: Promise<void> = runner.close().then(() => void this.#closing.delete(closing));
    this.#closing.add(closing);
  }
}
