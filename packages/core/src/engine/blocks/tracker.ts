import { BlockyardError } from "../../errors.js";
import type { ExecutorPolicy } from "../../executors/executor.js";
import { blockLifeMs } from "../../executors/routes.js";
import { type BlockStatus, type RecordedBlock, spentMs } from "../../executors/status.js";
import type { JobStatus, Submission } from "../../providers/provider.js";
import { formatDuration } from "../../units.js";
import {
  type Block,
  type BlockRequest,
  type Ending,
  hasJob,
  inheritBlock,
  isLive,
  isSteady,
  knownEnding,
  nameOf,
  newBlock,
  releasing,
  statusOf,
} from "../model/block.js";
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

export interface SubmitCall {
  readonly type: "submit";
  readonly block: BlockStatus;
  readonly avoidHosts: readonly string[];
  readonly neededMs?: number;
}

/** What a tracker asks of its provider. It has at most one call of each type under way. */
export type ProviderCall = { readonly executor: string } & (
  | SubmitCall
  | { readonly type: "find"; readonly block: BlockStatus }
  | { readonly type: "poll"; readonly jobIds: readonly string[] }
  | { readonly type: "cancel"; readonly jobIds: readonly string[] }
);

export type ProviderAnswer = { readonly executor: string } & (
  | { readonly type: "submitted"; readonly block: string; readonly submission: Submission }
  | { readonly type: "found"; readonly block: string; readonly jobIds: readonly string[] }
  | { readonly type: "not-searched"; readonly block: string; readonly message: string }
  | { readonly type: "polled"; readonly statuses: ReadonlyMap<string, JobStatus> }
  | { readonly type: "cancelled"; readonly jobIds: readonly string[]; readonly problem?: string }
);

const CALL_ANSWERED_BY: Readonly<Record<ProviderAnswer["type"], ProviderCall["type"]>> = {
  submitted: "submit",
  found: "find",
  "not-searched": "find",
  polled: "poll",
  cancelled: "cancel",
};

export interface TrackerListener {
  effect(effect: ProviderCall): void;
  changed(block: Block): void;
  /** A block was let go before its first submit, and has been forgotten. */
  dropped(): void;
  /** The job is over. The listener calls `finish` once it has seen to what the block left behind. */
  gone(block: Block): void;
  /** Its job is suspended, and has been for `forMs` more than was known. */
  suspended(block: Block, forMs: number): void;
  resumed(block: Block): void;
  hostsToAvoid(): string[];
  notice(message: string): void;
}

/** Everywhere else a block is read-only. */
function update(block: Block, changes: Partial<Block>): void {
  Object.assign(block, changes);
}

/** The lifecycle of one executor's blocks, from asking for one until its end is confirmed. */
export class BlockTracker {
  /** Those whose end is not yet confirmed, oldest first. */
  readonly blocks: ReadonlyMap<string, Block>;
  readonly #blocks: Map<string, Block> = new Map();
  policy: ExecutorPolicy;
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
  readonly #problems: Map<ProviderCall["type"], string> = new Map();
  /** The last request came to nothing, perhaps because too few nodes were left to it. */
  #refused: boolean = false;
  readonly #listener: TrackerListener;
  readonly #retryMs: number;
  readonly #underWay: Set<ProviderCall["type"]> = new Set();

  constructor(policy: ExecutorPolicy, listener: TrackerListener) {
    const pollMs = policy.layout.pollIntervalMs ?? DEFAULT_POLL_MS;
    this.blocks = this.#blocks;
    this.policy = policy;
    this.#listener = listener;
    this.#retryMs = Math.min(Math.max(pollMs, LEAST_RETRY_MS), DEFAULT_POLL_MS);
    this.breaker = new Breaker(this.#retryMs);
    this.clock = new PollClock(pollMs);
  }

  /** Why the scheduler is not answering, or not doing as it is asked. */
  get problem(): string | undefined {
    return [...new Set(this.#problems.values())].join("; ") || undefined;
  }

  /** It is submitted when `act` next runs, or once the scheduler may be asked. */
  ask(request: BlockRequest): void {
    this.#blocks.set(request.id, newBlock(request));
  }

  inherit(status: RecordedBlock, nowMs: number): Block {
    const block = inheritBlock(status, nowMs);
    this.#blocks.set(block.id, block);
    this.breaker.everAccepted ||= block.state.type === "queued";
    return block;
  }

  /** Counts a manager towards its block. The first also tells when the job began. */
  connected(block: Block, host: string, cores: number, deadlineMs: number, nowMs: number): void {
    if (block.hosts.length === 0) {
      // The deadline tells when the job began, which polling notices only late.
      const beganMs = deadlineMs - blockLifeMs(block.walltimeMs) - (block.suspendedMs ?? 0);
      const exact = Number.isFinite(beganMs) ? Math.max(block.queuedAtMs, Math.min(nowMs, beganMs)) : undefined;
      update(block, { startedAtMs: exact ?? block.startedAtMs ?? block.queuedAtMs, connectedAtMs: nowMs, cores: 0 });
      if (block.state.type === "queued") update(block, { state: this.#running(nowMs) });
      this.breaker.worked = true;
    }
    block.hosts.push(host);
    update(block, { cores: block.cores + cores, deadlineMs: Math.min(block.deadlineMs, deadlineMs) });
    // A record per manager would grow with the square of a block's size.
    if (block.hosts.length === 1 || block.hosts.length === block.nodes) this.#listener.changed(block);
  }

  moveDeadline(block: Block, deadlineMs: number): void {
    update(block, { deadlineMs });
  }

  /** Changes how long a running block waits for the managers that have not connected. */
  waitForManagers(block: Block, connectByMs: number): void {
    if (block.state.type === "running") update(block, { state: { type: "running", connectByMs } });
  }

  /** A task has ended in it, other than by the loss of its node. */
  prove(block: Block): void {
    if (block.proven) return;
    update(block, { proven: true });
    this.breaker.succeeded(block.submittedAtMs);
  }

  /** A suspended job has been seen to go on. Managers that had yet to connect get their whole time again. */
  resume(block: Block, nowMs: number): void {
    if (block.state.type !== "suspended") return;
    this.#enter(block, this.#running(nowMs));
    this.#listener.resumed(block);
  }

  /** Lets the block go. Its job, if it has one, is cancelled from `cancelAtMs` on. */
  release(block: Block, ending: Ending, nowMs: number, cancelAtMs: number = nowMs): void {
    if (!isLive(block)) return;
    const { state } = block;
    this.#judge(block, ending, nowMs);
    if (state.type === "unsent" && !state.tried) {
      this.#blocks.delete(block.id);
      this.#listener.dropped();
    } else if (state.type === "unsent") this.#withoutJob(block, ending, nowMs);
    else if (state.type === "submitting" || state.type === "unconfirmed") this.#enter(block, { ...state, ending });
    else this.#enter(block, releasing(ending, cancelAtMs));
    this.clock.hurry(nowMs);
  }

  /** Asks for nothing more. Jobs that exist are left to go on. */
  halt(error: BlockyardError, nowMs: number): void {
    this.halted ??= error;
    for (const block of this.blocks.values()) {
      if (block.state.type === "unsent") this.release(block, { end: "released", reason: "it was never sent" }, nowMs);
    }
  }

  /** Closes the books on a block whose job is gone. `leftAtMs` is when its managers say that they left. */
  finish(block: Block, remains: Remains | undefined, nowMs: number, leftAtMs: number = Infinity): void {
    if (block.state.type !== "gone") return;
    const ending = endingOf(block, nowMs);
    const hopeless = isFailure(ending.end) && !block.proven && this.#isHopeless(isMishap(block));
    const error = hopeless && blockError(block, ending, this.breaker.rounds, remains);
    this.#blocks.delete(block.id);
    this.#enter(block, { type: "ended", ending, endedAtMs: Math.min(block.state.endedAtMs, leftAtMs) });
    this.spentMs += spentMs(statusOf(block), nowMs);
    if (this.blocks.size === 0) for (const type of ["poll", "cancel"] as const) this.#problems.delete(type);
    if (!isFailure(ending.end)) return;
    const lastLine = remains?.logTail.trim().split("\n").at(-1);
    this.#listener.notice(`Lost ${nameOf(block)}: ${ending.reason}${lastLine ? `. It last wrote: ${lastLine}` : ""}`);
    if (error) this.halt(error, nowMs);
  }

  handle(event: ProviderAnswer, nowMs: number): void {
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
    else this.#accepted(block, event.jobIds, nowMs);
  }

  /** Starts the calls that are due, and gives the time at which the next will be. */
  act(nowMs: number): number {
    const executor = this.policy.name;
    let wakeAtMs = Infinity;
    const due = (type: ProviderCall["type"], atMs: number): boolean => {
      if (this.#underWay.has(type)) return false;
      if (atMs > nowMs) wakeAtMs = Math.min(wakeAtMs, atMs);
      return atMs <= nowMs;
    };
    const call = (effect: ProviderCall): void => {
      this.#underWay.add(effect.type);
      this.#listener.effect(effect);
    };

    const blocks = [...this.blocks.values()];
    // While one submit's fate is unknown, another would most likely meet the same.
    const unconfirmed = blocks.some((block) => block.state.type === "unconfirmed");
    const toCancel: string[] = [];
    for (const block of blocks) {
      const { state } = block;
      if (state.type === "unsent" && !unconfirmed && due("submit", this.breaker.openAtMs)) {
        update(block, { submittedAtMs: nowMs, queuedAtMs: nowMs });
        this.#enter(block, { type: "submitting" });
        const avoidHosts = this.#refused ? [] : this.#listener.hostsToAvoid();
        call({ type: "submit", executor, block: statusOf(block), avoidHosts });
      } else if (state.type === "unconfirmed" && due("find", state.findAtMs)) {
        call({ type: "find", executor, block: statusOf(block) });
      } else if (state.type === "releasing" && due("cancel", state.cancelAtMs)) {
        update(block, { state: { ...state, cancelAtMs: nowMs + CANCEL_AGAIN_MS } });
        toCancel.push(...block.jobIds);
      }
    }
    if (toCancel.length > 0) call({ type: "cancel", executor, jobIds: toCancel });

    const live = blocks.filter(hasJob);
    if (live.length > 0 && due("poll", this.clock.dueAtMs(live.every(isVouchedFor)))) {
      this.#pollSentAtMs = nowMs;
      call({ type: "poll", executor, jobIds: live.flatMap((block) => block.jobIds) });
    }
    return wakeAtMs;
  }

  #enter(block: Block, state: Block["state"]): void {
    update(block, { state });
    this.#listener.changed(block);
  }

  #running(nowMs: number): Block["state"] {
    return { type: "running", connectByMs: nowMs + this.policy.scaling.startupTimeout };
  }

  #submitted(block: Block, submission: Submission, nowMs: number): void {
    if (submission.type === "accepted") {
      // A request that can never start, or dies as it does, should not take a whole interval to show.
      if (!this.breaker.worked) this.clock.hurry(nowMs);
      return this.#accepted(block, [submission.jobId], nowMs);
    }
    const { message } = submission;
    if (submission.type === "rejected" && !this.#worthAskingAgain(submission, nowMs)) {
      if (submission.limit)
        this.halt(new BlockyardError("LIMIT_REACHED", message, { executor: block.executor }), nowMs);
      const { rejections } = this.breaker;
      const times = rejections > 1 ? ` ${rejections} times in a row` : "";
      const request = `The request for a block of executor ${block.executor}`;
      this.#reject(block, `${request} was rejected${times}: ${message}`, nowMs);
      return this.#withoutJob(block, { end: "rejected", reason: message }, nowMs);
    }
    this.#problems.set("submit", message);
    this.#listener.notice(`The scheduler is not taking jobs just now, and will be asked again: ${message}`);
    const ending = knownEnding(block);
    if (submission.type === "busy") this.breaker.busy(nowMs);
    if (submission.type === "unknown") {
      update(block, { state: { type: "unconfirmed", misses: 0, findAtMs: nowMs + this.#retryMs, ending } });
    } else if (ending) this.#withoutJob(block, ending, nowMs);
    else update(block, { state: { type: "unsent", tried: true } });
  }

  /** While the executor has jobs, a rejection may be a site's cap on them, in words that are not known here. */
  #worthAskingAgain({ limit }: { readonly limit?: boolean }, nowMs: number): boolean {
    if (limit || this.halted) return false;
    this.#refused = true;
    if (![...this.blocks.values()].some((block) => hasJob(block) && isLive(block))) return this.breaker.rejected(nowMs);
    // These are not counted, or the first rejection after the last job's end would be the last.
    this.breaker.busy(nowMs);
    return true;
  }

  /** A block at work shows that the request is sound, however others fare. */
  #isHopeless(mishap: boolean): boolean {
    const atWork = (block: Block): boolean => block.proven && hasJob(block) && isLive(block);
    return this.breaker.isTripped(mishap) && ![...this.blocks.values()].some(atWork);
  }

  #accepted(block: Block, jobIds: readonly string[], nowMs: number): void {
    const ending = knownEnding(block);
    const wanted =
      block.connectedAtMs === undefined ? ({ type: "queued" } as const) : this.#running(block.connectedAtMs);
    this.#problems.delete("submit");
    this.#refused = false;
    this.breaker.accepted();
    update(block, { jobIds });
    this.#enter(block, ending ? releasing(ending, nowMs) : wanted);
  }

  /** A search that got no answer adds no miss. */
  #notFound(block: Block, newMisses: 0 | 1, nowMs: number): void {
    const misses = (block.state.type === "unconfirmed" ? block.state.misses : 0) + newMisses;
    const ending = knownEnding(block);
    update(block, { state: { type: "unconfirmed", misses, findAtMs: nowMs + this.#retryMs, ending } });
    const early = block.inherited && !this.policy.layout.onHost && nowMs < block.submittedAtMs + ORPHANED_SUBMIT_MS;
    if (misses < MISSES_TO_CONFIRM || early) return;
    this.breaker.busy(nowMs);
    this.#withoutJob(block, ending ?? { end: "released", reason: "its submission made no job" }, nowMs);
  }

  #cancelled(jobIds: readonly string[], problem: string | undefined, nowMs: number): void {
    if (problem !== undefined) this.#problems.set("cancel", problem);
    const change = problem === undefined ? { cancelled: true } : { cancelAtMs: nowMs + this.#retryMs };
    for (const block of this.blocks.values()) {
      if (block.state.type !== "releasing" || !block.jobIds.some((id) => jobIds.includes(id))) continue;
      update(block, { state: { ...block.state, ...change } });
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
      if (!hasJob(block) || answers.includes(undefined)) continue;
      const status = answers.find((answer) => answer?.type !== "gone") ?? answers[0];
      if (status) this.#seen(block, status, nowMs);
    }
  }

  #seen(block: Block, status: JobStatus, nowMs: number): void {
    if (status.type === "running" || status.type === "queued") this.resume(block, nowMs);
    const { state, startedAtMs = block.queuedAtMs } = block;
    if (status.type === "running" || status.type === "suspended") update(block, { startedAtMs });
    if (status.type === "queued" && !status.never && block.hosts.length === 0) update(block, { queuedAtMs: nowMs });

    if (status.type === "gone") {
      const ending = knownEnding(block);
      // It may have run while nobody could ask. Hours that cannot be ruled out are counted.
      if (!ending || nowMs - block.queuedAtMs > 3 * this.#retryMs) update(block, { startedAtMs });
      update(block, { state: { ...status, ending, endedAtMs: nowMs } });
      this.#judge(block, endingOf(block, nowMs), nowMs);
      this.#listener.gone(block);
    } else if (state.type === "releasing") {
      return;
    } else if (status.type === "queued" && status.never) {
      this.#neverStarts(block, status.reason ?? "it gives no reason", nowMs);
    } else if (status.type === "queued" && block.hosts.length === 0) {
      if (state.type !== "queued" || state.reason !== status.reason)
        this.#enter(block, { type: "queued", reason: status.reason });
    } else if (status.type === "suspended") {
      const forMs = state.type === "suspended" ? nowMs - state.seenAtMs : 0;
      const suspendedMs = (block.suspendedMs ?? 0) + forMs;
      update(block, {
        state: { type: "suspended", sinceMs: state.type === "suspended" ? state.sinceMs : nowMs, seenAtMs: nowMs },
        suspendedMs,
        deadlineMs: block.deadlineMs + forMs,
      });
      if (state.type !== "suspended") this.#listener.changed(block);
      this.#listener.suspended(block, forMs);
    } else if (status.type === "running" && state.type !== "running") {
      this.#enter(block, this.#running(nowMs));
    } else if (
      status.type === "running" &&
      state.type === "running" &&
      block.hosts.length === 0 &&
      nowMs >= state.connectByMs
    ) {
      const reason = `its job ran for ${formatDuration(this.policy.scaling.startupTimeout)} (startup_timeout) and no manager connected`;
      this.release(block, { end: "never-connected", reason }, nowMs);
    }
  }

  /** Once a block has worked, this is one job's mishap, or a passing one of the partition's, until it keeps on. */
  #neverStarts(block: Block, why: string, nowMs: number): void {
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

  #withoutJob(block: Block, ending: Ending, nowMs: number): void {
    update(block, { state: { type: "gone", ending, endedAtMs: nowMs } });
    this.#listener.gone(block);
  }
}

/** Its managers are all connected, which says more of its job than the scheduler could. */
function isVouchedFor({ state, use }: Block): boolean {
  if (state.type !== "running" || use.managers.size === 0) return false;
  for (const manager of use.managers) if (!manager.up) return false;
  return true;
}
