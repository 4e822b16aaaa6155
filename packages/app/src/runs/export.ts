import { BlockyardError } from "@blockyard/core";
import {
  decodePayload,
  jsonLength,
  jsonLine,
  jsonParts,
  payloadBytes,
  plainTop,
  slicesOf,
} from "@blockyard/core/protocol";
import type { TaskEntry } from "@blockyard/journal";
import { stringify } from "csv-stringify/sync";

/** Values with more fields than this between them stay JSON text in one column. */
const MAX_VALUE_COLUMNS = 200;
const CHUNK_CHARACTERS = 2 ** 16;
/** A value's text is rarely ten times its clone, unless it holds the same objects over and over, or mostly holes. */
const MAX_GROWTH = 32;
const MAX_ADDED_CHARACTERS = 2 ** 26;
const OWN_COLUMNS = ["state", "exit_code", "seconds", "node", "attempts"] as const;
/** Last, since scripts may pick the others by position. */
const USAGE_COLUMNS = ["cpu_seconds", "peak_memory_mb"] as const;
const RESERVED: ReadonlySet<string> = new Set([...OWN_COLUMNS, ...USAGE_COLUMNS, "task", "value", "stdout", "error"]);

/** One line of `results`. */
export interface Result {
  readonly task: string;
  readonly key: string;
  readonly parameters: Readonly<Record<string, unknown>>;
  readonly state: TaskEntry["state"];
  readonly exit_code: number | null;
  readonly seconds: number;
  readonly cpu_seconds?: number;
  readonly peak_memory_mb?: number;
  readonly node: string | null;
  readonly attempts: number;
  readonly ended_at: string;
  /** As the task returned it. */
  readonly value: unknown;
  readonly stdout?: string;
  readonly error?: { readonly code: string; readonly message: string };
}

function readValue({ value: payload }: TaskEntry): unknown {
  const value = decodePayload(payload);
  const most = MAX_ADDED_CHARACTERS + MAX_GROWTH * payloadBytes(payload);
  if (typeof value !== "object" || jsonLength(value, most) <= most) return value;
  const problem = "The value has too many holes, or holds the same objects too many times, to be written as JSON";
  throw new BlockyardError("PAYLOAD_TOO_LARGE", `${problem}. Return plain lists and objects`);
}

/** A value that cannot be given is `null`, and the row's `error` says why. */
export function resultOf(entry: TaskEntry, withStdout: boolean): Result {
  const { name, key, parameters = {}, state, output, node = null, attempts } = entry;
  let { error } = entry;
  let value: unknown = null;
  try {
    value = readValue(entry);
  } catch (problem) {
    if (!(problem instanceof BlockyardError)) throw problem;
    error = problem;
  }
  return {
    task: name,
    key,
    parameters,
    state,
    exit_code: output?.exitCode ?? null,
    seconds: Math.round(entry.ms) / 1000,
    cpu_seconds: entry.cpuSeconds,
    peak_memory_mb: entry.peakMemoryMb,
    node,
    attempts,
    ended_at: new Date(entry.endedAtMs).toISOString(),
    value,
    stdout: withStdout ? (output?.stdout ?? "") : undefined,
    error: error && { code: error.code, message: error.message },
  };
}

export function* jsonLines(results: Iterable<Result>): Generator<string> {
  for (const result of results) yield* jsonLine(result);
}

/** A spreadsheet would run text that begins like a formula. A negative number begins so too, and is left alone. */
function defused(text: string): string {
  const isFormula = /^(\s*[=+\-@＝＋－＠]|[\t\r])/.test(text);
  return isFormula && !/^[+-]?(\d+(\.\d*)?|\.\d+)(e[+-]?\d+)?$/i.test(text) ? `'${text}` : text;
}

/** A cell's text, or where that is long, its parts. */
function csvCell(value: unknown, within?: unknown): string | Iterable<string> {
  const plain = value && value === within ? "[circular]" : plainTop(value);
  if (typeof plain !== "object" || plain === null) {
    const text = defused(String(plain ?? ""));
    return text.length > CHUNK_CHARACTERS ? slicesOf(text) : text;
  }
  let text = "";
  for (const part of jsonParts(value, within)) {
    text += part;
    if (text.length > CHUNK_CHARACTERS) return jsonParts(value, within);
  }
  return text;
}

type Cell = ReturnType<typeof csvCell>;

function* longRow(cells: readonly Cell[]): Generator<string> {
  for (const [index, cell] of cells.entries()) {
    if (index > 0) yield ",";
    if (cell === "") continue;
    yield '"';
    for (const part of typeof cell === "string" ? [cell] : cell) yield part.replaceAll('"', '""');
    yield '"';
  }
  yield "\n";
}

/** Of a value that is written as a JSON object. */
function fieldsOf(value: unknown): Record<string, unknown> | undefined {
  const plain = plainTop(value);
  const isRecord = typeof plain === "object" && plain !== null && !Array.isArray(plain) && !ArrayBuffer.isView(plain);
  return isRecord ? (plain as Record<string, unknown>) : undefined;
}

function own(record: Readonly<Record<string, unknown>> | undefined, key: string): unknown {
  return record && Object.hasOwn(record, key) ? record[key] : undefined;
}

/** Goes through `results` twice, since the heading depends on all of them. */
export function* csvLines(results: () => Iterable<Result>, withStdout: boolean): Generator<string> {
  const parameters = new Set<string>();
  const fields = new Set<string>();
  let hasPlainValue = false;
  for (const result of results()) {
    for (const name of Object.keys(result.parameters)) parameters.add(name);
    const record = fieldsOf(result.value);
    if (!record) hasPlainValue ||= plainTop(result.value) !== null;
    else if (fields.size <= MAX_VALUE_COLUMNS) for (const name of Object.keys(record)) fields.add(name);
  }
  if (fields.size > MAX_VALUE_COLUMNS) fields.clear();

  type Column = [heading: string, read: (result: Result, record: Record<string, unknown> | undefined) => Cell];
  const columns: Column[] = [["task", ({ task }) => csvCell(task)]];
  for (const name of parameters) {
    columns.push([RESERVED.has(name) ? `parameter.${name}` : name, (result) => csvCell(own(result.parameters, name))]);
  }
  for (const name of OWN_COLUMNS) columns.push([name, (result) => csvCell(result[name])]);
  if (fields.size === 0) columns.push(["value", ({ value }) => csvCell(value)]);
  else if (hasPlainValue) columns.push(["value", ({ value }, record) => (record ? "" : csvCell(value))]);
  for (const name of fields) columns.push([`value.${name}`, ({ value }, record) => csvCell(own(record, name), value)]);
  if (withStdout) columns.push(["stdout", ({ stdout }) => csvCell(stdout?.replace(/\r?\n$/, ""))]);
  columns.push(["error", ({ error }) => csvCell(error?.message)]);
  for (const name of USAGE_COLUMNS) columns.push([name, (result) => csvCell(result[name])]);

  // Spreadsheets in many countries split at semicolons, which would start a new cell inside unquoted text.
  const options = { quoted_match: /[;\t\r]/ };
  let chunk: Cell[][] = [columns.map(([heading]) => defused(heading))];
  let characters = 0;
  for (const result of results()) {
    const record = fields.size > 0 ? fieldsOf(result.value) : undefined;
    const cells = columns.map(([, read]) => read(result, record));
    const length = cells.reduce((sum: number, cell) => sum + (typeof cell === "string" ? cell.length : Infinity), 0);
    if (length < Infinity) chunk.push(cells);
    characters += length;
    if (characters < CHUNK_CHARACTERS) continue;
    yield stringify(chunk, options);
    if (length === Infinity) yield* longRow(cells);
    chunk = [];
    characters = 0;
  }
  yield stringify(chunk, options);
}
