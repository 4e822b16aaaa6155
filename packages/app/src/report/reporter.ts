import { statSync } from "node:fs";
import { messageOf } from "@blockyard/core";
import { nowMs } from "@blockyard/hosts/system";
import { journalFiles } from "@blockyard/journal";
import { type ControlClient, connectToRun, LIST_NODES, liveTasks } from "@blockyard/runtime";
import { inspectRun } from "../runs/inspect.js";
import { existingRunDir, runDirOf, type Target } from "../runs/target.js";
import { type FoundTasks, findTasks, Leaders, type TaskLine, type TaskQuery } from "./common/find-tasks.js";
import { explained, type Moment, type Overview, overviewOf, type Some, taskLines } from "./gather.js";
import { Ledger } from "./ledger.js";

/** An overview serves for this many times as long as it took to make, so that a search of a large run stays quick. */
const REUSED_FOR = 3;
const LONGEST_REUSE_MS = 10_000;
/** What a saved page holds of a large run. */
const SAVED = { failed: 50_000, others: 20_000, extremes: 2000, outputCharacters: 4_000_000 };

export interface Report extends Overview {
  readonly found: FoundTasks;
}

export interface SavedTasks extends Some<TaskLine> {
  readonly failed: number;
  readonly failedKept: number;
  readonly outputsKept: number;
}

interface Study {
  readonly ledger: Ledger;
  readonly moment: Moment;
  readonly overview: Overview;
  /** Of the journal's file. Another one is another run, or a copy that may differ in its last lines. */
  readonly identity: string;
  readonly staleAtMs: number;
}

/** Reports on a run as often as it is asked, one call at a time. */
export interface Reporter {
  report(query: TaskQuery): Promise<Report>;
  close(): void | Promise<void>;
}

/** Reads a run directory on this machine, through any number of coordinators. */
export class RunReporter implements Reporter {
  readonly #target: Target;
  readonly #runDir: string;
  #client: ControlClient | undefined;
  #study: Study | undefined;

  constructor(target: Target) {
    this.#target = target;
    this.#runDir = runDirOf(target);
  }

  async report(query: TaskQuery): Promise<Report> {
    const { ledger, moment, overview } = await this.#read();
    try {
      const found = findTasks(taskLines(ledger, moment), query);
      return { ...overview, found: { ...found, rows: found.rows.map((task) => explained(ledger, task)) } };
    } finally {
      ledger.history.close();
    }
  }

  /** Of the last report: every task, or else the failed, the slowest, the largest, and the latest of the rest. */
  savedTasks(): SavedTasks {
    const { ledger, moment } = this.#study as Study;
    const failures = new Leaders(SAVED.failed, "state");
    const others = [
      new Leaders(SAVED.others, "state"),
      new Leaders(SAVED.extremes, "time"),
      new Leaders(SAVED.extremes, "memory"),
    ];
    const counts = { total: 0, failed: 0 };
    for (const task of taskLines(ledger, moment)) {
      counts.total++;
      if (task.state === "failed") counts.failed++;
      for (const leaders of task.state === "failed" ? [failures] : others) leaders.offer(task);
    }
    let [room, outputsKept] = [SAVED.outputCharacters, 0];
    const rows = [...new Set([failures, ...others].flatMap((leaders) => leaders.list()))].map((task) => {
      const row = explained(ledger, task, room > 0);
      if (row.why?.message !== undefined) outputsKept++;
      room -= (row.why?.message?.length ?? 0) + (row.why?.output?.length ?? 0);
      return row;
    });
    ledger.history.close();
    return { rows, ...counts, failedKept: failures.list().length, outputsKept };
  }

  close(): void {
    this.#client?.close();
  }

  async #read(): Promise<Study> {
    const startedAtMs = nowMs();
    const last = this.#study;
    const { ino, birthtimeMs, size } = statSync(journalFiles.journal(existingRunDir(this.#target)));
    const identity = `${ino} ${birthtimeMs}`;
    const goesOn = last?.identity === identity && size >= last.ledger.history.bytes;
    if (goesOn && startedAtMs < last.staleAtMs) return last;
    this.#study = undefined;
    const ledger = goesOn ? last.ledger : new Ledger(this.#runDir);
    // The first reading of a long journal takes seconds, by which time a look at the run would be old.
    if (!goesOn) ledger.catchUp(size);

    const lookedAtMs = nowMs();
    const moment = await this.#look(ledger);
    const overview = overviewOf(ledger, moment);
    const staleAtMs = nowMs() + Math.min(LONGEST_REUSE_MS, REUSED_FOR * (nowMs() - lookedAtMs));
    this.#study = { ledger, moment, overview, identity, staleAtMs };
    return this.#study;
  }

  async #look(ledger: Ledger): Promise<Moment> {
    const asked = inspectRun(this.#runDir).state === "running" ? await this.#ask() : undefined;
    const inspection = inspectRun(this.#runDir);
    ledger.catchUp(inspection.snapshot?.journalBytes ?? 0);
    if (!asked || inspection.state !== "running") return { ...inspection, running: [], nodes: [] };
    // One may have ended since the run was asked.
    const running = asked.running.filter(({ key }) => (ledger.endOf(key) ?? 0) < asked.atMs);
    return { ...inspection, running, nodes: asked.nodes, unreachable: asked.unreachable };
  }

  async #ask(): Promise<(Omit<Moment, "state"> & { atMs: number }) | undefined> {
    try {
      if (!this.#client || this.#client.isClosed) this.#client = await connectToRun(this.#runDir);
      const client = this.#client;
      if (!client) return undefined;
      const { atMs, nodes } = await client.ask(LIST_NODES, undefined);
      const tasks = await liveTasks(client, { state: "running" });
      return { atMs, nodes, running: [...tasks.values()] };
    } catch (error) {
      return { atMs: 0, running: [], nodes: [], unreachable: messageOf(error) };
    }
  }
}
