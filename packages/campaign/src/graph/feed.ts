import { randomUUID } from "node:crypto";
import { BlockyardError, hasCode, plural } from "@blockyard/core";
import { holdsEnough, type Prepared, type Settled } from "@blockyard/core/engine";
import type { Asked, Work } from "@blockyard/core/protocol";
import type { Description, Journal } from "@blockyard/journal";
import type { BacklogTask, Run } from "@blockyard/runtime";
import { type Fate, Fates, type SubmittedTask } from "./fates.js";
import { haltsClass } from "./halting.js";
import type { Hold } from "./needs.js";
import { Progress } from "./progress.js";
import { checkpoints, type Selection } from "./selection.js";
import type { Campaign, Group, Search, Task, TaskClass } from "./types.js";
import { type ReadEntry, reportingLosses } from "./upstream.js";
import { type GroupCode, workFor } from "./work.js";
import { WorkBytes } from "./work-bytes.js";

/** What a feed works through. It may be replaced in mid-run. */
export interface FeedPlan {
  readonly campaign: Campaign;
  readonly selection: Selection;
  /** For every class that has a chosen task. */
  readonly prepared: ReadonlyMap<TaskClass, Prepared>;
  /** The function of each `call` group, by name. */
  readonly codes: ReadonlyMap<string, GroupCode>;
  readonly maxFailures?: number;
}

export interface FeedOptions extends FeedPlan {
  readonly run: Run;
  /** That of the run. */
  readonly journal: Pick<Journal, "outcome" | "read" | "flush" | "hide" | "recordStale" | "history">;
  /** Go on when the work is done. */
  readonly keep?: boolean;
  /** The tasks that a search waits for have ended. The feed must be held until it is given the matches. */
  onDue?(group: Group, search: Search): void;
  notify?(message: string): void;
}

/** The ready tasks of one class. */
interface Queue {
  readonly group: Group;
  /** Names the class across plans. */
  readonly id: string;
  readonly prepared: Prepared;
  readonly work: (row: number) => Work;
  readonly rows: number[];
  /** The first of `rows` that has not had its turn. */
  next: number;
  /** How many of the rest are still to be submitted. */
  ready: number;
  unsettled: number;
  /** What the work of those holds. */
  bytes: number;
  /** How many more the coordinator has been told to expect. */
  forecast: number;
}

interface QueuedRow {
  readonly queue: Queue;
  readonly row: number;
}

/** What a chosen row is at. */
const BLOCKED = 0;
const READY = 1;
const TAKEN = 2;

/** `lookAhead` also grows when nothing settles, as blocks start. */
const REFILL_MS = 200;
/** After this many submissions, heartbeats and results get their turn. */
const MOST_PER_TURN = 5000;

/** Hands a campaign's ready tasks to its run, a window of each class at a time, and forecasts the rest. */
export class Feed {
  readonly #options: FeedOptions;
  readonly #fates: Fates<QueuedRow>;
  /** By key, of tasks that checkpoint. It outlasts the plan that it came with, since they may start under a later one. */
  readonly #asked = new Map<string, Asked>();
  /** The classes whose executor takes no more. */
  readonly #halted = new Set<string>();
  /** The queues to look at in the next `#pump`. */
  readonly #dueQueues = new Set<Queue>();
  readonly #read: ReadEntry;
  readonly #bytes = new WorkBytes();
  /** Of the shared values that the present plan keeps on the nodes for tasks yet to come. */
  readonly #releases = new Set<() => void>();
  /** Records that come after this one are the feed's own. */
  readonly #since: number;
  #plan: FeedPlan;
  #progress!: Progress;
  #groups = new Map<Group, { readonly queues: (Queue | undefined)[]; readonly stages: Uint8Array }>();
  /** Rows that have become ready and are yet to be looked at. */
  #arrivals: Task[] = [];
  /** Placeholders that only another entry's search can replace. */
  #parked: Task[] = [];
  #placeholders = 0;
  /** Rows that become ready may have been started under an earlier plan. */
  #isReplaying = false;
  #holds = 0;
  #isPaused = false;
  #isScheduled = false;
  #fault: unknown;
  #finish: ((reason: unknown) => void) | undefined;

  constructor(options: FeedOptions) {
    this.#options = options;
    this.#plan = options;
    this.#fates = new Fates(options.run, options.journal);
    this.#since = options.journal.history.lastOrder;
    const read: ReadEntry = (group, row) => options.journal.read(this.#plan.selection.keyOf(group, row));
    this.#read = reportingLosses(read, options.notify);
  }

  /** How many chosen rows stand for tasks that are still to be found. */
  get placeholders(): number {
    return this.#placeholders;
  }

  /** Resolves when no more can be done: with why not, if tasks are left. Those still unsettled are the caller's to cancel. */
  run(): Promise<unknown> {
    const timer = setInterval(() => {
      for (const queue of this.#queues()) if (queue.forecast > 0) this.#schedule(queue);
    }, REFILL_MS);
    return new Promise((resolve) => {
      this.#finish = (reason) => {
        this.#finish = undefined;
        clearInterval(timer);
        resolve(reason);
      };
      this.#begin(this.#plan);
      this.#pump();
    });
  }

  /** Submits nothing more. */
  stop(reason: unknown): void {
    this.#finish?.(reason);
  }

  get isStopped(): boolean {
    return this.#finish === undefined;
  }

  /** Keeps the feed from ending until the function that it gives is called, with the fault if there was one. */
  hold(): (fault?: unknown) => void {
    this.#holds++;
    return (fault) => {
      this.#holds--;
      this.#fault ??= fault;
      this.#schedule();
    };
  }

  /** Submits nothing until `action` is over. */
  async pausedFor<T>(action: () => Promise<T>): Promise<T> {
    this.#isPaused = true;
    try {
      return await action();
    } finally {
      this.#isPaused = false;
      this.#schedule();
    }
  }

  get plan(): FeedPlan {
    return this.#plan;
  }

  /** No more can be done, and nothing has gone wrong with the run itself. */
  get isIdle(): boolean {
    return !this.#fates.hasUnsettled && this.#fault === undefined && this.backlog().next().done === true;
  }

  /** What has come of a task in this run. */
  fateOf(key: string): Fate | undefined {
    return this.#fates.of(key);
  }

  /** Whether a chosen row is yet to be submitted. */
  isAhead(group: Group, row: number): boolean {
    return this.#stagesOf(group)[row] !== TAKEN;
  }

  /** Has the next plan start a task afresh, whatever has come of it. */
  forget(key: string): void {
    this.#fates.forget(key);
  }

  /** Has the next plan try the executors that had stopped taking tasks. */
  forgetFaults(): void {
    this.#fates.forgetHalted();
    this.#halted.clear();
    this.#fault = undefined;
  }

  /**
   * Goes on with another plan. Its chosen tasks that are under way or have ended, with the same fingerprint, are taken as
   * they are, and any other that is under way is stopped. Gives the keys of those.
   */
  replace(plan: FeedPlan): string[] {
    const { run } = this.#options;
    for (const queue of this.#queues()) run.coordinator.forecast(queue.prepared, -queue.forecast);
    this.#dueQueues.clear();
    this.#fates.replan(plan.selection);
    this.#isReplaying = true;
    this.#begin(plan);
    if (this.#fates.hasCancelled) this.#cancelAgain();
    this.#takeArrivals();
    this.#isReplaying = false;
    const withdrawn = this.#fates.withdrawUnplaced();
    this.#schedule();
    return withdrawn;
  }

  /** The chosen tasks that are not submitted, in the file's order. The plan may change between two of them. */
  *backlog(): Generator<BacklogTask> {
    for (let at = 0; at < this.#plan.campaign.groups.length; at++) {
      for (let row = 0; ; row++) {
        const group = this.#plan.campaign.groups[at];
        if (!group || row >= group.rows.count) break;
        const stage = this.#stagesOf(group)[row];
        if (stage === TAKEN || !this.#plan.selection.isChosen(group, row)) continue;
        const key = this.#plan.selection.keyOf(group, row);
        const description = describe(group, row);
        const cancel = (): void => {
          this.#options.run.cancelUnsubmitted(key, description);
          this.#fates.addSetback(key, { state: "cancelled" });
          this.#drop(group, row);
        };
        yield { key, ...description, reason: this.#reasonFor(group, row, stage), cancel };
      }
    }
  }

  #reasonFor(group: Group, row: number, stage: number | undefined): string | undefined {
    const needed = stage === BLOCKED ? this.#progress.waitsFor(group, row) : [];
    if (needed.length > 0) return `it needs ${needed.join(" and ")}`;
    if (group.rows.isPlaceholder(row)) return "its files are not matched yet";
    return this.#fates.waitsForStops(group, this.#plan.campaign)
      ? "a task that was changed or removed is still stopping"
      : undefined;
  }

  #queues(): Queue[] {
    return [...this.#groups.values()].flatMap(({ queues }) => queues.filter((queue) => queue !== undefined));
  }

  #queueOf(group: Group, row: number): Queue {
    return this.#groups.get(group)?.queues[group.classOf(row)] as Queue;
  }

  #stagesOf(group: Group): Uint8Array {
    return this.#groups.get(group)?.stages as Uint8Array;
  }

  readonly #keepShared: Hold = (value) => {
    const letGo = this.#options.run.coordinator.hold(value);
    const release = (): void => {
      this.#releases.delete(release);
      letGo();
    };
    this.#releases.add(release);
    return release;
  };

  #begin(plan: FeedPlan): void {
    const { campaign, selection, codes } = plan;
    this.#plan = plan;
    this.#groups = new Map();
    this.#arrivals = [];
    this.#parked = [];
    this.#placeholders = 0;
    for (const [group, { reruns, accepted }] of selection.groups) {
      const ask = (row: number, asked: Asked): unknown => this.#asked.set(selection.keyOf(group, row), asked);
      for (const row of checkpoints(group) ? reruns : []) ask(row, { rerun: randomUUID() });
      for (const row of accepted) ask(row, { ...this.#asked.get(selection.keyOf(group, row)), accept: true });
    }
    for (const release of this.#releases) release();
    const sources = { read: this.#read, hold: this.#keepShared, stamps: selection.stamps };
    for (const group of campaign.groups) {
      const work = workFor(group, codes.get(group.name), sources);
      const queues = group.classes.map((taskClass): Queue | undefined => {
        const [prepared, id] = [plan.prepared.get(taskClass), JSON.stringify(taskClass.options)];
        return (
          prepared && { group, id, prepared, work, rows: [], next: 0, ready: 0, unsettled: 0, bytes: 0, forecast: 0 }
        );
      });
      this.#groups.set(group, { queues, stages: new Uint8Array(group.rows.count) });
      for (const row of group.rows.placeholders()) if (selection.isChosen(group, row)) this.#placeholders++;
    }
    const onReady = (group: Group, row: number): void => {
      if (this.#isReplaying || group.rows.isPlaceholder(row)) this.#arrivals.push({ group, row });
      else this.#enqueue(this.#queueOf(group, row), row);
    };
    const onSkipped = (group: Group, row: number, cause: Task): void =>
      this.#skip(group, row, `It needs ${cause.group.keyOf(cause.row)}, which did not succeed`);
    this.#progress = new Progress(campaign, { onReady, onSkipped }, selection.isChosen);
    this.#progress.start();
  }

  /** A task may have been cancelled while it waited for others, so these cannot be left to arrive. */
  #cancelAgain(): void {
    const { campaign, selection } = this.#plan;
    for (const group of campaign.groups.toReversed()) {
      for (let row = 0; row < group.rows.count; row++) {
        if (!selection.isChosen(group, row)) continue;
        if (!this.#fates.isCancelled(selection.keyOf(group, row))) continue;
        this.#options.run.recount(group.name, "cancelled");
        this.#drop(group, row);
      }
    }
  }

  /** Ends a task that is not submitted, as cancelled. */
  #drop(group: Group, row: number): void {
    const queue = this.#queueOf(group, row);
    if (this.#stagesOf(group)[row] === READY && !group.rows.isPlaceholder(row)) queue.ready--;
    this.#take(group, row);
    this.#progress.forget(group, row);
    this.#progress.settle(group, row, "cancelled");
    this.#schedule(queue);
  }

  #take(group: Group, row: number): void {
    this.#stagesOf(group)[row] = TAKEN;
    if (group.rows.isPlaceholder(row)) this.#placeholders--;
  }

  #takeArrivals(): void {
    // Looking at one may add others, which the loop then comes to.
    for (const { group, row } of this.#arrivals) {
      if (this.#stagesOf(group)[row] === TAKEN || (this.#isReplaying && this.#resume(group, row))) continue;
      this.#stagesOf(group)[row] = READY;
      if (group.rows.isPlaceholder(row)) this.#search(group, row);
      else this.#enqueue(this.#queueOf(group, row), row);
    }
    this.#arrivals = [];
  }

  #enqueue(queue: Queue, row: number): void {
    this.#stagesOf(queue.group)[row] = READY;
    queue.rows.push(row);
    queue.ready++;
    this.#dueQueues.add(queue);
  }

  /** Gives false if the task has yet to start. */
  #resume(group: Group, row: number): boolean {
    const { selection } = this.#plan;
    const key = selection.keyOf(group, row);
    const earlier = this.#fates.carriedOver(key, () => selection.fingerprints.of(group, row));
    if (!earlier) return false;
    this.#take(group, row);
    if (typeof earlier === "object") {
      earlier.place = { queue: this.#queueOf(group, row), row };
      earlier.place.queue.unsettled++;
      earlier.place.queue.bytes += earlier.bytes;
    } else if (earlier !== "halted") {
      this.#options.run.recount(group.name, earlier);
      this.#pass(group, row, key, earlier);
    }
    return true;
  }

  #search(group: Group, row: number): void {
    const search = group.searches?.searchAt(row);
    if (!group.searches || !search || search.isBlocked) {
      this.#parked.push({ group, row });
    } else if (this.#plan.campaign.matches.has(search.id)) {
      const { pattern, place = "the working directory" } = group.searches;
      const needed = group.searches.joins.map(({ upstream }) => upstream.name);
      const problem = `No file matches ${pattern.show(search.fixed)} in ${place}, now that ${[...new Set(needed)].join(" and ")} has ended`;
      this.#fail(group, row, new BlockyardError("INVALID_TASK", `${problem}. Check the pattern, and what was written`));
    } else {
      this.#options.onDue?.(group, search);
    }
  }

  #schedule(queue?: Queue): void {
    if (queue) this.#dueQueues.add(queue);
    if (this.#isScheduled) return;
    this.#isScheduled = true;
    setImmediate(() => this.#pump());
  }

  #pump(): void {
    const { run, journal, keep } = this.#options;
    const { coordinator } = run;
    this.#isScheduled = false;
    if (!this.#finish || this.#isPaused) return;
    try {
      this.#takeArrivals();
      // A fingerprint names upstream records, so they must outlive this process before it is used.
      journal.flush();
      const queues = [...this.#dueQueues];
      this.#dueQueues.clear();
      for (const queue of queues) this.#forecast(queue);
      const lookAhead = Math.max(1, coordinator.lookAhead());
      let room = MOST_PER_TURN;
      for (const queue of queues) room -= this.#fill(queue, lookAhead, room);
      if (this.#isScheduled) return;
      // A placeholder may stand for any number of tasks, so idle blocks wait for them.
      coordinator.seal(keep || this.#placeholders > 0 ? Number.POSITIVE_INFINITY : this.#progress.blocked);
      if (run.unsettled > 0 || this.#holds > 0) return;
      if (this.#fault === undefined && this.#parked.length > 0) this.#skipParked();
      else if (this.#fault !== undefined || !keep) this.stop(this.#fault);
    } catch (error) {
      this.stop(error);
    }
  }

  /** Nothing is under way, so the searches that these wait for have come to nothing. */
  #skipParked(): void {
    for (const { group, row } of this.#parked.splice(0)) {
      if (this.#stagesOf(group)[row] === TAKEN) continue;
      this.#skip(group, row, "The files that its rows come from were not matched");
      this.#progress.settle(group, row, "failed");
    }
    this.#schedule();
  }

  /** Gives how many it submitted. */
  #fill(queue: Queue, lookAhead: number, room: number): number {
    const isHeld = this.#halted.has(queue.id) || this.#fates.waitsForStops(queue.group, this.#plan.campaign);
    const due = isHeld ? 0 : Math.min(lookAhead - queue.unsettled, queue.ready);
    const count = Math.max(0, Math.min(due, room));
    const stages = this.#stagesOf(queue.group);
    let left = count;
    while (left > 0 && this.#finish && !holdsEnough(queue.prepared, queue.unsettled, queue.bytes)) {
      const row = queue.rows[queue.next++] as number;
      if (stages[row] !== READY) continue;
      left--;
      queue.ready--;
      this.#submit(queue, row);
    }
    this.#forecast(queue);
    if (due > room && left === 0) this.#schedule(queue);
    return count - left;
  }

  #forecast(queue: Queue): void {
    const waiting = this.#halted.has(queue.id) ? 0 : queue.ready;
    if (waiting !== queue.forecast) this.#options.run.coordinator.forecast(queue.prepared, waiting - queue.forecast);
    queue.forecast = waiting;
  }

  #submit(queue: Queue, row: number): void {
    const { selection } = this.#plan;
    const { group } = queue;
    const key = selection.keyOf(group, row);
    const fingerprint = selection.fingerprints.of(group, row);
    const { parameters, position } = describe(group, row);
    let work: Work;
    try {
      work = queue.work(row);
    } catch (error) {
      if (!hasCode(error, "PAYLOAD_TOO_LARGE") && !hasCode(error, "PAYLOAD_UNREADABLE")) throw error;
      return this.#fail(group, row, error);
    }
    const task: SubmittedTask<QueuedRow> = {
      name: group.name,
      bytes: this.#bytes.addedBy(work),
      fingerprint,
      place: { queue, row },
      settle: (settled) => this.#onSettled(key, task, settled),
    };
    this.#take(group, row);
    this.#fates.addSubmitted(key, task);
    queue.unsettled++;
    queue.bytes += task.bytes;
    const asked = this.#asked.get(key);
    // It accepts the inputs as they were then, and no later edit.
    if (asked?.accept) this.#asked.set(key, { rerun: asked.rerun });
    const record = {
      key,
      parameters,
      position,
      module: selection.modules?.get(group.name),
      fingerprint: () => fingerprint,
      asked,
    };
    this.#options.run.submit(queue.prepared, work, task, { record });
  }

  /** For a task that cannot be submitted. */
  #fail(group: Group, row: number, error: BlockyardError): void {
    const { selection } = this.#plan;
    const [key, fingerprint] = [selection.keyOf(group, row), selection.fingerprints.of(group, row)];
    this.#take(group, row);
    this.#options.run.fail({ key, fingerprint }, describe(group, row), error);
    this.#end(group, row, key, { state: "failed", fingerprint });
    this.#schedule();
  }

  #onSettled(key: string, { name, bytes, fingerprint, place }: SubmittedTask<QueuedRow>, settled: Settled): void {
    const { state, error } = settled;
    this.#fates.removeSubmitted(key);
    this.#schedule(place?.queue);
    if (!place) return this.#onStopped(key, name);
    const { queue, row } = place;
    queue.unsettled--;
    queue.bytes -= bytes;
    if (haltsClass(settled, this.#options.run)) {
      this.#halted.add(queue.id);
      this.#fates.addSetback(key, { state: "halted", fingerprint });
      // A spent budget gives way to a real fault as the reason for the run's end.
      if (this.#fault === undefined || hasCode(this.#fault, "LIMIT_REACHED")) this.#fault = error;
    } else if (state === "succeeded") {
      this.#fates.addSuccess(key);
      this.#pass(queue.group, row, key, state);
    } else {
      this.#end(queue.group, row, key, { state, fingerprint });
    }
  }

  #onStopped(key: string, name: string): void {
    if (this.#fates.addStopped(key, name)) for (const queue of this.#queues()) this.#schedule(queue);
  }

  #end(group: Group, row: number, key: string, ending: { state: "failed" | "cancelled"; fingerprint: string }): void {
    const { run } = this.#options;
    const { maxFailures = Number.POSITIVE_INFINITY } = this.#plan;
    this.#fates.addSetback(key, ending);
    this.#pass(group, row, key, ending.state);
    if (run.failed < maxFailures) return;
    this.stop(new BlockyardError("TASK_FAILED", `Stopped early, after ${plural(run.failed, "failure")}`));
  }

  /** Lets the task's dependants know of its end. */
  #pass(group: Group, row: number, key: string, state: Settled["state"]): void {
    this.#stamp(group, row, key);
    this.#progress.settle(group, row, state);
  }

  #skip(group: Group, row: number, reason: string): void {
    const { run, journal } = this.#options;
    const key = this.#plan.selection.keyOf(group, row);
    const outcome = journal.outcome(key);
    this.#take(group, row);
    // A second record would change the fingerprint of a task that runs in spite of the skip.
    if (outcome?.state === "skipped" && outcome.order > this.#since) run.recount(group.name, "skipped");
    else run.skip(key, describe(group, row), reason);
    this.#stamp(group, row, key);
  }

  #stamp(group: Group, row: number, key: string): void {
    const { fingerprints } = this.#plan.selection;
    if (fingerprints.isNeeded(group)) fingerprints.stamp(group, row, this.#options.journal.outcome(key)?.order ?? -1);
  }
}

function describe({ name, rows }: Group, row: number): Description {
  return { name, parameters: rows.parameters(row), position: rows.positionOf(row) };
}
