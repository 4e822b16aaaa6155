import type { ManagerMessage } from "@blockyard/core/protocol";
import type { AttemptEnd, LiveAttempt } from "../workers/runner.js";
import type { CoordinatorLink } from "./coordinator-link.js";
import { Outbox } from "./outbox.js";

/** While a lane has this many attempts in hand, its results can wait a moment to share a message. */
const WELL_STOCKED = 4;
const GATHER_MS = 50;
const GATHER_RESULTS = 64;
const MOST_NOTICES = 100;

/** Tells the coordinator what has happened, now or when the link is back. */
export class Reporter {
  readonly outbox: Outbox = new Outbox();

  readonly #link: CoordinatorLink;
  readonly #noticed = new Set<string>();
  readonly #notices: ManagerMessage[] = [];
  #gathered = 0;
  #gathering: NodeJS.Timeout | undefined;
  #flushDue = false;

  constructor(link: CoordinatorLink) {
    this.#link = link;
  }

  /** `more` is how many attempts the lane has left, and `lanes` how many lanes the node has, with this one. */
  result({ attempt }: LiveAttempt, outcome: AttemptEnd, more: number, lanes: number): void {
    this.outbox.addResult({ attempt: attempt.id, ...outcome }, attempt.identity);
    // No other result can come to share the message.
    if (more === 0 && lanes === 1) this.flush();
    else if (more < WELL_STOCKED || ++this.#gathered >= Math.min(more, GATHER_RESULTS)) this.#flushSoon();
    else this.#gathering ??= setTimeout(() => this.flush(), GATHER_MS);
  }

  started({ attempt }: LiveAttempt): void {
    this.#notices.push({ type: "started", attempt: attempt.id });
    this.#flushSoon();
  }

  returned({ attempt }: LiveAttempt): void {
    this.outbox.addReturned(attempt.id);
    this.#flushSoon();
  }

  notice(message: string): void {
    if (this.#noticed.has(message) || this.#noticed.size >= MOST_NOTICES) return;
    this.#noticed.add(message);
    this.#notices.push({ type: "notice", message });
    this.#flushSoon();
  }

  flush(): void {
    clearTimeout(this.#gathering);
    this.#gathering = undefined;
    this.#gathered = 0;
    this.#flushDue = false;
    if (!this.#link.isWelcomed) return;
    for (const message of [...this.#notices.splice(0), ...this.outbox.takeMessages()]) this.#link.send(message);
  }

  /** By then the workers have their next batches, and all that finished together is in one message. */
  #flushSoon(): void {
    if (this.#flushDue) return;
    this.#flushDue = true;
    setImmediate(() => this.flush());
  }
}
