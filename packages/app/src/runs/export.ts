import type { TaskEntry } from "@blockyard/core/journal/entries";
import { decodePayload } from "@blockyard/core/protocol/payload";
import { stringify } from "csv-stringify/sync";
import { plainValue } from "./plain-value.js";

/** Values with more fields than this between them stay JSON text in one column. */
const MAX_VALUE_COLUMNS = 200;
const ROWS_PER_CHUNK = 500;
const OWN_COLUMNS = ["state", "exit_code", "seconds", "node", "attempts"] as const;
const RESERVED: ReadonlySet<string> = new Set([...OWN_COLUMNS, "task", "value", "stdout", "error"]);

/** One line of `results`. */
export interface Result {
  readonly task: string;
  readonly key: string;
  readonly parameters: Readonly<Record<string, unknown>>;
  readonly state: TaskEntry["state"];
  readonly exit_code: number | null;
  readonly seconds: number;
  readonly node: string | null;
  readonly attempts: number;
  readonly ended_at: string;
  readonly value: unknown;
  readonly stdout?: string;
  readonly error?: { readonly code: string; readonly message: string };
}

export function resultOf(entry: TaskEntry, withStdout: boolean): Result {
  const { name, key, parameters = {}, state, output, node = null, attempts, error } = entry;
  return {
    task: name,
    key,
    parameters,
    state,
    exit_code: output?.exitCode ?? null,
    seconds: Math.round(entry.ms) / 1000,
    node,
    attempts,
    ended_at: new Date(entry.endedAtMs).toISOString(),
    value: plainValue(decodePayload(entry.value)),
    stdout: withStdout ? (output?.stdout ?? "") : undefined,
    error: error && { code: error.code, message: error.message },
  };
}

export function* jsonLines(results: Iterable<Result>): Generator<string> {
  for (const result of results) yield `${JSON.stringify(result)}\n`;
}

/** A spreadsheet would run text that begins like a formula. A negative number begins so too, and is left alone. */
function csvCell(value: unknown): string {
  if (value === undefined || value === null) return "";
  const text = typeof value === "object" ? JSON.stringify(value) : String(value);
  const isNumber = /^[+-]?(\d+(\.\d*)?|\.\d+)(e[+-]?\d+)?$/i.test(text);
  return !isNumber && /^(\s*[=+\-@＝＋－＠]|[\t\r])/.test(text) ? `'${text}` : text;
}

function isRecord(value: unknown): value is Record<string, unknown> {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

function own(record: unknown, key: string): unknown {
  return isRecord(record) && Object.hasOwn(record, key) ? record[key] : undefined;
}

/** Goes through `results` twice, since the heading depends on all of them. */
export function* csvLines(results: () => Iterable<Result>, withStdout: boolean): Generator<string> {
  const parameters = new Set<string>();
  const fields = new Set<string>();
  let hasPlainValue = false;
  for (const result of results()) {
    for (const name of Object.keys(result.parameters)) parameters.add(name);
    if (!isRecord(result.value)) hasPlainValue ||= result.value !== null;
    else if (fields.size <= MAX_VALUE_COLUMNS) for (const name of Object.keys(result.value)) fields.add(name);
  }
  if (fields.size > MAX_VALUE_COLUMNS) fields.clear();

  const columns: [string, (result: Result) => unknown][] = [["task", ({ task }) => task]];
  for (const name of parameters) {
    columns.push([RESERVED.has(name) ? `parameter.${name}` : name, (result) => own(result.parameters, name)]);
  }
  for (const name of OWN_COLUMNS) columns.push([name, (result) => result[name]]);
  if (fields.size === 0) columns.push(["value", ({ value }) => value]);
  else if (hasPlainValue) columns.push(["value", ({ value }) => (isRecord(value) ? undefined : value)]);
  for (const name of fields) columns.push([`value.${name}`, ({ value }) => own(value, name)]);
  if (withStdout) columns.push(["stdout", ({ stdout }) => stdout?.replace(/\r?\n$/, "")]);
  columns.push(["error", ({ error }) => error?.message]);

  // Spreadsheets in many countries split at semicolons, which would start a new cell inside unquoted text.
  const options = { quoted_match: /[;\t\r]/ };
  let chunk = [columns.map(([heading]) => csvCell(heading))];
  for (const result of results()) {
    if (chunk.push(columns.map(([, read]) => csvCell(read(result)))) < ROWS_PER_CHUNK) continue;
    yield stringify(chunk, options);
    chunk = [];
  }
  yield stringify(chunk, options);
}
