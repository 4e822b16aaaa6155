import { posix } from "node:path";
import type { TaskEntry } from "@blockyard/core/journal/entries";
import type { History } from "@blockyard/core/journal/history";
import type { Campaign, Group } from "./types.js";

export type Records = Pick<History, "size" | "rowOf" | "entry">;

type Mark = Pick<TaskEntry, "key" | "fingerprint" | "endedAtMs">;

/** What the journal holds of tasks that are no longer in the run file, where it bears on those that are. */
export class Departed {
  readonly #records: Records;
  /** Successes, by all that is left of a task's identity without its `sizeNames`. */
  readonly #twins = new Map<string, Mark[]>();
  /** The last of them to write each output file. */
  readonly #writers = new Map<string, Mark>();
  readonly #fileNames = new Set<string>();

  /** `present` marks the records of the tasks that the run file has. */
  constructor({ groups }: Campaign, records: Records, present: Uint8Array) {
    this.#records = records;
    const sized = new Map(groups.filter(({ sizeNames }) => sizeNames.length > 0).map((group) => [group.name, group]));
    if (sized.size === 0 && groups.every((group) => group.rows.count === 0 || filesOf(group, 0).length === 0)) return;
    for (let at = 0; at < records.size; at++) {
      if (present[at]) continue;
      const entry = records.entry(at, false);
      const mark = { key: entry.key, fingerprint: entry.fingerprint, endedAtMs: entry.endedAtMs };
      for (const file of filesWrittenBy(entry)) {
        if (mark.endedAtMs >= (this.#writers.get(file)?.endedAtMs ?? 0)) this.#writers.set(file, mark);
        this.#fileNames.add(posix.basename(file));
      }
      const group = sized.get(entry.name);
      if (!group || entry.state !== "succeeded") continue;
      const likeness = likenessOf(group, entry.parameters ?? {});
      if (!this.#twins.get(likeness)?.push(mark)) this.#twins.set(likeness, [mark]);
    }
    for (const twins of this.#twins.values()) twins.sort((one, other) => one.endedAtMs - other.endedAtMs);
  }

  get matters(): boolean {
    return this.#twins.size > 0 || this.#writers.size > 0;
  }

  /** The key of a success that differs from the row only in memory or walltime cells. Each is given out once. */
  takeTwin(group: Group, row: number, fingerprint: string): string | undefined {
    if (group.sizeNames.length === 0) return undefined;
    const twins = this.#twins.get(likenessOf(group, group.rows.parameters(row))) ?? [];
    const at = twins.findLastIndex((twin) => twin.fingerprint === fingerprint && !this.overwrote(group, row, twin.key));
    return at < 0 ? undefined : twins.splice(at, 1)[0]?.key;
  }

  /** Whether the row's files now hold another task's output, as after a cell was edited, run, and changed back. */
  overwrote(group: Group, row: number, key: string): boolean {
    if (!filesOf(group, row).some((file) => this.#fileNames.has(posix.basename(file)))) return false;
    const entry = this.#records.entry(this.#records.rowOf(key) as number, false);
    return filesWrittenBy(entry).some((file) => (this.#writers.get(file)?.endedAtMs ?? 0) > entry.endedAtMs);
  }
}

function likenessOf({ name, sizeNames }: Group, parameters: Readonly<Record<string, unknown>>): string {
  const names = Object.keys(parameters).filter((one) => !sizeNames.includes(one));
  return JSON.stringify([name, ...names.sort().map((one) => [one, String(parameters[one])])]);
}

function filesOf(group: Group, row: number): string[] {
  const { stdout, stderr } = group.define(row);
  return [stdout, stderr].filter((file) => file !== undefined);
}

function filesWrittenBy({ output }: TaskEntry): string[] {
  return [output?.stdoutFile, output?.stderrFile]
    .filter((file) => file !== undefined)
    .filter((file) => !/^\/dev\/(null|stdout|stderr)$/.test(file));
}
