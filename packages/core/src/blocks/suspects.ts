const TASK_FAILURES = 8;
const MANAGER_LOSSES = 3;
/** When this many nodes have been set aside and nothing has succeeded since, the nodes are not the trouble. */
const MOST_WITHOUT_SUCCESS = 3;
const SET_ASIDE_MS = 30 * 60_000;

interface HostRecord {
  successes: number;
  /** Task failures in a row, and the executor's successes when the first of them came. */
  failures: number;
  successesAtFirstFailure: number;
  losses: number;
  asideUntilMs: number;
}

/** Tells a bad node from bad tasks: a node is at fault only if work succeeds elsewhere. */
export class Suspects {
  readonly #hosts: Map<string, HostRecord> = new Map();
  readonly #asideSinceSuccess: Set<HostRecord> = new Set();
  #successes: number = 0;

  succeeded(host: string): void {
    const record = this.#of(host);
    record.successes++;
    record.failures = 0;
    record.losses = 0;
    this.#successes++;
    if (this.#asideSinceSuccess.size > 0) this.#asideSinceSuccess.clear();
  }

  /** Gives true if the host is now set aside. `provenTask` says that tasks of this name have succeeded. */
  taskFailed(host: string, provenTask: boolean, nowMs: number): boolean {
    const record = this.#of(host);
    if (!provenTask) return false;
    if (record.failures++ === 0) record.successesAtFirstFailure = this.#successes;
    // Bad rows often come together, so a node that has worked is doubted only when others carry on meanwhile.
    const othersWork = record.successes === 0 || this.#successes - record.successesAtFirstFailure >= TASK_FAILURES * 4;
    const limit = TASK_FAILURES * (record.successes === 0 ? 1 : 4);
    return record.failures >= limit && othersWork && this.#setAside(record, nowMs);
  }

  managerLost(host: string, nowMs: number): boolean {
    const record = this.#of(host);
    return ++record.losses >= MANAGER_LOSSES && this.#successes > record.successes && this.#setAside(record, nowMs);
  }

  hostsSetAside(nowMs: number): string[] {
    return [...this.#hosts].filter(([, record]) => record.asideUntilMs > nowMs).map(([host]) => host);
  }

  isSetAside(host: string, nowMs: number): boolean {
    return (this.#hosts.get(host)?.asideUntilMs ?? 0) > nowMs;
  }

  #setAside(record: HostRecord, nowMs: number): boolean {
    if (this.#asideSinceSuccess.size >= MOST_WITHOUT_SUCCESS) return false;
    this.#asideSinceSuccess.add(record);
    Object.assign(record, { failures: 0, losses: 0, asideUntilMs: nowMs + SET_ASIDE_MS });
    return true;
  }

  #of(host: string): HostRecord {
    let record = this.#hosts.get(host);
    if (!record) {
      record = { successes: 0, failures: 0, successesAtFirstFailure: 0, losses: 0, asideUntilMs: 0 };
      this.#hosts.set(host, record);
    }
    return record;
  }
}
