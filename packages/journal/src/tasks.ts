import { formatMemory } from "@blockyard/core";
import type { Settled } from "@blockyard/core/engine";
import type { Identity } from "@blockyard/core/protocol";
import { type FailureGroup, groupFailure } from "./failures.js";
import { basisOf, CUT_CHARACTERS, type Description, STORE_CAP_BYTES, stackOf, taskRecord } from "./task-records.js";
import type { JournalWriter } from "./writer.js";

export interface TaskRecorderOptions {
  readonly storeCapBytes?: number;
  readonly onNotice?: (message: string) => void;
}

/** Gives `undefined` for a task that has left the run file. */
export type Describe = (key: string) => Description | undefined;

/** Decides what goes on record as tasks are submitted and as they end. */
export class TaskRecorder {
  readonly failures: FailureGroup[] = [];
  /** For a result that is collected from an earlier coordinator's job before its task is submitted, if it ever is. */
  describeCollected: Describe = (key) => ({ name: key, parameters: { key } });

  readonly #writer: JournalWriter;
  readonly #options: TaskRecorderOptions;
  readonly #described = new Map<string, Description>();
  /** The successes that this coordinator has marked stale. */
  readonly #redone = new Set<string>();
  readonly #collected = new WeakSet<Settled>();
  #capNoticed = false;

  constructor(writer: JournalWriter, options: TaskRecorderOptions) {
    this.#writer = writer;
    this.#options = options;
  }

  submitted(key: string, description: Description): void {
    this.#described.set(key, description);
    if (this.#writer.history.outcome(key)?.state !== "succeeded") return;
    // The new attempt will write over the old one's files, so a crash must not leave the old success standing.
    this.#redone.add(key);
    this.#writer.append({ type: "redo", key });
    queueMicrotask(() => this.#writer.tryFlush());
  }

  ended(identity: Identity, settled: Settled): void {
    const { key } = identity;
    const { state, error, attempts, node, output } = settled;
    const description = this.#described.get(key);
    const redone = this.#redone.delete(key);
    this.#described.delete(key);
    if (state === "failed" && error?.code !== "LIMIT_REACHED") {
      const thrown = error && { code: error.code, message: error.message, stack: stackOf(error) };
      groupFailure(this.failures, { key, name: key, ...description, node, output, error: thrown });
    }
    if (state === "succeeded" && description) this.#writer.unwrittenSuccesses++;
    if (this.#writer.failure) return;
    // A task that never started leaves its earlier outcome standing, as does one that was handed that very outcome.
    const unstarted = attempts === 0 && state !== "succeeded";
    if (redone && (unstarted || this.#collected.has(settled))) {
      this.#writer.append({ type: "redo", key, undone: true });
    } else if (!description && state === "succeeded") {
      this.#collect(identity, settled);
    } else if (!unstarted || (state !== "cancelled" && error?.code !== "LIMIT_REACHED")) {
      this.#append(identity, description ?? this.describeCollected(key), settled);
    }
  }

  #collect(identity: Identity, settled: Settled): void {
    const { key, fingerprint } = identity;
    const earlier = this.#writer.history.outcome(key);
    // A manager repeats a result whose acknowledgement it missed. A second record would make its dependants stale.
    if (earlier?.state === "succeeded" && earlier.fingerprint === fingerprint) return;
    const description = this.describeCollected(key);
    this.#collected.add(settled);
    this.#append(identity, description, settled);
    if (!description) this.#writer.append({ type: "listing", listed: false, keys: [key] });
  }

  #append(identity: Identity, description: Description | undefined, settled: Settled): void {
    const { storeCapBytes = STORE_CAP_BYTES, onNotice } = this.#options;
    const basis = basisOf(description, settled, () => this.#writer.basis(identity.key)?.basis);
    const record = taskRecord(identity, description, settled, this.#writer.store, storeCapBytes, basis);
    this.#writer.append(record);
    if (!record.cut || this.#capNoticed) return;
    this.#capNoticed = true;
    onNotice?.(
      `Captured output has reached its cap of ${formatMemory(storeCapBytes / 2 ** 20)}. From here only the last ` +
        `${CUT_CHARACTERS} characters of each stream are kept. Give tasks \`stdout\` and \`stderr\` files to keep it all`,
    );
  }
}
