import { shorten } from "@blockyard/core";
import {
  type AttemptRecord,
  type BlockRecord,
  type DecisionRecord,
  History,
  type JournalRecord,
  type LoadRecord,
  scanJournal,
  type TaskRecord,
} from "@blockyard/journal";
import { printable } from "../view/text.js";
import type { TaskLine } from "./common/find-tasks.js";
import { type EndedAttempt, Tallies } from "./timeline.js";

const PARAMETERS_CHARACTERS = 400;
/** An `end` record that comes later than this was written by `cancel`, after a crash. */
const LONGEST_ENDING_MS = 120_000;

interface Stage {
  readonly name: string;
  /** Of its latest attempt that says. A result that is collected after a crash does not. */
  cores: number;
}

export interface BlockUse {
  readonly id: string;
  tasks: number;
  cores: number;
  readonly hosts: Set<string>;
}

export interface NodeUse {
  readonly name: string;
  attempts: number;
  failed: number;
}

export interface PlacedAttempt extends EndedAttempt {
  readonly stage: string;
  readonly block?: string;
}

/** A task's parameters, but for those that its key already shows. */
export function parametersBeyond(key: string, parameters: TaskRecord["parameters"]): string | undefined {
  const pairs: string[] = [];
  for (const name in parameters) {
    const value = parameters[name];
    const pair = `${name}=${typeof value === "string" ? value : JSON.stringify(value)}`;
    const isShown =
      value === key || key.includes(`${pair},`) || key.includes(`${pair}]`) || key.includes(`${name}="${value}"`);
    if (!isShown) pairs.push(shorten(pair, PARAMETERS_CHARACTERS));
  }
  return pairs.length > 0 ? shorten(printable(pairs.join(", ")), 2 * PARAMETERS_CHARACTERS) : undefined;
}

function known(value: number | undefined): number | undefined {
  return Number.isNaN(value) ? undefined : value;
}

/** What a page needs of every record, where a history keeps only the last for each task. It reads each line once. */
export class Ledger {
  readonly history: History;
  /** Of each coordinator. */
  readonly lifetimes: [fromMs: number, toMs: number][] = [];
  readonly decisions: DecisionRecord[] = [];
  readonly loads: LoadRecord[] = [];
  readonly blocks = new Map<string, BlockUse>();
  readonly nodes = new Map<string, NodeUse>();
  readonly succeeded = new Tallies();
  readonly failed = new Tallies();
  /** By key: the last attempt that was tried again. */
  readonly retried = new Map<string, AttemptRecord>();

  readonly #stages = new Map<string, Stage>();
  /** By column, since a million objects would cost three times the memory. `NaN` is what was not measured. */
  readonly #attempts = {
    stage: [] as Stage[],
    block: [] as (BlockUse | undefined)[],
    node: [] as (string | undefined)[],
    number: [] as number[],
    endMs: [] as number[],
    ms: [] as number[],
    cores: [] as number[],
    busyCores: [] as number[],
    peakMemoryMb: [] as number[],
  };
  /** By the history's row. */
  readonly #tasks = { key: [] as string[], parameters: [] as (string | undefined)[], attempt: [] as number[] };
  /** How many attempts the coordinators before the latest recorded. */
  #earlierAttempts = 0;
  /** How many had been recorded by the last reload, which takes back failures and skips as a new start does. */
  #attemptsAtReload = 0;

  constructor(runDir: string) {
    this.history = new History(runDir);
  }

  /** Takes in the lines that begin before `bytes`, so that it says no more than a snapshot of that length does. */
  catchUp(bytes: number): void {
    const { history } = this;
    scanJournal(history.runDir, history.bytes, (record, offset, length) => {
      if (offset >= bytes) return;
      history.apply(record, offset, length);
      history.bytes = offset + length + 1;
      this.#take(record);
    });
  }

  *attempts(): Generator<PlacedAttempt> {
    const { stage, block, endMs, ms, busyCores } = this.#attempts;
    for (let at = 0; at < ms.length; at++) {
      yield {
        stage: (stage[at] as Stage).name,
        block: block[at]?.id,
        endMs: endMs[at] as number,
        ms: ms[at] as number,
        cores: this.#coresOf(at),
        busyCores: known(busyCores[at]),
      };
    }
  }

  /** The latest outcome of each task that is still in the run file. */
  *tasks(): Generator<TaskLine> {
    const { stage, node, number, endMs, ms, busyCores, peakMemoryMb } = this.#attempts;
    const { key, parameters, attempt } = this.#tasks;
    for (const row of this.history.listedRows()) {
      const at = attempt[row] as number;
      const state = this.history.state(row);
      const isTakenBack = at < this.#attemptsAtReload && (state === "failed" || state === "skipped");
      yield {
        id: row,
        key: key[row] as string,
        stage: (stage[at] as Stage).name,
        parameters: parameters[row],
        state,
        earlier: at < this.#earlierAttempts || isTakenBack || undefined,
        node: node[at],
        attempts: number[at] as number,
        atMs: endMs[at] as number,
        ms: node[at] === undefined ? undefined : ms[at],
        cores: this.#coresOf(at) || undefined,
        busyCores: known(busyCores[at]),
        peakMemoryMb: known(peakMemoryMb[at]),
      };
    }
  }

  /** When the task last ended. */
  endOf(key: string): number | undefined {
    const row = this.history.rowOf(key);
    return row === undefined ? undefined : this.#attempts.endMs[this.#tasks.attempt[row] as number];
  }

  #coresOf(at: number): number {
    const { cores, stage, node } = this.#attempts;
    return cores[at] || (node[at] === undefined ? 0 : (stage[at] as Stage).cores);
  }

  #take(record: JournalRecord): void {
    const lifetime = this.lifetimes.at(-1) ?? [0, 0];
    if (record.type === "start") {
      this.lifetimes.push([record.at, record.at]);
      this.#earlierAttempts = this.#attempts.ms.length;
      this.#count(record.at, record.reused ?? 0, 0);
      return;
    }
    if (record.type === "task") this.#takeTask(record);
    else if (record.type === "block") this.#takeBlock(record);
    else if (record.type === "decision") this.decisions.push(record);
    else if (record.type === "listing" && record.names) this.#attemptsAtReload = this.#attempts.ms.length;
    else if (record.type === "attempt") {
      this.retried.set(record.key, record);
      this.#takeAttempt(record, true);
    } else if (record.type === "load") {
      this.loads.push(record);
      this.#count(record.at, record.succeeded, record.failed);
    }
    if (!("at" in record) || (record.type === "end" && record.at - lifetime[1] > LONGEST_ENDING_MS)) return;
    lifetime[1] = Math.max(lifetime[1], record.at);
  }

  #count(atMs: number, succeeded = this.succeeded.latest, failed = this.failed.latest): void {
    this.succeeded.set(atMs, succeeded);
    this.failed.set(atMs, failed);
  }

  #takeTask(record: TaskRecord): void {
    const { key, state, at, block = "" } = record;
    const row = this.history.rowOf(key) as number;
    this.#tasks.key[row] ??= key;
    this.#tasks.parameters[row] = parametersBeyond(key, record.parameters);
    this.#tasks.attempt[row] = this.#attempts.ms.length;
    this.#takeAttempt(record, state === "failed");
    const use = this.blocks.get(block);
    if (use) use.tasks++;
    if (state === "succeeded" || state === "failed") this[state].set(at, this[state].latest + 1);
  }

  #takeAttempt(record: Partial<Omit<TaskRecord, "type">> & Pick<TaskRecord, "at" | "ms">, failed: boolean): void {
    const { name = "(unnamed)", at, ms, cores = 0, block = "", cpu_seconds: cpuSeconds } = record;
    const stage = this.#stages.get(name) ?? { name, cores: 1 };
    this.#stages.set(name, stage);
    stage.cores = cores || stage.cores;
    const node = record.node === undefined ? undefined : this.#nodeUse(record.node);
    if (node) node.attempts++;
    if (node && failed) node.failed++;

    // A collected result is recorded long after its task ended. It had been sent before the last coordinator went.
    const sentByMs = cores === 0 && node ? this.lifetimes.at(-2)?.[1] : undefined;
    const endMs = Math.min(at, this.history.blocks.get(block)?.endedAtMs ?? at, (sentByMs ?? at) + ms);
    const attempts = this.#attempts;
    attempts.stage.push(stage);
    attempts.block.push(this.blocks.get(block));
    attempts.node.push(node?.name);
    attempts.number.push(record.attempts ?? 0);
    attempts.endMs.push(endMs);
    attempts.ms.push(ms);
    attempts.cores.push(cores);
    attempts.busyCores.push(cpuSeconds === undefined || ms === 0 ? Number.NaN : (1000 * cpuSeconds) / ms);
    attempts.peakMemoryMb.push(record.peak_memory_mb ?? Number.NaN);
  }

  #nodeUse(name: string): NodeUse {
    const use = this.nodes.get(name) ?? { name, attempts: 0, failed: 0 };
    this.nodes.set(name, use);
    return use;
  }

  #takeBlock({ id, cores, hosts }: BlockRecord): void {
    const use = this.blocks.get(id) ?? { id, tasks: 0, cores: 0, hosts: new Set<string>() };
    this.blocks.set(id, use);
    // Its managers have left by the time that a block ends, so its size is the most that it ever had.
    use.cores = Math.max(use.cores, cores);
    for (const host of hosts) use.hosts.add(this.#nodeUse(host).name);
  }
}
