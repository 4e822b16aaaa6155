import type { Settled } from "@blockyard/core/engine";
import type { Journal } from "@blockyard/journal";
import type { Run } from "@blockyard/runtime";
import { plannedOf } from "./planned.js";
import type { Selection } from "./selection.js";
import type { Campaign, Group } from "./types.js";

export interface SubmittedTask<Place> {
  readonly name: string;
  readonly bytes: number;
  readonly fingerprint: string;
  /** Its place in the present plan. One that has none is being stopped. */
  place?: Place;
  /** It is not to go on under the next plan, whatever its fingerprint. */
  isForgotten?: boolean;
  isWithdrawn?: boolean;
  settle(settled: Settled): void;
}

/** How a task ended without success. A `halted` one met a fault of its executor, and its dependants wait on. */
interface Setback {
  readonly state: "failed" | "cancelled" | "halted";
  /** Absent where the task was cancelled, which holds whatever it comes to be. */
  readonly fingerprint?: string;
}

export type Fate = "submitted" | "succeeded" | Setback["state"];

type FatesJournal = Pick<Journal, "outcome" | "hide" | "recordStale" | "history">;

/** What has come of each task in this run, by key, and how much of that stands when the plan is replaced. */
export class Fates<Place> {
  readonly #run: Run;
  readonly #journal: FatesJournal;
  readonly #submitted = new Map<string, SubmittedTask<Place>>();
  readonly #setbacks = new Map<string, Setback>();
  /** By row of the journal's history. */
  readonly #succeeded: boolean[] = [];
  /** By name, how many withdrawn tasks have yet to stop. */
  readonly #stopping = new Map<string, number>();

  constructor(run: Run, journal: FatesJournal) {
    this.#run = run;
    this.#journal = journal;
  }

  get hasUnsettled(): boolean {
    return this.#submitted.size > 0;
  }

  get hasCancelled(): boolean {
    return [...this.#setbacks.values()].some(({ state }) => state === "cancelled");
  }

  isCancelled(key: string): boolean {
    return this.#setbacks.get(key)?.state === "cancelled";
  }

  of(key: string): Fate | undefined {
    const task = this.#submitted.get(key);
    if (task) return task.isWithdrawn ? undefined : "submitted";
    const { history } = this.#journal;
    const at = history.rowOf(key);
    const hasSucceeded = at !== undefined && this.#succeeded[at] && history.state(at) === "succeeded";
    return this.#setbacks.get(key)?.state ?? (hasSucceeded ? "succeeded" : undefined);
  }

  addSubmitted(key: string, task: SubmittedTask<Place>): void {
    this.#submitted.set(key, task);
    this.#setbacks.delete(key);
  }

  removeSubmitted(key: string): void {
    this.#submitted.delete(key);
  }

  addSuccess(key: string): void {
    const at = this.#journal.history.rowOf(key);
    if (at !== undefined) this.#succeeded[at] = true;
  }

  addSetback(key: string, setback: Setback): void {
    this.#setbacks.set(key, setback);
  }

  forget(key: string): void {
    const task = this.#submitted.get(key);
    if (task) task.isForgotten = true;
    this.#setbacks.delete(key);
  }

  forgetHalted(): void {
    for (const [key, { state }] of this.#setbacks) if (state === "halted") this.#setbacks.delete(key);
  }

  /** Takes every task out of its place, and has the run count afresh. */
  replan(selection: Selection): void {
    for (const task of this.#submitted.values()) task.place = undefined;
    // A selection takes this run's own successes as done, but they are not to count as reused.
    const ours: string[] = [];
    const isOurs = (group: Group, row: number): boolean => {
      if (this.of(selection.keyOf(group, row)) !== "succeeded") return false;
      ours.push(group.name);
      return true;
    };
    this.#run.replan(plannedOf(selection, isOurs));
    for (const name of ours) this.#run.recount(name, "succeeded");
  }

  /** The task if it is under way, or else how it ended. Nothing if it has to start under the new plan. */
  carriedOver(key: string, fingerprint: () => string): SubmittedTask<Place> | Exclude<Fate, "submitted"> | undefined {
    const [task, setback] = [this.#submitted.get(key), this.#setbacks.get(key)];
    const earlier = task ?? setback ?? (this.of(key) === "succeeded" ? this.#journal.outcome(key) : undefined);
    if (!earlier || task?.isWithdrawn || task?.isForgotten || earlier.fingerprint !== fingerprint()) return undefined;
    return task ?? setback?.state ?? "succeeded";
  }

  /** Stops the tasks that have found no place in the new plan, and gives their keys. */
  withdrawUnplaced(): string[] {
    const unplaced = [...this.#submitted].filter(([, task]) => !task.place && !task.isWithdrawn);
    for (const [key, task] of unplaced) {
      task.isWithdrawn = true;
      this.#stopping.set(task.name, (this.#stopping.get(task.name) ?? 0) + 1);
      this.#run.withdraw(key);
    }
    return unplaced.map(([key]) => key);
  }

  /** A withdrawn task has ended. Gives whether it was the last of its name. */
  addStopped(key: string, name: string): boolean {
    // It may have succeeded just before it was stopped.
    this.#journal.recordStale(key);
    this.#journal.hide(key);
    const left = (this.#stopping.get(name) ?? 0) - 1;
    if (left > 0) this.#stopping.set(name, left);
    else this.#stopping.delete(name);
    return left <= 0;
  }

  /** A task that is being stopped may hold the key, or still write the files, of one that replaces it. */
  waitsForStops({ name }: Group, { groups }: Campaign): boolean {
    const isGone = (other: string): boolean => !groups.some((group) => group.name === other);
    return this.#stopping.has(name) || [...this.#stopping.keys()].some(isGone);
  }
}
