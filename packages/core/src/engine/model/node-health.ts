// Tells a bad node from bad tasks. A run of failures only raises a doubt, since bad rows often come together: the node
// then takes one task at a time, after growing pauses. It is blamed once those keep failing while later tasks succeed
// elsewhere, and any success on it clears it. "Later" goes by when tasks began, since priorities and retries run them
// out of the order of their submission.

/** Failures in a row that raise a doubt about a node on which nothing has succeeded, and about one that has worked. */
const FAILURES_IF_NEW = 8;
const FAILURES_IF_WORKED = 32;
const TRIALS = 3;
const FIRST_PAUSE_MS = 15_000;
const MANAGER_LOSSES = 3;
/** Fewer than an executor that has never worked is allowed, so that its last try is on another node. */
const FAILED_STARTS = 2;
/** When this many nodes have been set aside and nothing has succeeded since, the nodes are not the trouble. */
const MOST_WITHOUT_SUCCESS = 3;
const LONGEST_PAUSE_MS = 30 * 60_000;
/** New jobs avoid a node for longer than it is paused, since a wait in the queue is a dear way to try it. */
const AVOID_MS = 30 * 60_000;

/** `paused` and `set-aside` take no task, and `on-trial` one at a time. */
export type Restriction = "paused" | "on-trial" | "set-aside";

interface Doubt {
  /** Its trial begins then. */
  pausedUntilMs: number;
  failedTrials: number;
  /** When it was last set aside, if it has been. */
  blamedAtMs?: number;
  /** Tasks have failed on it. Otherwise it is in doubt for a fault of its own, which says nothing of the tasks. */
  readonly forTasks: boolean;
}

interface HostRecord {
  worked: boolean;
  /** Task failures in a row: how many, when the first task began, and the longest that one ran. */
  failures: number;
  firstFailureMs: number;
  longestFailureMs: number;
  losses: number;
  /** Jobs that died on it before a manager connected, and when new jobs were last told to avoid it for that. */
  failedStarts: number;
  avoidedAtMs?: number;
  doubt?: Doubt;
}

export interface TaskFailure {
  readonly ms: number;
  /** Tasks of its name have succeeded. */
  readonly proven: boolean;
  /** No other node that is free of doubt is at such work, so only another block can show whether the tasks are sound. */
  readonly alone: boolean;
}

function pauseMs(failedTrials: number): number {
  return Math.min(LONGEST_PAUSE_MS, FIRST_PAUSE_MS * 2 ** failedTrials);
}

export class NodeHealth {
  readonly #hosts: Map<string, HostRecord> = new Map();
  /** Of the tasks that have succeeded, when the last to begin did so. */
  #latestSuccessMs: number = 0;
  #blamedSinceSuccess: number = 0;
  /** Tasks have begun to fail wherever they run. Until one that began after this succeeds, no node is doubted. */
  #badTasksUpToMs: number = -Infinity;

  succeeded(host: string, beganMs: number): void {
    const record = this.#of(host);
    record.worked = true;
    record.failures = 0;
    record.losses = 0;
    record.failedStarts = 0;
    record.avoidedAtMs = undefined;
    record.doubt = undefined;
    this.#latestSuccessMs = Math.max(this.#latestSuccessMs, beganMs);
    if (beganMs > this.#badTasksUpToMs) this.#blamedSinceSuccess = 0;
  }

  /** Gives true if any node's standing has changed. */
  taskFailed(host: string, { ms, proven, alone }: TaskFailure, nowMs: number): boolean {
    const beganMs = nowMs - ms;
    const record = this.#of(host);
    if (this.#badTasksUpToMs >= this.#latestSuccessMs) return false;
    if (record.failures++ === 0) Object.assign(record, { firstFailureMs: beganMs, longestFailureMs: 0 });
    record.longestFailureMs = Math.max(record.longestFailureMs, ms);
    const othersWork = proven && this.#latestSuccessMs > record.firstFailureMs;
    const { doubt } = record;
    if (!doubt) {
      if (record.failures < FAILURES_IF_NEW) return false;
      const suspectTasks = record.worked ? !othersWork : !proven;
      if (suspectTasks && (alone || this.#failsElsewhere(record))) return this.#blameTasks(beganMs);
      if (record.worked && record.failures < FAILURES_IF_WORKED) return false;
      record.doubt = { pausedUntilMs: nowMs + FIRST_PAUSE_MS, failedTrials: 0, forTasks: true };
      return true;
    }
    // One that began before the pause was no trial.
    if (beganMs < doubt.pausedUntilMs) return false;
    doubt.pausedUntilMs = nowMs + pauseMs(++doubt.failedTrials);
    if (!proven && alone) return this.#blameTasks(beganMs);
    if (doubt.failedTrials < TRIALS || !(othersWork || alone)) return true;
    if (!othersWork && this.#blamedSinceSuccess++ >= MOST_WITHOUT_SUCCESS) return this.#blameTasks(beganMs);
    doubt.blamedAtMs = nowMs;
    return true;
  }

  /** A task has been running on it for `ms`. One that far outlasts the failures clears it as a success would. */
  taskRunning(host: string, ms: number): void {
    const record = this.#of(host);
    if (ms < 2 * record.longestFailureMs + FIRST_PAUSE_MS) return;
    record.failures = 0;
    record.doubt = undefined;
  }

  /** Gives true if the host should be set aside. */
  managerLost(host: string): boolean {
    const record = this.#of(host);
    if (++record.losses < MANAGER_LOSSES || this.#blamedSinceSuccess >= MOST_WITHOUT_SUCCESS) return false;
    if (![...this.#hosts.values()].some((other) => other.worked && other !== record)) return false;
    this.#blamedSinceSuccess++;
    record.losses = 0;
    return true;
  }

  /** Gives true if new jobs should now avoid the host. A job that does start on it is used as any other. */
  startFailed(host: string, nowMs: number): boolean {
    const record = this.#of(host);
    if (++record.failedStarts < FAILED_STARTS) return false;
    if (record.avoidedAtMs === undefined && this.#blamedSinceSuccess++ >= MOST_WITHOUT_SUCCESS) return false;
    record.avoidedAtMs = nowMs;
    return true;
  }

  /** For a fault that is plainly the node's own. */
  setAside(host: string, nowMs: number): void {
    const record = this.#of(host);
    const failedTrials = Math.max(TRIALS, (record.doubt?.failedTrials ?? 0) + 1);
    record.doubt = { pausedUntilMs: nowMs + pauseMs(failedTrials), failedTrials, blamedAtMs: nowMs, forTasks: false };
  }

  /** Absent for a node that is free of doubt. */
  restrictionOf(host: string, nowMs: number): Restriction | undefined {
    const doubt = this.#hosts.get(host)?.doubt;
    if (doubt && nowMs < doubt.pausedUntilMs) return doubt.blamedAtMs === undefined ? "paused" : "set-aside";
    return doubt?.forTasks ? "on-trial" : undefined;
  }

  pausedUntilMs(host: string): number {
    return this.#hosts.get(host)?.doubt?.pausedUntilMs ?? 0;
  }

  /** It has been set aside for failing tasks, and none has succeeded on it since. */
  isBlamed(host: string): boolean {
    const doubt = this.#hosts.get(host)?.doubt;
    return doubt?.forTasks === true && doubt.blamedAtMs !== undefined;
  }

  hostsToAvoid(nowMs: number): string[] {
    return [...this.#hosts].flatMap(([host, { doubt, avoidedAtMs = -Infinity }]) =>
      nowMs - Math.max(doubt?.blamedAtMs ?? -Infinity, avoidedAtMs) < AVOID_MS ? host : [],
    );
  }

  #failsElsewhere(here: HostRecord): boolean {
    for (const other of this.#hosts.values()) {
      if (other !== here && other.failures >= FAILURES_IF_NEW && other.firstFailureMs >= this.#latestSuccessMs)
        return true;
    }
    return false;
  }

  /** The tasks fail everywhere, so the nodes that were doubted for nothing more than that come back. */
  #blameTasks(beganMs: number): true {
    this.#badTasksUpToMs = beganMs;
    for (const record of this.#hosts.values()) {
      if (record.doubt && (!record.doubt.forTasks || this.#latestSuccessMs > record.firstFailureMs)) continue;
      record.failures = 0;
      record.doubt = undefined;
    }
    return true;
  }

  #of(host: string): HostRecord {
    let record = this.#hosts.get(host);
    if (!record) {
      record = { worked: false, failures: 0, firstFailureMs: 0, longestFailureMs: 0, losses: 0, failedStarts: 0 };
      this.#hosts.set(host, record);
    }
    return record;
  }
}
