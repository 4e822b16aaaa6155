import { finished } from "node:stream/promises";
import { formatCount, plural, shorten } from "@blockyard/core";
import { CsvError, parse } from "csv-parse";
import { LIMITS } from "../graph/limits.js";
import { nameOfHeading, nameProblem, valueProblem } from "../graph/names.js";
import type { Source } from "../graph/rows.js";
import type { TableFile } from "../graph/spec.js";
import type { RefuseValue } from "../graph/types.js";
import { cellWarnings } from "./cell-warnings.js";
import { csvOptions, findLayout, hasContent, isComment, widthOf } from "./table-layout.js";

interface TableContext {
  /** The parameter names that the run file reads. */
  readonly used: ReadonlySet<string>;
  notify(message: string): void;
  readonly refuse: RefuseValue;
}

interface TableColumn {
  /** Absent where there is no heading. */
  readonly name?: string;
  readonly values: string[];
}

type RefuseLine = (line: number, message: string) => never;

/** Reads CSV or TSV as spreadsheets and people save it. What it passes over or fills in, it says. */
export async function tableSource(
  text: string,
  table: TableFile,
  { used, notify, refuse }: TableContext,
): Promise<Source> {
  const { file } = table;
  const { delimiter, headerLine } = findLayout(text, table, used, (message) => refuse(`${file} ${message}`));
  const refuseLine: RefuseLine = (line, message) => refuse(`${file}:${line}: ${message}`);
  const otherHeader = `If the headings are on another line, say so: table: { file: ${file}, header_line: N }`;

  const above = text.split("\n", headerLine - 1);
  const body = text.slice(above.reduce((length, line) => length + line.length + 1, 0));
  if (!table.headerLine && isComment(body)) {
    notify(`${file}: the headings are taken from the comment on line ${headerLine}.`);
  } else if (!table.headerLine && above.some(hasContent)) {
    notify(`${file}: the headings are taken from line ${headerLine}, and what is above them as a title.`);
  }

  let header: readonly string[] | undefined;
  let columns: TableColumn[] = [];
  const lines: number[] = [];
  const short: number[] = [];
  await forEachRecord(body, delimiter, headerLine, refuseLine, (cells, line) => {
    if (!header) {
      header = cells;
      columns = columnsOf(cells, (message) => refuseLine(line, `${message}. ${otherHeader}`));
      return;
    }
    if (isPassedOver(cells, header)) return;
    const width = widthOf(cells);
    const headings = columns.length;
    if (width > headings) {
      const problem = `the row has ${plural(width, "cell")}, but line ${headerLine} has ${plural(headings, "heading")}`;
      refuseLine(line, `${problem}. Put a value that holds the delimiter in double quotes. ${otherHeader}`);
    }
    if (cells.length < headings) short.push(line);
    if (lines.push(line) > LIMITS.tasks) {
      refuse(`${file} has more rows than the limit of ${formatCount(LIMITS.tasks)} tasks. Split it`);
    }
    columns.forEach(({ name, values }, index) => {
      const cell = cells[index] ?? "";
      const problem = name === undefined ? unheadedProblem(cell, index) : valueProblem(cell);
      if (problem) refuseLine(line, problem);
      if (name !== undefined) values.push(cell);
    });
  });
  if (lines.length === 0) refuse(`${file} has no rows below its headings on line ${headerLine}. Add some`);
  if (short.length > 0) {
    const others = short.length > 1 ? `, like ${formatCount(short.length - 1)} more` : "";
    notify(`${file}:${short[0]}: the row has too few cells${others}. The missing ones count as empty.`);
  }

  const named = columns.filter((column): column is Required<TableColumn> => column.name !== undefined);
  const source = {
    label: file,
    names: named.map(({ name }) => name),
    count: lines.length,
    value: (index: number, column: number): string => named[column]?.values[index] as string,
    origin: (index: number): string => `${file}:${lines[index]}`,
  };
  for (const warning of cellWarnings(source)) notify(warning);
  return source;
}

/** A blank row, a comment, or the header again, as in tables that were joined end to end. */
function isPassedOver(cells: readonly string[], header: readonly string[]): boolean {
  const width = widthOf(cells);
  if (width === 0) return true;
  if (width > 1 && header.every((heading, index) => heading === cells[index])) return true;
  // A whole row that starts with `# ` is data.
  return isComment(cells[0]) && (width === 1 || cells.length !== header.length);
}

function unheadedProblem(cell: string, index: number): string | undefined {
  // Data frames save their row numbers in a first column with no heading.
  if (cell === "" || (index === 0 && /^\d+$/.test(cell))) return undefined;
  return `column ${index + 1} holds "${shorten(cell)}" but has no heading. Add one`;
}

function columnsOf(header: readonly string[], refuse: RefuseValue): TableColumn[] {
  const headings = new Map<string, string>();
  return header.slice(0, widthOf(header)).map((heading, index) => {
    const name = nameOfHeading(heading);
    // A spreadsheet's own row numbers.
    if (heading === "" || (heading === "#" && index === 0)) return { values: [] };
    const problem = nameProblem(name || heading);
    if (problem) refuse(`the heading ${problem.replace(/^a parameter named /, "")}`);
    const earlier = headings.get(name);
    if (earlier !== undefined) refuse(`the headings "${earlier}" and "${heading}" both give ${name}. Rename one`);
    headings.set(name, heading);
    return { name, values: [] };
  });
}

/** Keeps no record, so that a large table is held only once, by column. */
async function forEachRecord(
  text: string,
  delimiter: string,
  firstLine: number,
  refuse: RefuseLine,
  onRecord: (cells: string[], line: number) => void,
): Promise<void> {
  let line = firstLine;
  // The parser's own count of lines comes with an object per record, which doubles the time.
  const parser = parse(csvOptions(delimiter)).on("data", (cells: string[]) => {
    try {
      if (!parser.destroyed) onRecord(cells, line++);
      for (const cell of cells) if (cell.includes("\n")) line += cell.split("\n").length - 1;
    } catch (error) {
      parser.destroy(error as Error);
    }
  });
  try {
    await finished(parser.end(text));
  } catch (error) {
    if (!(error instanceof CsvError)) throw error;
    const problem = error.code === "CSV_QUOTE_NOT_CLOSED" ? "a quote is never closed" : "text follows a closing quote";
    refuse(line, `${problem}. Put the whole value in double quotes, and write each quote inside it twice`);
  }
}
