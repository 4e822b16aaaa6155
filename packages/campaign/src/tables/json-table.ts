// Tables in JSON, or in JSON Lines: a list of objects, whose keys are the headings.
import { messageOf, plural, shorten } from "@blockyard/core";
import { isMapping } from "@blockyard/core/config";
import { replaceJsonNumbers } from "@blockyard/core/protocol";
import { listSource } from "../graph/inline.js";
import type { Source } from "../graph/rows.js";
import { type TableFile, tableWith } from "../graph/table-file.js";
import type { RefuseValue } from "../graph/types.js";
import { lineAt } from "../run-file/text.js";
import { linesOf, tooManyLines } from "./lines.js";

const JSON_LINES = /\.(?:jsonl|ndjson)$/i;
/** A number is parsed as a string after this mark, so that `3.10` and a 20-digit id stay as typed. No value may hold it. */
const MARK = "\\u0000";
const MARKED = /"\\u0000([^"]*)"/g;

export function isJsonTable(file: string): boolean {
  return JSON_LINES.test(file) || /\.json$/i.test(file);
}

export function jsonTableSource(whole: string, table: TableFile, refuse: RefuseValue): Source {
  const { file } = table;
  // The fence around text that was copied out of Markdown.
  const text = whole.replace(/^```\w*$/gm, "");
  if (table.delimiter || table.headerLine) refuse(`${file} is JSON, which has no delimiter or header_line. Remove it`);
  const isLines = JSON_LINES.test(file);
  const lines: number[] = [];
  const origin = (index: number): string => (isLines ? `${file}:${lines[index]}` : `${file}, entry ${index + 1}`);
  const refuseRow = (index: number, message: string): never => refuse(`${origin(index)}: ${message}`);
  function* rows(): Generator<Record<string, string>> {
    let index = 0;
    for (const entry of isLines ? lineEntries(text, file, lines, refuse) : listEntries(text, file, refuse)) {
      yield cellsOf(entry, table, (message) => refuseRow(index, message));
      index++;
    }
  }
  const source = listSource(rows(), origin, refuseRow);
  return source.count > 0 ? { ...source, label: file } : refuse(`${file} has no rows. Add some`);
}

function* lineEntries(text: string, file: string, numbers: number[], refuse: RefuseValue): Generator<unknown> {
  const problem = tooManyLines(text, /^[ \t]*\S/gm);
  if (problem) refuse(`${file} ${problem}`);
  for (const [line, number] of linesOf(text)) {
    if (line.trim() === "") continue;
    numbers.push(number);
    yield parse(line, (why) =>
      refuse(`${file}:${number}: ${why}. Write one object on each line, or name the file .json if it is one list`),
    );
  }
}

function listEntries(text: string, file: string, refuse: RefuseValue): unknown[] {
  if (text.trim() === "") return [];
  const value = parse(text, (why, line) => {
    const remedy = /^\s*\{.*\}[ \t]*\n\s*\{/.test(text) ? ". If it has one object on each line, name it .jsonl" : "";
    return refuse(`${file}${line ? `:${line}` : ""}: ${why}${remedy}`);
  });
  if (Array.isArray(value)) return value;
  return refuse(
    `${file} is not a list. Write it like [{"name": "a"}, {"name": "b"}]; in pandas, with orient="records"`,
  );
}

function parse(text: string, refuse: (why: string, line?: number) => never): unknown {
  try {
    return JSON.parse(replaceJsonNumbers(text, (number) => `"${MARK}${number}"`));
  } catch {
    return refuse(...syntaxProblem(text));
  }
}

/** Parses again, so that the parser quotes the user's own text. */
function syntaxProblem(text: string): [why: string, line?: number] {
  const plain = replaceJsonNumbers(text, (number) => (/[NI]/.test(number) ? "0" : number));
  let message = "";
  try {
    JSON.parse(plain);
  } catch (error) {
    message = messageOf(error);
  }
  const [, words = "", offset] =
    /^(.*?)(?:(?: in JSON)? at position (\d+).*| is not valid JSON)?$/s.exec(message) ?? [];
  const why = `not valid JSON: ${words.replace(/\s+/g, " ")}. JSON has no comments, single quotes, or comma before ] or }`;
  return [why, offset === undefined ? undefined : lineAt(plain, Number(offset))];
}

function cellsOf(entry: unknown, table: TableFile, refuse: RefuseValue): Record<string, string> {
  const { columns } = table;
  const textOf = (value: unknown): string => {
    if (typeof value === "string") return value.startsWith("\0") ? value.slice(1) : value;
    try {
      return value === null ? "" : JSON.stringify(value).replace(MARKED, "$1");
    } catch {
      return refuse("a value is nested too deeply. Put it in a file, and pass the file's name");
    }
  };
  if (isMapping(entry)) {
    if (columns) refuse("its keys name the columns already. Remove `columns`");
    return Object.fromEntries(Object.entries(entry).map(([key, value]) => [key, textOf(value)]));
  }
  if (!columns) {
    refuse(
      `${shorten(textOf(entry)) || "null"} is not an object. For bare values or lists, name them: ${tableWith(table, "columns: [id]")}`,
    );
  }
  const cells = Array.isArray(entry) ? entry : [entry];
  if (cells.length !== columns.length)
    refuse(`the row has ${plural(cells.length, "value")}, but \`columns\` names ${columns.length}`);
  return Object.fromEntries(columns.map((name, index) => [name, textOf(cells[index])]));
}
