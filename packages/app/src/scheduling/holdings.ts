import { BlockyardError } from "@blockyard/core";
import type { Reservation } from "@blockyard/core/engine";

/** The reservations that a yard holds. One that is forgotten would keep `close` waiting for the tasks behind it. */
export class Holdings {
  readonly #releases = new Map<Reservation, () => void>();
  #closing = false;

  /** Throws `CLOSED`, having released it, if it was granted too late. */
  add(reservation: Reservation, release: () => void): void {
    this.#releases.set(reservation, release);
    if (!this.#closing) return;
    release();
    throw new BlockyardError("CLOSED", "The yard was closed before the slots were held");
  }

  delete(reservation: Reservation): void {
    this.#releases.delete(reservation);
  }

  /** Releases all but those that tasks are yet to be submitted to. */
  close(needed: ReadonlySet<Reservation | undefined> = new Set()): void {
    this.#closing = true;
    for (const [reservation, release] of this.#releases) if (!needed.has(reservation)) release();
  }
}
