import type { Settled } from "@blockyard/core/engine";
import type { Campaign, Group, Join } from "./types.js";

interface ProgressEvents {
  onReady(group: Group, row: number): void;
  /** Comes before whatever follows from the skip. */
  onSkipped?(group: Group, row: number, cause: { readonly group: Group; readonly row: number }): void;
}

/** Where the tasks of `group` wait for one of their `needs`. */
interface Gate {
  readonly group: Group;
  readonly join: Join;
  /** Per bucket, the upstream tasks that have yet to settle. */
  readonly unsettled: Int32Array;
  /** Per row of `group`, the joins that it still waits at. Shared by the group's gates. */
  readonly waits: Int32Array;
}

/** Says which tasks become ready, or are skipped, as others settle. The whole run costs O(1) per task and join. */
export class Progress {
  readonly #campaign: Campaign;
  readonly #events: ProgressEvents;
  readonly #isChosen: (group: Group, row: number) => boolean;
  readonly #gatesAfter = new Map<Group, Gate[]>();
  readonly #gatesOf = new Map<Group, Gate[]>();
  #blocked = 0;

  /** Tasks that are not chosen are neither announced nor waited for. */
  constructor(campaign: Campaign, events: ProgressEvents, isChosen: (group: Group, row: number) => boolean) {
    this.#campaign = campaign;
    this.#events = events;
    this.#isChosen = isChosen;
  }

  /** How many tasks still wait for others. */
  get blocked(): number {
    return this.#blocked;
  }

  start(): void {
    for (const group of this.#campaign.groups) {
      const waits = new Int32Array(group.joins.length > 0 ? group.rows.count : 0);
      const gates = group.joins.map((join) => this.#openGate(group, join, waits));
      this.#gatesOf.set(group, gates);
      for (let row = 0; row < group.rows.count; row++) {
        if (!this.#isChosen(group, row)) continue;
        for (const { join, unsettled } of gates) {
          if (unsettled[join.downstreamRows.bucketOf(row)]) (waits[row] as number)++;
        }
        if (waits[row]) this.#blocked++;
        else this.#events.onReady(group, row);
      }
    }
  }

  /** The names of the tasks that one still waits for. */
  waitsFor(group: Group, row: number): string[] {
    const gates = this.#gatesOf.get(group) ?? [];
    const closed = gates.filter(({ join, unsettled }) => unsettled[join.downstreamRows.bucketOf(row)]);
    return [...new Set(closed.map(({ join }) => join.upstream.name))];
  }

  /** The task will be announced neither as ready nor as skipped. */
  forget(group: Group, row: number): void {
    const waits = this.#gatesOf.get(group)?.[0]?.waits;
    if (!waits?.[row]) return;
    waits[row] = 0;
    this.#blocked--;
  }

  /** A cancelled task may have left no record, so not even `allowFailedNeeds` lets its dependants run. */
  settle(group: Group, row: number, state: Settled["state"]): void {
    for (const { group: dependant, join, unsettled, waits } of this.#gatesAfter.get(group) ?? []) {
      const bucket = join.upstreamRows.bucketOf(row);
      if (unsettled[bucket] === 0) continue;
      // A failure opens its bucket at once, to skip what waits there.
      const doomed = state === "cancelled" || (state === "failed" && !dependant.allowFailedNeeds);
      unsettled[bucket] = doomed ? 0 : (unsettled[bucket] as number) - 1;
      if (unsettled[bucket] !== 0) continue;
      for (const waiting of join.downstreamRows.rowsIn(bucket)) {
        if (waits[waiting] === 0) continue;
        waits[waiting] = doomed ? 0 : (waits[waiting] as number) - 1;
        if (waits[waiting] !== 0) continue;
        this.#blocked--;
        if (doomed) {
          this.#events.onSkipped?.(dependant, waiting, { group, row });
          this.settle(dependant, waiting, state);
        } else {
          this.#events.onReady(dependant, waiting);
        }
      }
    }
  }

  #openGate(group: Group, join: Join, waits: Int32Array): Gate {
    const { upstream } = join;
    const gate = { group, join, waits, unsettled: new Int32Array(join.bucketCount) };
    for (let row = 0; row < upstream.rows.count; row++) {
      if (this.#isChosen(upstream, row)) (gate.unsettled[join.upstreamRows.bucketOf(row)] as number)++;
    }
    this.#gatesAfter.set(upstream, [...(this.#gatesAfter.get(upstream) ?? []), gate]);
    return gate;
  }
}
