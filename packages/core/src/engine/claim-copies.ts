import type { Slot } from "../resources/types.js";
import { type Claim, changeSpare } from "./model/claims.js";
import type { TaskClass } from "./model/task.js";
import { claimFor, MAX_CLAIMS } from "./room.js";
import type { State } from "./state.js";

/** Copies of the claims that placement would honour, for a query to use up. */
export class ClaimCopies {
  readonly #state: State;
  readonly #claims: { priority: number; claim: Claim }[] = [];

  constructor(state: State) {
    this.#state = state;
    for (const taskClass of state.active) {
      const next = taskClass.queue.peek();
      if (next) this.blocked(taskClass, next.prepared.priority);
    }
  }

  /** Whatever already waits is older than a candidate, so equal priority ranks ahead too. */
  ahead(priority: number): Claim[] {
    return this.#claims.filter((entry) => entry.priority >= priority).map((entry) => entry.claim);
  }

  blocked(taskClass: TaskClass, priority: number): void {
    const claim = this.#claims.length < MAX_CLAIMS ? claimFor(this.#state, taskClass) : undefined;
    if (claim) this.#claims.push({ priority, claim: { ...claim, spare: structuredClone(claim.spare) } });
  }

  took({ claims, slots }: { claims: readonly Claim[]; slots: readonly Slot[] }): void {
    for (const claim of claims) changeSpare(claim, slots, -1);
  }
}
