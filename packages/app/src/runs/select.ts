import type { Choice } from "@blockyard/campaign";
import { invalidConfig } from "@blockyard/core";
import { likelyName } from "@blockyard/core/config";
import { type History, readHistory, type TaskRecord } from "@blockyard/journal";
import { matcherOf } from "@blockyard/runtime";

const NOT_CHOSEN = -1;

export interface TaskFilter extends Pick<Choice, "where"> {
  /** A name, or one task's key. */
  readonly task?: string;
  readonly failed?: boolean;
}

function refuseUnknown(what: string, typed: string, known: Iterable<string>): never {
  const names = [...known];
  const likely = likelyName(typed, names);
  const listed = names.length > 0 ? ` There are: ${names.slice(0, 20).join(", ")}` : "";
  throw invalidConfig(`${what} ${typed}.${likely ? ` Did you mean ${likely}?` : listed}`);
}

/** The rows of the chosen tasks that have ended, in the run file's order. `live` has the others, if the run is live. */
export function selectTasks(
  runDir: string,
  { task, where, failed }: TaskFilter,
  live?: ReadonlyMap<string, unknown>,
): { history: History; rows: number[] } {
  const wanted = [...(where ?? [])];
  const isChosen = matcherOf({ task, where });
  const matches = (record: TaskRecord): boolean => (!failed || record.state === "failed") && isChosen(record);

  const nameIds = new Map<string, number>();
  const columns = new Set<string>();
  const history = readHistory(runDir);
  /** By row: the id of its name, or `NOT_CHOSEN`. */
  const chosen = new Int32Array(history.size);
  const positions = new Float64Array(history.size);
  /** By the id of a name. */
  const firstRows: number[] = [];
  history.visitLatest((record, row) => {
    const { name = "", position = 0, parameters } = record;
    const id = nameIds.get(name) ?? nameIds.size;
    nameIds.set(name, id);
    firstRows[id] = Math.min(row, firstRows[id] ?? row);
    if (wanted.length > 0) for (const column in parameters) columns.add(column);
    chosen[row] = matches(record) ? id : NOT_CHOSEN;
    positions[row] = position;
  });

  const fileOrder = history.starts.at(-1)?.names ?? [];
  const isKnown = (typed: string): boolean =>
    nameIds.has(typed) || fileOrder.includes(typed) || history.rowOf(typed) !== undefined;
  if (task !== undefined && !live?.size && !isKnown(task)) {
    refuseUnknown(
      `No task ${live ? "" : "that has ended "}has the name or key`,
      task,
      new Set([...fileOrder, ...nameIds.keys()]),
    );
  }
  // Tasks that have yet to end may have other parameters.
  for (const [column] of live ? [] : wanted) {
    if (history.size > 0 && !columns.has(column)) refuseUnknown("No task has the parameter", column, columns);
  }
  const ranks = [...nameIds].map(([name, id]) =>
    fileOrder.includes(name) ? fileOrder.indexOf(name) : fileOrder.length + (firstRows[id] as number),
  );
  const rank = (row: number): number => ranks[chosen[row] as number] as number;
  const rows = history.listedRows().filter((row) => chosen[row] !== NOT_CHOSEN);
  rows.sort((a, b) => rank(a) - rank(b) || (positions[a] as number) - (positions[b] as number));
  return { history, rows };
}
