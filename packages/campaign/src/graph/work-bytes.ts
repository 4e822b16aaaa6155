import { payloadBytes, sharedOf, type Work } from "@blockyard/core/protocol";
import type { SharedValue } from "@blockyard/runtime";

/** Tells how much memory each piece of work adds to that of the others. */
export class WorkBytes {
  readonly #counted = new WeakSet<object>();

  addedBy(work: Work): number {
    let bytes = work.kind === "command" ? 0 : payloadBytes(work.args);
    for (const value of sharedOf(work)) {
      if (!this.#counted.has(value)) bytes += (value as SharedValue).payload.length;
      this.#counted.add(value);
    }
    return bytes;
  }
}
