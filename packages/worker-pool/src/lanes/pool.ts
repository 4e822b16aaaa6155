import { mkdir } from "node:fs/promises";
import { nowMs } from "../clock.js";
import { PROCESSES } from "../probe/limits.js";
import { factoryFor } from "../runners/table.js";
import type { ManagerContext } from "../workers/context.js";
import type { Placement } from "../workers/placement.js";
import type { LiveAttempt, Runner } from "../workers/runner.js";
import { type FailedStart, startUp } from "../workers/start-up.js";
import { crowdingOut } from "./gpu-room.js";

/** Enough for a pipeline whose stages each have their own `init`. */
const MOST_RUNNERS_PER_WORKER = 6;
/** How many workers are kept beyond the most that were ever busy at once. */
const SPARE_WORKERS = 4;
/** Other programs of the user may end, which frees processes without a word. */
const LOOK_AGAIN_MS = 500;

/** The warm processes of one slot: Node, and a shell or a Python for each `init`. Each starts when first needed. */
export interface Worker {
  placement: Placement;
  /** By what they are for. The one used longest ago is first. */
  readonly runners: Map<string, Runner>;
}

interface Held {
  readonly owner: Worker;
  readonly purpose: string;
  readonly runner: Runner;
}

/** Lends workers to lanes, and keeps them warm in between. */
export class WorkerPool {
  readonly #context: ManagerContext;
  /** The one released longest ago is first. */
  readonly #idle: Worker[] = [];
  /** Those on GPUs have the purpose of their present attempt. */
  readonly #busy = new Map<Worker, string | undefined>();
  /** With the GPUs that each may hold until it has gone. */
  readonly #closing = new Map<Promise<void>, Placement["gpus"]>();
  /** Every runner that is not being closed, with its worker. */
  readonly #open = new Map<Runner, Worker>();
  /** With the processes that each has yet to make. */
  readonly #starting = new Map<Runner, number>();
  /** Those that need a process, in the order in which they asked, each with what wakes it. */
  readonly #queue = new Map<Worker, () => void>();
  #shortUntilMs = 0;
  #mostBusy = 0;

  constructor(context: ManagerContext) {
    this.#context = context;
  }

  take(placement: Placement): Worker {
    const suits = (worker: Worker): boolean => worker.placement.kind === placement.kind;
    let index = this.#idle.findLastIndex((worker) => worker.placement.cpus === placement.cpus && suits(worker));
    if (index < 0) index = this.#idle.findIndex(suits);
    const [worker = { placement, runners: new Map() }] = index < 0 ? [] : this.#idle.splice(index, 1);
    worker.placement = placement;
    this.#mostBusy = Math.max(this.#mostBusy, this.#busy.set(worker, undefined).size);
    return worker;
  }

  release(worker: Worker): void {
    this.#busy.delete(worker);
    this.#idle.push(worker);
    if (this.#idle.length + this.#busy.size > this.#mostBusy + SPARE_WORKERS)
      this.#retire(this.#idle.shift() as Worker);
    if (this.#queue.size > 0) this.#wake();
  }

  /** Whether any process is alive, so that waiting for a limit could do some good. */
  get hasProcesses(): boolean {
    return [...this.#open.keys()].some((runner) => !runner.process.gone);
  }

  /** The worker's living process for such an attempt, if it has one. */
  runnerFor({ runners, placement }: Worker, live: LiveAttempt): Runner | undefined {
    const purpose = purposeOf(live, placement);
    const runner = runners.get(purpose);
    if (!runner) return undefined;
    runners.delete(purpose);
    if (runner.process.gone) return void this.#close(runner);
    runners.set(purpose, runner);
    return runner;
  }

  /** Ends the unused processes that may hold the attempt's share of its GPUs. If any are ending, resolves after them. */
  clearGpus(worker: Worker, live: LiveAttempt): Promise<unknown> | undefined {
    const { placement } = worker;
    if (placement.gpus.length === 0) return undefined;
    this.#busy.set(worker, purposeOf(live, placement));
    const holders = [...this.#busy.keys(), ...this.#idle]
      .flatMap(heldBy)
      .filter(({ owner, purpose, runner }) => runner.process.runsTasks && purpose !== this.#busy.get(owner));
    const inUse = [...this.#busy.keys()].flatMap((busy) => busy.placement.gpus);
    for (const held of crowdingOut(placement.gpus, inUse, holders, ({ owner }) => owner.placement.gpus)) {
      this.#close(this.#takeAway(held));
    }
    const isWanted = ({ id }: { readonly id: string }): boolean => placement.gpus.some((gpu) => gpu.id === id);
    const ending = [...this.#closing].flatMap(([closing, gpus]) => (gpus.some(isWanted) ? [closing] : []));
    return ending.length > 0 ? Promise.all(ending) : undefined;
  }

  /** Gives the worker a process, once the system's limits allow. Resolves to nothing if the attempt is stopped first. */
  async provide(worker: Worker, live: LiveAttempt): Promise<Runner | undefined> {
    // If the file system has stalled, this is what waits, and not the start of the process, which would block.
    const { workDir, notify } = this.#context;
    if (await mkdir(workDir, { recursive: true }))
      notify(`A node did not have the working folder ${workDir}, so its tasks start in an empty one`);
    this.#queue.set(worker, () => {});
    try {
      while (!live.stopReason) {
        const runner = this.#queue.keys().next().value === worker ? this.#obtain(worker, live) : undefined;
        if (runner) return this.#give(worker, purposeOf(live, worker.placement), runner);
        let timer: NodeJS.Timeout | undefined;
        await new Promise<void>((wake) => {
          this.#queue.set(worker, wake);
          timer = setTimeout(wake, LOOK_AGAIN_MS);
        });
        clearTimeout(timer);
      }
      return undefined;
    } finally {
      this.#queue.delete(worker);
      this.#wake();
    }
  }

  /** Waits for what `provide` gave to be ready for `warm`. */
  async start(runner: Runner): Promise<FailedStart | undefined> {
    if (!this.#starting.has(runner)) return undefined;
    try {
      return await startUp(runner, this.#context);
    } finally {
      this.#starting.delete(runner);
      this.#wake();
    }
  }

  /** Ends the idle workers. */
  async close(): Promise<void> {
    for (const worker of this.#idle.splice(0)) this.#retire(worker);
    await Promise.all(this.#closing.keys());
  }

  /** A new process if there is room, and otherwise one that is not in use. Failing that, it makes room if it can. */
  #obtain(worker: Worker, live: LiveAttempt): Runner | undefined {
    const { work } = live.attempt;
    const { headroom } = this.#context;
    // Counting processes is too slow to do for every task.
    const lent = nowMs() < this.#shortUntilMs ? this.#borrow(worker, live) : undefined;
    if (lent) return lent;
    const { processes: own, create } = factoryFor(work);
    const warm = this.#open.size + this.#closing.size + 1;
    const more = [...this.#starting.values()].reduce((sum, each) => sum + each, own + warm * PROCESSES.task);
    // The only process is started whatever the limits say, so that a task fails rather than waits for ever.
    const limit = warm > 1 ? headroom.exceededBy(warm, more) : undefined;
    if (!limit) {
      const runner = create(work, worker.placement, this.#context);
      this.#starting.set(runner, own);
      return runner;
    }
    this.#shortUntilMs = nowMs() + 2 * LOOK_AGAIN_MS;
    const borrowed = this.#borrow(worker, live);
    if (borrowed || this.#starting.size > 0 || this.#closing.size > 0) return borrowed;
    const [unused] = this.#unused();
    if (unused) this.#close(this.#takeAway(unused));
    else
      this.#context.notify(
        `Tasks are waiting for a worker, since ${limit.name} allows no more. Raise it to run more at once`,
      );
    return undefined;
  }

  #borrow({ placement }: Worker, live: LiveAttempt): Runner | undefined {
    const suits = ({ owner, purpose, runner }: Held): boolean =>
      owner.placement.kind === placement.kind && purpose === purposeOf(live, placement) && !runner.process.gone;
    const held = this.#unused().find(suits);
    return held && this.#takeAway(held);
  }

  #unused(): Held[] {
    return [...new Set(this.#open.values())].flatMap((owner) => {
      const all = heldBy(owner);
      return this.#queue.has(owner) || !this.#busy.has(owner) ? all : all.slice(0, -1);
    });
  }

  #takeAway({ owner, purpose, runner }: Held): Runner {
    owner.runners.delete(purpose);
    return runner;
  }

  #give(worker: Worker, purpose: string, runner: Runner): Runner {
    const dead = worker.runners.get(purpose);
    if (dead) this.#close(this.#takeAway({ owner: worker, purpose, runner: dead }));
    this.#open.set(runner, worker);
    worker.runners.set(purpose, runner);
    for (const [oldest, unused] of worker.runners) {
      if (worker.runners.size <= MOST_RUNNERS_PER_WORKER) break;
      worker.runners.delete(oldest);
      this.#close(unused);
    }
    return runner;
  }

  #wake(): void {
    this.#queue.values().next().value?.();
  }

  #retire(worker: Worker): void {
    for (const runner of worker.runners.values()) this.#close(runner);
  }

  #close(runner: Runner): void {
    const gpus = this.#open.get(runner)?.placement.gpus ?? [];
    this.#open.delete(runner);
    const closing: Promise<void> = runner.close().then(() => {
      this.#closing.delete(closing);
      this.#wake();
    });
    this.#closing.set(closing, gpus);
  }
}

function heldBy(owner: Worker): Held[] {
  return [...owner.runners].map(([purpose, runner]) => ({ owner, purpose, runner }));
}

function purposeOf({ attempt: { work } }: LiveAttempt, placement: Placement): string {
  return `${work.kind} ${factoryFor(work).keyOf(work, placement)}`;
}
