import type { SubmitCall } from "../engine/blocks/tracker.js";
import type { BlockStatus } from "../executors/status.js";
import type { JobEnd, JobStatus, Submission } from "../providers/provider.js";
import type { NodeShape } from "../resources/types.js";
import { type Clock, JobClock } from "./clock.js";
import { probeOf, SimulatedManager, type World } from "./manager.js";

/** How one executor's scheduler behaves. */
export interface ClusterModel {
  readonly node: NodeShape;
  /** Called once per job. */
  queueWaitMs(): number;
  /** From a job's start until its managers dial. Default 2 s. */
  readonly startupMs?: number;
  /** How much later each of a job's managers dials than the one before. */
  readonly staggerMs?: number;
  /** Which machine a job gets as its `index`th node, and how that differs. By default each is new, and as `node` says. */
  machineFor?(job: SimulatedJob, index: number): { readonly hostname: string } & Partial<NodeShape>;
  /** Answers a submit in the scheduler's place. With `unknown` the job is still made. */
  refuse?(): Exclude<Submission, { type: "accepted" }> | undefined;
  /** The exit code with which a job fails as it starts, if it does. Its host is known only from `machineFor`. */
  failAtStart?(host: string | undefined): number | undefined;
}

export interface SimulatedJob {
  readonly id: string;
  readonly block: BlockStatus;
  readonly avoidHosts: readonly string[];
  readonly clock: JobClock;
  readonly submittedAtMs: number;
  readonly managers: SimulatedManager[];
  status: JobStatus;
  startedAtMs?: number;
  endedAtMs?: number;
  /** How long it ran, once it has ended. */
  ranMs?: number;
}

/** A batch scheduler on a virtual clock. What it says a run cost is the truth that the engine only estimates. */
export class SimulatedScheduler {
  readonly jobs: Map<string, SimulatedJob> = new Map();
  readonly live: Set<SimulatedJob> = new Set();
  readonly #clock: Clock;
  readonly #world: World;
  readonly #modelOf: (executor: string) => ClusterModel;
  readonly #byBlock: Map<string, SimulatedJob> = new Map();

  constructor(world: World, modelOf: (executor: string) => ClusterModel) {
    this.#clock = world.clock;
    this.#world = world;
    this.#modelOf = modelOf;
  }

  get nodeMs(): number {
    let total = 0;
    for (const { block, clock, startedAtMs, ranMs } of this.jobs.values()) {
      if (startedAtMs !== undefined) total += block.nodes * (ranMs ?? clock.nowMs - startedAtMs);
    }
    return total;
  }

  submit({ block, avoidHosts }: SubmitCall): Submission {
    const model = this.#modelOf(block.executor);
    const refusal = model.refuse?.();
    if (refusal && refusal.type !== "unknown") return refusal;
    const id = String(this.jobs.size + 1);
    const status = { type: "queued", reason: "Priority" } as const;
    const clock = new JobClock(this.#clock);
    const job: SimulatedJob = { id, block, avoidHosts, clock, status, managers: [], submittedAtMs: this.#clock.nowMs };
    this.jobs.set(id, job);
    this.live.add(job);
    this.#byBlock.set(block.id, job);
    this.#clock.after(model.queueWaitMs(), () => this.#start(job, model));
    return refusal ?? { type: "accepted", jobId: id };
  }

  find(tag: string): string[] {
    return [...this.jobs.values()].filter((job) => job.block.tag === tag).map((job) => job.id);
  }

  status(id: string): JobStatus {
    return this.jobs.get(id)?.status ?? { type: "gone" };
  }

  /** With `warned`, the managers are signalled and have time to say so. */
  end(job: SimulatedJob | undefined, end: JobEnd, { warned = false, exitCode = 0 } = {}): void {
    if (!job || !this.live.delete(job)) return;
    job.status = { type: "gone", end, exitCode };
    job.endedAtMs = this.#clock.nowMs;
    job.ranMs = job.clock.nowMs - (job.startedAtMs ?? job.clock.nowMs);
    for (const manager of job.managers) {
      if (warned) manager.leave("signal");
      else manager.exit();
    }
  }

  managerExited({ block }: SimulatedManager): void {
    const job = this.#byBlock.get(block);
    if (job?.managers.every((manager) => !manager.alive)) this.end(job, "completed");
  }

  #start(job: SimulatedJob, model: ClusterModel): void {
    if (!this.live.has(job)) return;
    const { nodes, id, walltimeMs = Infinity } = job.block;
    const startedAtMs = this.#clock.nowMs;
    job.status = { type: "running" };
    job.startedAtMs = startedAtMs;
    job.clock.after(walltimeMs, () => this.end(job, "walltime"));
    const host = model.failAtStart && model.machineFor?.(job, 0).hostname;
    const exitCode = model.failAtStart?.(host);
    if (exitCode !== undefined) {
      this.end(job, "failed", { exitCode });
      job.status = { type: "gone", end: "failed", exitCode, host };
      return;
    }
    for (let node = 0; node < nodes; node++) {
      job.clock.after((model.startupMs ?? 2000) + node * (model.staggerMs ?? 0), () => {
        if (!this.live.has(job)) return;
        const { hostname, ...shape } = model.machineFor?.(job, node) ?? { hostname: `n${job.id}-${node}` };
        const probe = probeOf(hostname, { ...model.node, ...shape });
        job.managers.push(new SimulatedManager(this.#world, id, probe, { clock: job.clock, startedAtMs, walltimeMs }));
      });
    }
  }
}
