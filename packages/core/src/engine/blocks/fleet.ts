import { BlockyardError } from "../../errors.js";
import type { ExecutorPolicy } from "../../executors/executor.js";
import type { BlockStatus } from "../../executors/status.js";
import type { JobStatus, Submission } from "../../providers/provider.js";
import { formatDuration } from "../../units.js";
import { type Block, type Ending, hasJob, isSteady, nameOf, spentMs, statusOf } from "../model/block.js";
import { Breaker } from "./breaker.js";
import { blockError, endingOf, isFailure, isMishap, type Remains } from "./ending.js";
import { PollClock } from "./poll-clock.js";

const DEFAULT_POLL_MS = 10_000;
const LEAST_RETRY_MS = 250;
const CANCEL_AGAIN_MS = 30_000;
/** A controller that was frozen may still make the job after it has answered one search. */
const MISSES_TO_CONFIRM = 2;
/** The submit command of a coordinator that was killed runs on, and may still make its job. */
export const ORPHANED_SUBMIT_MS = 20_000;

export interface SubmitEffect {
  readonly type: "submit";
  readonly block: BlockStatus;
  readonly avoidHosts: readonly string[];
  readonly neededMs?: number;
}

/** What a fleet asks of its provider. It has at most one call of each type under way. */
export type FleetEffect = { readonly executor: string } & (
  | SubmitEffect
  | { readonly type: "find"; readonly block: BlockStatus }
  | { readonly type: "poll"; readonly jobIds: readonly string[] }
  | { readonly type: "cancel"; readonly jobIds: readonly string[] }
);

export type FleetEvent = { readonly executor: string } & (
  | { readonly type: "submitted"; readonly block: string; readonly submission: Submission }
  | { readonly type: "found"; readonly block: string; readonly jobIds: readonly string[] }
  | { readonly type: "not-searched"; readonly block: string; readonly message: string }
  | { readonly type: "polled"; readonly statuses: ReadonlyMap<string, JobStatus> }
  | { readonly type: "cancelled"; readonly jobIds: readonly string[]; readonly problem?: string }
);

const CALL_ANSWERED_BY: Readonly<Record<FleetEvent["type"], FleetEffect["type"]>> = {
  submitted: "submit",
  found: "find",
  "not-searched": "find",
  polled: "poll",
  cancelled: "cancel",
};

export interface FleetListener {
  effect(effect: FleetEffect): void;
  changed(block: Block): void;
  /** The job is over. The listener calls `finish` once it has seen to what the block left behind. */
  gone(block: Block): void;
  /** Its job is suspended, and has been for `forMs` more than was known. */
  suspended(block: Block, forMs: number): void;
  resumed(block: Block): void;
  hostsSetAside(): string[];
  notice(message: string): void;
}

/** The lifecycle of one executor's blocks, from asking for one until its end is confirmed. */
export class Fleet {
  /** Those whose end is not yet confirmed, oldest first. */
  readonly blocks: Map<string, Block> = new Map();
  readonly breaker: Breaker;
  readonly clock: PollClock;
  /** Node time of ended blocks. */
  spentMs: number = 0;
  /** Why nothing more is submitted. */
  halted?: BlockyardError;
  /** When the scheduler was asked for its latest answer about the jobs. */
  polledAtMs: number = -Infinity;
  #pollSentAtMs: number = -Infinity;
  /** What went wrong with the last call of each type. One that works says nothing of the others. */
  readonly #problems: Map<FleetEffect["type"], string> = new Map();
  /** The last request came to nothing, perhaps because too few nodes were left to it. */
  #refused: boolean = false;
  readonly #policy: ExecutorPolicy;
  readonly #listener: FleetListener;
  readonly #retryMs: number;
  readonly #underWay: Set<FleetEffect["type"]> = new Set();

  constructor(policy: ExecutorPolicy, listener: FleetListener) {
    const pollMs = policy.layout.pollIntervalMs ?? DEFAULT_POLL_MS;
    this.#policy = policy;
    this.#listener = listener;
    this.#retryMs = Math.min(Math.max(pollMs, LEAST_RETRY_MS), DEFAULT_POLL_MS);
    this.breaker = new Breaker(this.#retryMs);
    this.clock = new PollClock(pollMs);
  }

  /** Why the scheduler is not answering, or not doing as it is asked. */
  get problem(): string | undefined {
    return [...new Set(this.#problems.values())].join("; ") || undefined;
  }

  /** Lets the block go. Its job, if it has one, is cancelled when `act` next runs. */
  release(block: Block, ending: Ending, nowMs: number): void {
    if (block.ending || block.job.type === "gone") return;
    block.ending = ending;
    this.#judge(block, ending, nowMs);
    if (block.job.type === "unsent") this.#withoutJob(block);
    else this.#listener.changed(block);
    this.clock.hurry(nowMs);
  }

  /** Asks for nothing more. Jobs that exist are left to go on. */
  halt(error: BlockyardError, nowMs: number): void {
    this.halted ??= error;
    for (const block of this.blocks.values()) {
      if (block.job.type === "unsent") this.release(block, { end: "released", reason: "it was never sent" }, nowMs);
    }
  }

  /** Closes the books on a block whose job is gone. */
  finish(block: Block, remains: Remains | undefined, nowMs: number): void {
    block.ending = endingOf(block, nowMs);
    block.endedAtMs ??= nowMs;
    this.blocks.delete(block.id);
    this.spentMs += spentMs(block, nowMs);
    this.#listener.changed(block);
    if (this.blocks.size === 0) for (const type of ["poll", "cancel"] as const) this.#problems.delete(type);
    const { end, reason } = block.ending;
    if (!isFailure(end)) return;
    const lastLine = remains?.logTail.trim().split("\n").at(-1);
    this.#listener.notice(`Lost ${nameOf(block)}: ${reason}${lastLine ? `. It last wrote: ${lastLine}` : ""}`);
    if (!block.proven && this.#isHopeless(isMishap(block))) {
      this.halt(blockError(block, this.breaker.rounds, remains), nowMs);
    }
  }

  /** A suspended job has been seen to go on. Managers that had yet to connect get their whole time again. */
  resume(block: Block, nowMs: number): void {
    if (block.job.type !== "suspended") return;
    block.job = { type: "running" };
    block.connectByMs = nowMs + this.#policy.scaling.startupTimeout;
    this.#listener.changed(block);
    this.#listener.resumed(block);
  }

  handle(event: FleetEvent, nowMs: number): void {
    this.#underWay.delete(CALL_ANSWERED_BY[event.type]);
    this.#problems.delete(CALL_ANSWERED_BY[event.type]);
    if (event.type === "polled") return this.#polled(event.statuses, nowMs);
    if (event.type === "cancelled") return this.#cancelled(event.jobIds, event.problem, nowMs);
    const block = this.blocks.get(event.block) as Block;
    if (event.type === "submitted") return this.#submitted(block, event.submission, nowMs);
    if (event.type === "not-searched") {
      this.#problems.set("find", event.message);
      this.#notFound(block, 0, nowMs);
    } else if (event.jobIds.length === 0) this.#notFound(block, 1, nowMs);
    else this.#accepted(block, event.jobIds);
  }

  /** Starts the calls that are due, and gives the time at which the next will be. */
  act(nowMs: number): number {
    const executor = this.#policy.name;
    let wakeAtMs = Infinity;
    const due = (type: FleetEffect["type"], atMs: number): boolean => {
      if (this.#underWay.has(type)) return false;
      if (atMs > nowMs) wakeAtMs = Math.min(wakeAtMs, atMs);
      return atMs <= nowMs;
    };
    const call = (effect: FleetEffect): void => {
      this.#underWay.add(effect.type);
      this.#listener.effect(effect);
    };

    const blocks = [...this.blocks.values()];
    // While one submit's fate is unknown, another would most likely meet the same.
    const inDoubt = blocks.some((block) => block.job.type === "unconfirmed");
    const live: Block[] = [];
    for (const block of blocks) {
      const { job } = block;
      if (job.type === "unsent" && !inDoubt && due("submit", this.breaker.openAtMs)) {
        block.job = { type: "sending" };
        block.sent = true;
        block.submittedAtMs = nowMs;
        block.queuedAtMs = nowMs;
        this.#listener.changed(block);
        const avoidHosts = this.#refused ? [] : this.#listener.hostsSetAside();
        call({ type: "submit", executor, block: statusOf(block), avoidHosts });
      } else if (job.type === "unconfirmed" && due("find", job.findAtMs)) {
        call({ type: "find", executor, block: statusOf(block) });
      } else if (hasJob(block)) live.push(block);
    }

    const unwanted = live.filter((block) => block.ending && due("cancel", block.cancelAtMs ?? nowMs));
    for (const block of unwanted) block.cancelAtMs = nowMs + CANCEL_AGAIN_MS;
    if (unwanted.length > 0) call({ type: "cancel", executor, jobIds: unwanted.flatMap((block) => block.jobIds) });

    if (live.length > 0 && due("poll", this.clock.dueAtMs(live.every(isVouchedFor)))) {
      this.#pollSentAtMs = nowMs;
      call({ type: "poll", executor, jobIds: live.flatMap((block) => block.jobIds) });
    }
    return wakeAtMs;
  }

  #submitted(block: Block, submission: Submission, nowMs: number): void {
    if (submission.type === "accepted") {
      // A request that can never start, or dies as it does, should not take a whole interval to show.
      if (!this.breaker.worked) this.clock.hurry(nowMs);
      return this.#accepted(block, [submission.jobId]);
    }
    const { message } = submission;
    if (submission.type === "rejected" && !this.#worthAskingAgain(submission, nowMs)) {
      block.ending = { end: "rejected", reason: message };
      if (submission.limit)
        this.halt(new BlockyardError("LIMIT_REACHED", message, { executor: block.executor }), nowMs);
      const { rejections } = this.breaker;
      const times = rejections > 1 ? ` ${rejections} times in a row` : "";
      const request = `The request for a block of executor ${block.executor}`;
      this.#reject(block, `${request} was rejected${times}: ${message}`, nowMs);
      return this.#withoutJob(block);
    }
    this.#problems.set("submit", message);
    this.#listener.notice(`The scheduler is not taking jobs just now, and will be asked again: ${message}`);
    if (submission.type === "unknown") block.job = { type: "unconfirmed", misses: 0, findAtMs: nowMs + this.#retryMs };
    else {
      block.job = { type: "unsent" };
      if (submission.type === "busy") this.breaker.busy(nowMs);
      if (block.ending) this.#withoutJob(block);
    }
  }

  /** While the executor has jobs, a rejection may be a site's cap on them, in words that are not known here. */
  #worthAskingAgain({ limit }: { readonly limit?: boolean }, nowMs: number): boolean {
    if (limit || this.halted) return false;
    this.#refused = true;
    return this.breaker.rejected(nowMs) || [...this.blocks.values()].some((block) => hasJob(block) && !block.ending);
  }

  /** A block at work shows that the request is sound, however others fare. */
  #isHopeless(mishap: boolean): boolean {
    const atWork = (block: Block): boolean => block.proven && hasJob(block) && !block.ending;
    return this.breaker.isTripped(mishap) && ![...this.blocks.values()].some(atWork);
  }

  #accepted(block: Block, jobIds: readonly string[]): void {
    block.jobIds = jobIds;
    block.job = { type: block.hosts.length > 0 ? "running" : "queued" };
    this.#problems.delete("submit");
    this.#refused = false;
    this.breaker.accepted();
    this.#listener.changed(block);
  }

  /** A search that got no answer adds no miss. */
  #notFound(block: Block, newMisses: 0 | 1, nowMs: number): void {
    const misses = (block.job.type === "unconfirmed" ? block.job.misses : 0) + newMisses;
    block.job = { type: "unconfirmed", misses, findAtMs: nowMs + this.#retryMs };
    const early = block.inherited && !this.#policy.layout.onHost && nowMs < block.submittedAtMs + ORPHANED_SUBMIT_MS;
    if (misses < MISSES_TO_CONFIRM || early) return;
    block.ending ??= { end: "released", reason: "its submission made no job" };
    this.breaker.busy(nowMs);
    this.#withoutJob(block);
  }

  #cancelled(jobIds: readonly string[], problem: string | undefined, nowMs: number): void {
    if (problem !== undefined) this.#problems.set("cancel", problem);
    for (const block of this.blocks.values()) {
      if (!block.jobIds.some((id) => jobIds.includes(id))) continue;
      if (problem === undefined) block.cancelled = true;
      else block.cancelAtMs = nowMs + this.#retryMs;
    }
  }

  #polled(statuses: ReadonlyMap<string, JobStatus>, nowMs: number): void {
    const unknown = [...statuses.values()].find((status) => status.type === "unknown");
    if (unknown) this.#problems.set("poll", unknown.message);
    if (unknown && !this.clock.isFailing) {
      const effect = "Running tasks go on, but a job that ends or cannot start goes unnoticed meanwhile";
      this.#listener.notice(`Could not ask the scheduler about its jobs. ${effect}: ${unknown.message}`);
    }
    // A refusal is no longer news once nothing waits to be submitted.
    if (this.breaker.openAtMs <= nowMs && [...this.blocks.values()].every(hasJob)) this.#problems.delete("submit");
    this.polledAtMs = this.#pollSentAtMs;
    this.clock.answered(nowMs, unknown === undefined);
    for (const block of [...this.blocks.values()]) {
      const answers = block.jobIds.map((id) => statuses.get(id));
      if (block.job.type === "gone" || answers.includes(undefined)) continue;
      const status = answers.find((answer) => answer?.type !== "gone") ?? answers[0];
      if (status) this.#seen(block, status, nowMs);
    }
  }

  #seen(block: Block, status: JobStatus, nowMs: number): void {
    if (status.type === "running" || status.type === "queued") this.resume(block, nowMs);
    const { job } = block;
    if (status.type === "gone") {
      block.job = status;
      // It may have run while nobody could ask. Hours that cannot be ruled out are counted.
      const unseen = nowMs - block.queuedAtMs > 3 * this.#retryMs;
      if (unseen || !block.ending) block.startedAtMs ??= block.queuedAtMs;
      this.#judge(block, endingOf(block, nowMs), nowMs);
      this.#listener.gone(block);
    } else if (status.type === "queued" && status.never) {
      this.#neverStarts(block, status.reason ?? "it gives no reason", nowMs);
    } else if (status.type === "suspended") {
      const forMs = job.type === "suspended" ? nowMs - job.seenAtMs : 0;
      block.job = { type: "suspended", seenAtMs: nowMs };
      block.startedAtMs ??= block.queuedAtMs;
      block.suspendedMs = (block.suspendedMs ?? 0) + forMs;
      if (job.type !== "suspended") this.#listener.changed(block);
      this.#listener.suspended(block, forMs);
    } else if (status.type === "queued" && block.hosts.length === 0) {
      block.queuedAtMs = nowMs;
      if (job.type === "queued" && job.reason === status.reason) return;
      block.job = { type: "queued", reason: status.reason };
      block.connectByMs = undefined;
      this.#listener.changed(block);
    } else if (status.type === "running") {
      const { startupTimeout } = this.#policy.scaling;
      block.connectByMs ??= nowMs + startupTimeout;
      if (job.type !== "running") {
        block.job = { type: "running" };
        block.startedAtMs ??= block.queuedAtMs;
        this.#listener.changed(block);
      } else if (block.hosts.length === 0 && nowMs >= block.connectByMs) {
        const reason = `its job ran for ${formatDuration(startupTimeout)} (startup_timeout) and no manager connected`;
        this.release(block, { end: "never-connected", reason }, nowMs);
      }
    }
  }

  /** Once a block has worked, this is one job's mishap, or a passing one of the partition's, until it keeps on. */
  #neverStarts(block: Block, why: string, nowMs: number): void {
    if (block.ending) return;
    const reason = `the scheduler can never start it: ${why}`;
    this.release(block, { end: "rejected", reason }, nowMs);
    this.#refused = true;
    this.breaker.failed(block.submittedAtMs, nowMs);
    if (this.breaker.worked && !this.#isHopeless(false)) return;
    const remedy = `Change the request of executor ${block.executor}`;
    this.#reject(block, `Cancelled ${nameOf(block)}, as ${reason}. ${remedy}`, nowMs);
  }

  /** A failure counts as soon as it is known, so that its replacement is not submitted at full speed. */
  #judge(block: Block, { end }: Ending, nowMs: number): void {
    // Being preempted after a good run says nothing against the request, or the tasks.
    if (end === "lost" && isSteady(block, nowMs)) return;
    if (isFailure(end) && !block.proven) this.breaker.failed(block.submittedAtMs, nowMs);
  }

  #reject(block: Block, message: string, nowMs: number): void {
    const details = { executor: block.executor, block: block.id, jobId: block.jobIds[0] };
    this.halt(new BlockyardError("SUBMIT_REJECTED", message, details), nowMs);
  }

  #withoutJob(block: Block): void {
    block.job = { type: "gone" };
    this.#listener.gone(block);
  }
}

/** Its managers are all connected, which says more of its job than the scheduler could. */
function isVouchedFor({ ending, job, managers }: Block): boolean {
  if (ending || job.type === "suspended" || managers.size === 0) return false;
  for (const manager of managers) if (!manager.up) return false;
  return true;
}
