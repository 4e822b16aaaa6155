// The run file that a line stands for.
import { fstatSync, realpathSync } from "node:fs";
import { relative } from "node:path";
import { LIMITS, writeDocument } from "@blockyard/campaign";
import { formatMemory, invalidTask } from "@blockyard/core";
import { readExecutors } from "../config/saved-executors.js";
import { entryOf, inheritedFrom, LineTasks } from "./entry.js";
import { executorsOf } from "./executors.js";
import type { Batches } from "./input.js";
import type { Line } from "./line.js";
import { type Command, cellsOf } from "./placeholders.js";

const LIST_FILE = "commands.txt";

interface ValueSource {
  readonly batches: Batches;
  /** Those after `:::`. */
  readonly lists: readonly (readonly string[])[];
  readonly executors?: string;
}

export async function asRunFile(line: Line, source: ValueSource, notify: (message: string) => void): Promise<string> {
  const { executors: name } = source;
  const hasTransfers = line.upload.length + line.download.length > 0;
  const executors = hasTransfers ? executorsOf(line, name) : name;
  for (const notice of new LineTasks(line, inheritedFrom(readExecutors(name ?? "local", ".").parsed), notify).notices) {
    notify(notice);
  }
  const { typed, command } = entryOf(line);
  const rows = command ? await rowsOf(command, source) : { commands: commandsFile(source, notify) };
  const text = writeDocument({
    executors,
    max_failures: line.failFast ? 1 : undefined,
    tasks: { [line.name]: { ...typed, ...rows } },
  });
  if (Buffer.byteLength(text) > LIMITS.runFileBytes) throw tooMany();
  if (line.jobs !== undefined) notify("A run file has no -j. The executors' sizes say how many tasks run at once.");
  return text;
}

async function rowsOf(command: Command, { batches, lists }: ValueSource): Promise<object> {
  const names = command.columns.map(({ name }) => name);
  if (names.length === 0) return {};
  const rows: string[][] = [];
  const isMatrix =
    names.length === lists.length && lists.every((list) => list.length > 0) && command.numeric.size === 0;
  if (isMatrix) return { matrix: Object.fromEntries(names.map((name, at) => [name, lists[at]])) };
  let size = 0;
  for await (const batch of batches) {
    for (const values of batch) {
      rows.push(cellsOf(command, values, rows.length + 1));
      size += values.join().length + 2;
    }
    if (size > LIMITS.runFileBytes) throw tooMany();
  }
  if (rows.length === 0) throw invalidTask("There are no values. Give some after :::, or on stdin");
  if (names.length === 1) return { matrix: { [names[0] as string]: rows.flat() } };
  return { table: rows.map((cells) => Object.fromEntries(names.map((name, at) => [name, cells[at]]))) };
}

function commandsFile({ lists }: ValueSource, notify: (message: string) => void): string {
  const path = lists.length === 0 && fstatSync(0).isFile() ? realpathSync("/dev/stdin") : undefined;
  if (path && !path.startsWith("/dev/")) return relative(".", path);
  notify(`Save the commands as ${LIST_FILE}, beside the run file.`);
  return LIST_FILE;
}

function tooMany(): Error {
  const problem = `The values do not fit in a run file, which may have ${formatMemory(LIMITS.runFileBytes / 2 ** 20)}`;
  return invalidTask(`${problem}. Print it for a few of them, and then give it \`files\` or a \`table\``);
}
