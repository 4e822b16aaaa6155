/** An executor that has never worked is probably misconfigured. One that has gets time for the fault to pass. */
const ROUNDS_IF_NEVER_WORKED = 3;
const ROUNDS_IF_ONCE_WORKED = 9;
const MAX_DOUBLINGS = 8;
const MAX_BUSY_DOUBLINGS = 5;

/** Spaces out submissions after trouble, and says when to give up. */
export class Breaker {
  /** Failures in a row. Blocks that were out together fail as one. */
  rounds: number = 0;
  /** Nothing is submitted before this. */
  openAtMs: number = 0;
  /** Some block has connected. */
  worked: boolean = false;
  /** The scheduler has taken this request before. */
  everAccepted: boolean = false;
  /** Rejections since it last did. */
  rejections: number = 0;
  #busy: number = 0;
  #lastFailureMs: number = -Infinity;
  readonly #baseMs: number;

  constructor(baseMs: number) {
    this.#baseMs = baseMs;
  }

  /** `mishap` says that the last failure was the cluster's doing, and so no sign of a bad request. */
  isTripped(mishap: boolean): boolean {
    return this.rounds >= (this.worked || mishap ? ROUNDS_IF_ONCE_WORKED : ROUNDS_IF_NEVER_WORKED);
  }

  /** What becomes of a block that was submitted before the last failure proves nothing. */
  isTrial(submittedAtMs: number): boolean {
    return submittedAtMs >= this.#lastFailureMs;
  }

  /** A block did work. */
  succeeded(submittedAtMs: number): void {
    if (this.isTrial(submittedAtMs)) this.rounds = 0;
  }

  failed(submittedAtMs: number, nowMs: number): void {
    if (!this.isTrial(submittedAtMs)) return;
    this.#lastFailureMs = nowMs;
    this.openAtMs = Math.max(this.openAtMs, nowMs + this.#baseMs * 2 ** Math.min(this.rounds++, MAX_DOUBLINGS));
  }

  /** A busy scheduler is waited for, however long that takes. */
  busy(nowMs: number): void {
    this.openAtMs = Math.max(this.openAtMs, nowMs + this.#baseMs * 2 ** Math.min(this.#busy++, MAX_BUSY_DOUBLINGS));
  }

  /** Gives true if the request is worth making again: what was accepted before has most likely not become wrong. */
  rejected(nowMs: number): boolean {
    this.busy(nowMs);
    return ++this.rejections < ROUNDS_IF_ONCE_WORKED && this.everAccepted;
  }

  accepted(): void {
    this.everAccepted = true;
    this.rejections = 0;
    this.#busy = 0;
  }
}
