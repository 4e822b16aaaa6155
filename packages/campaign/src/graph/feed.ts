import { BlockyardError, type ErrorCode, hasCode, plural } from "@blockyard/core";
import type { Prepared, Settled } from "@blockyard/core/engine";
import type { Work } from "@blockyard/core/protocol";
import type { Journal } from "@blockyard/journal";
import type { Run } from "@blockyard/runtime";
import { Progress } from "./progress.js";
import type { Selection } from "./selection.js";
import type { Campaign, Group, TaskClass } from "./types.js";
import { reportingLosses } from "./upstream.js";
import { workFor } from "./work.js";

export interface FeedOptions {
  readonly campaign: Campaign;
  readonly selection: Selection;
  readonly run: Run;
  /** That of the run. */
  readonly journal: Pick<Journal, "outcome" | "read" | "flush">;
  /** For every class that has a chosen task. */
  readonly prepared: ReadonlyMap<TaskClass, Prepared>;
  /** The function of each `call` group, by name. */
  readonly codes: ReadonlyMap<string, number>;
  readonly maxFailures?: number;
  notify?(message: string): void;
}

/** The ready tasks of one class. */
interface Queue {
  readonly group: Group;
  readonly prepared: Prepared;
  readonly work: (row: number) => Work;
  readonly rows: number[];
  /** The first of `rows` that is not submitted. */
  next: number;
  unsettled: number;
  /** How many more the coordinator has been told to expect. */
  forecast: number;
  /** Its executor takes no more. */
  halted: boolean;
}

/** These say nothing of the task itself, and the rest of its class would meet the same. */
const EXECUTOR_FAULTS: ReadonlySet<ErrorCode | undefined> = new Set<ErrorCode>([
  "LIMIT_REACHED",
  "SUBMIT_REJECTED",
  "BLOCK_FAILED",
  "SCHEDULER_UNAVAILABLE",
  "COMMAND_NOT_FOUND",
  "HOST_UNREACHABLE",
  "HOST_KEY_REFUSED",
  "LOGIN_FAILED",
  "STAGING_FAILED",
  "JOURNAL_FAILED",
  "INTERNAL",
]);
/** LookAhead also grows when nothing settles, as blocks start. */
const REFILL_MS = 200;
/** After this many submissions, heartbeats and results get their turn. */
const MOST_PER_TURN = 5000;

/** Hands a campaign's ready tasks to its run, a window of each class at a time, and forecasts the rest. */
export class Feed {
  readonly #options: FeedOptions;
  readonly #progress: Progress;
  readonly #queues = new Map<Group, (Queue | undefined)[]>();
  /** The queues to look at in the next `#pump`. */
  readonly #stirred = new Set<Queue>();
  #scheduled = false;
  #fault: BlockyardError | undefined;
  #finish: ((reason: unknown) => void) | undefined;

  constructor(options: FeedOptions) {
    const { campaign, selection, journal, codes } = options;
    this.#options = options;
    const read = reportingLosses((of, row) => journal.read(selection.keyOf(of, row)), options.notify);
    for (const group of campaign.groups) {
      const work = workFor(group, codes.get(group.name), read, selection.stamps);
      const queues = group.classes.map((taskClass) => {
        const prepared = options.prepared.get(taskClass);
        return prepared && { group, prepared, work, rows: [], next: 0, unsettled: 0, forecast: 0, halted: false };
      });
      this.#queues.set(group, queues);
    }
    const onReady = (group: Group, row: number): void => {
      const queue = this.#queues.get(group)?.[group.classOf(row)] as Queue;
      queue.rows.push(row);
      this.#stirred.add(queue);
    };
    this.#progress = new Progress(
      campaign,
      { onReady, onSkipped: (...args) => this.#skip(...args) },
      selection.isChosen,
    );
  }

  /** Resolves when no more can be done: with why not, if tasks are left. Those still unsettled are the caller's to cancel. */
  run(): Promise<unknown> {
    const queues = [...this.#queues.values()].flat().filter((queue) => queue !== undefined);
    const timer = setInterval(() => {
      for (const queue of queues) if (queue.forecast > 0) this.#stir(queue);
    }, REFILL_MS);
    return new Promise((resolve) => {
      this.#finish = (reason) => {
        this.#finish = undefined;
        clearInterval(timer);
        resolve(reason);
      };
      this.#progress.start();
      this.#pump();
    });
  }

  /** Submits nothing more. */
  stop(reason: unknown): void {
    this.#finish?.(reason);
  }

  #stir(queue: Queue): void {
    this.#stirred.add(queue);
    if (this.#scheduled) return;
    this.#scheduled = true;
    setImmediate(() => this.#pump());
  }

  #pump(): void {
    const { run, journal } = this.#options;
    const { coordinator } = run;
    this.#scheduled = false;
    if (!this.#finish) return;
    try {
      // A fingerprint names upstream records, so they must outlive this process before it is used.
      journal.flush();
      const queues = [...this.#stirred];
      this.#stirred.clear();
      for (const queue of queues) this.#forecast(queue);
      const lookAhead = Math.max(1, coordinator.lookAhead());
      let room = MOST_PER_TURN;
      for (const queue of queues) room -= this.#fill(queue, lookAhead, room);
      if (!this.#scheduled) coordinator.seal(this.#progress.blocked);
      if (run.unsettled === 0 && !this.#scheduled) this.stop(this.#fault);
    } catch (error) {
      this.stop(error);
    }
  }

  /** Gives how many it submitted. */
  #fill(queue: Queue, lookAhead: number, room: number): number {
    const due = queue.halted ? 0 : Math.min(lookAhead - queue.unsettled, queue.rows.length - queue.next);
    const count = Math.max(0, Math.min(due, room));
    for (let left = count; left > 0 && this.#finish; left--) this.#submit(queue, queue.rows[queue.next++] as number);
    this.#forecast(queue);
    if (due > room) this.#stir(queue);
    return count;
  }

  #forecast(queue: Queue): void {
    const waiting = queue.halted ? 0 : queue.rows.length - queue.next;
    if (waiting !== queue.forecast) this.#options.run.coordinator.forecast(queue.prepared, waiting - queue.forecast);
    queue.forecast = waiting;
  }

  #submit(queue: Queue, row: number): void {
    const { run, selection } = this.#options;
    const { group } = queue;
    const key = selection.keyOf(group, row);
    const fingerprint = selection.fingerprints.of(group, row);
    const parameters = group.rows.parameters(row);
    const settle = (settled: Settled): void => this.#settle(queue, row, key, settled);
    queue.unsettled++;
    try {
      const record = {
        key,
        parameters,
        position: row,
        module: selection.modules?.get(group.name),
        fingerprint: () => fingerprint,
      };
      run.submit(queue.prepared, queue.work(row), { settle }, { record });
    } catch (error) {
      if (!hasCode(error, "PAYLOAD_TOO_LARGE") && !hasCode(error, "PAYLOAD_UNREADABLE")) throw error;
      settle(run.fail({ key, fingerprint }, { name: group.name, parameters, position: row }, error));
    }
  }

  #settle(queue: Queue, row: number, key: string, { state, error }: Settled): void {
    const { run, maxFailures = Number.POSITIVE_INFINITY } = this.#options;
    queue.unsettled--;
    this.#stir(queue);
    // A coordinator that cannot go on cancels its tasks with its own error.
    const runIsEnding = state === "cancelled" && (run.isClosing || error?.code !== "CANCELLED");
    if (runIsEnding || EXECUTOR_FAULTS.has(error?.code)) {
      queue.halted = true;
      // A spent budget gives way to a real fault as the reason for the run's end.
      if (!this.#fault || this.#fault.code === "LIMIT_REACHED") this.#fault = error;
      return;
    }
    this.#stamp(queue.group, row, key);
    this.#progress.settle(queue.group, row, state);
    if (run.failed < maxFailures) return;
    this.stop(new BlockyardError("TASK_FAILED", `Stopped early, after ${plural(run.failed, "failure")}`));
  }

  #skip(group: Group, row: number, cause: { group: Group; row: number }): void {
    const key = this.#options.selection.keyOf(group, row);
    const description = { name: group.name, parameters: group.rows.parameters(row), position: row };
    this.#options.run.skip(key, description, `It needs ${cause.group.keyOf(cause.row)}, which did not succeed`);
    this.#stamp(group, row, key);
  }

  #stamp(group: Group, row: number, key: string): void {
    const { selection, journal } = this.#options;
    if (!selection.fingerprints.isNeeded(group)) return;
    selection.fingerprints.stamp(group, row, journal.outcome(key)?.order ?? -1);
  }
}
