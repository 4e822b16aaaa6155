import { posix } from "node:path";
import type { History, TaskEntry } from "@blockyard/journal";
import { isDevice } from "./outputs.js";
import type { Campaign, Group } from "./types.js";

export type Records = Pick<History, "size" | "rowOf" | "entry">;

type Mark = Pick<TaskEntry, "key" | "fingerprint" | "endedAtMs">;

/** What the journal holds of tasks that are no longer in the run file, where it bears on those that are. */
export class Departed {
  readonly #records: Records;
  /** Successes, oldest first, by all that is left of a task's identity without its `sizeNames`. */
  readonly #alike = new Map<string, Mark[]>();
  /** The last departed task to write each output file. */
  readonly #writers = new Map<string, Mark>();
  /** The last parts of those paths, which spare most rows a read of their record. */
  readonly #fileNames = new Set<string>();

  private constructor(records: Records) {
    this.#records = records;
  }

  /** Reads the records that `present` does not mark. Gives nothing if none of them matters. */
  static find({ groups }: Campaign, records: Records, present: Uint8Array): Departed | undefined {
    const sized = new Map(groups.filter(({ sizeNames }) => sizeNames.length > 0).map((group) => [group.name, group]));
    const writesFiles = groups.some((group) => group.rows.count > 0 && streamFilesOf(group, 0).length > 0);
    if (sized.size === 0 && !writesFiles) return undefined;
    const departed = new Departed(records);
    for (let at = 0; at < records.size; at++) {
      if (present[at]) continue;
      const entry = records.entry(at, false);
      departed.#add(entry, sized.get(entry.name));
    }
    for (const alike of departed.#alike.values()) alike.sort((one, other) => one.endedAtMs - other.endedAtMs);
    return departed.#alike.size > 0 || departed.#writers.size > 0 ? departed : undefined;
  }

  /** The key of a success that differs from the row only in memory or walltime cells. Each is given out once. */
  takeResized(group: Group, row: number, fingerprint: string): string | undefined {
    if (group.sizeNames.length === 0) return undefined;
    const alike = this.#alike.get(likenessOf(group, group.rows.parameters(row))) ?? [];
    const at = alike.findLastIndex((mark) => mark.fingerprint === fingerprint && !this.overwrote(group, row, mark.key));
    return at < 0 ? undefined : alike.splice(at, 1)[0]?.key;
  }

  /** Whether the row's files now hold another task's output, as after a cell was edited, run, and changed back. */
  overwrote(group: Group, row: number, key: string): boolean {
    if (!streamFilesOf(group, row).some((file) => this.#fileNames.has(posix.basename(file)))) return false;
    const entry = this.#records.entry(this.#records.rowOf(key) as number, false);
    return filesWrittenBy(entry).some((file) => (this.#writers.get(file)?.endedAtMs ?? 0) > entry.endedAtMs);
  }

  #add(entry: TaskEntry, sizedGroup: Group | undefined): void {
    const mark = { key: entry.key, fingerprint: entry.fingerprint, endedAtMs: entry.endedAtMs };
    for (const file of filesWrittenBy(entry)) {
      if (mark.endedAtMs >= (this.#writers.get(file)?.endedAtMs ?? 0)) this.#writers.set(file, mark);
      this.#fileNames.add(posix.basename(file));
    }
    if (!sizedGroup || entry.state !== "succeeded") return;
    const likeness = likenessOf(sizedGroup, entry.parameters ?? {});
    const alike = this.#alike.get(likeness) ?? [];
    alike.push(mark);
    this.#alike.set(likeness, alike);
  }
}

function likenessOf({ name, sizeNames }: Group, parameters: Readonly<Record<string, unknown>>): string {
  const names = Object.keys(parameters).filter((one) => !sizeNames.includes(one));
  return JSON.stringify([name, ...names.sort().map((one) => [one, String(parameters[one])])]);
}

function streamFilesOf(group: Group, row: number): string[] {
  const { stdout, stderr } = group.define(row);
  return [stdout, stderr].filter((file) => file !== undefined);
}

function filesWrittenBy({ output }: TaskEntry): string[] {
  return [output?.stdoutFile, output?.stderrFile]
    .filter((file) => file !== undefined)
    .filter((file) => !isDevice(file));
}
