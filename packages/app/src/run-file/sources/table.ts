import { finished } from "node:stream/promises";
import { formatCount, plural, shorten } from "@blockyard/core/config/units";
import { CsvError, parse } from "csv-parse";
import { LIMITS } from "../../campaign/limits.js";
import { nameOfHeading, nameProblem, valueProblem } from "../../campaign/names.js";
import type { Source } from "../../campaign/rows.js";
import type { TableFile } from "../../campaign/spec.js";
import { doubtsAbout } from "./table-doubts.js";
import { csvOptions, findLayout, isComment, widthOf } from "./table-layout.js";

export interface TableContext {
  /** The parameter names that the run file reads. */
  readonly used: ReadonlySet<string>;
  notify(message: string): void;
  refuse(message: string): never;
}

type RefuseLine = (line: number, message: string) => never;

/** Reads CSV or TSV as spreadsheets and people save it. What it passes over or fills in, it says. */
export async function tableSource(
  text: string,
  table: TableFile,
  { used, notify, refuse }: TableContext,
): Promise<Source> {
  const { file } = table;
  const layout = findLayout(text, table, used);
  if (typeof layout === "string") return refuse(`${file} ${layout}`);
  const { delimiter, headerLine } = layout;
  const refuseLine: RefuseLine = (line, message) => refuse(`${file}:${line}: ${message}`);
  const otherHeader = `If the headings are on another line, say so: table: { file: ${file}, header_line: N }`;

  const above = text.split("\n", headerLine - 1);
  const body = text.slice(above.reduce((length, line) => length + line.length + 1, 0));
  if (!table.headerLine && above.some((line) => /[^\s,;]/.test(line) && !isComment(line))) {
    notify(`${file}: the headings are taken from line ${headerLine}, and what is above them as a title.`);
  }

  let header: readonly string[] | undefined;
  let columns: Column[] = [];
  const lines: number[] = [];
  const short: number[] = [];
  await forEachRecord(body, delimiter, headerLine, refuseLine, (cells, line) => {
    if (!header) {
      header = cells;
      columns = columnsOf(cells, (message) => refuseLine(line, `${message}. ${otherHeader}`));
      return;
    }
    const width = widthOf(cells);
    const headings = widthOf(header);
    if (width === 0 || (isComment(cells[0]) && (cells.length !== header.length || width === 1))) return;
    // Tables that were joined end to end repeat their header.
    if (width > 1 && header.every((heading, index) => heading === cells[index])) return;
    if (width > headings) {
      const problem = `the row has ${plural(width, "cell")}, but line ${headerLine} has ${plural(headings, "heading")}`;
      refuseLine(line, `${problem}. Put a value that holds the delimiter in double quotes. ${otherHeader}`);
    }
    if (cells.length < headings) short.push(line);
    if (lines.push(line) > LIMITS.tasks)
      refuse(`${file} has more rows than the limit of ${formatCount(LIMITS.tasks)} tasks. Split it`);
    columns.forEach(({ name, values }, index) => {
      const cell = cells[index] ?? "";
      // Data frames save their row numbers in a first column with no heading.
      const unnamed = name === "" && cell !== "" && !(index === 0 && /^\d+$/.test(cell));
      const problem = unnamed
        ? `column ${index + 1} holds "${shorten(cell)}" but has no heading. Add one`
        : valueProblem(cell);
      if (problem) refuseLine(line, problem);
      if (name !== "") values.push(cell);
    });
  });
  if (lines.length === 0) refuse(`${file} has no rows below its headings on line ${headerLine}. Add some`);
  if (short.length > 0) {
    notify(
      `${file}:${short[0]}: the row has too few cells${short.length > 1 ? `, like ${short.length - 1} more` : ""}. The missing ones count as empty.`,
    );
  }

  const named = columns.filter(({ name }) => name !== "");
  const source = {
    label: file,
    names: named.map(({ name }) => name),
    count: lines.length,
    value: (index: number, column: number): string => named[column]?.values[index] as string,
    origin: (index: number): string => `${file}:${lines[index]}`,
  };
  for (const doubt of doubtsAbout(source)) notify(doubt);
  return source;
}

interface Column {
  /** Empty where there is no heading. */
  readonly name: string;
  readonly values: string[];
}

function columnsOf(header: readonly string[], refuse: (message: string) => never): Column[] {
  const headings = new Map<string, string>();
  return header.slice(0, widthOf(header)).map((heading, index) => {
    const name = nameOfHeading(heading);
    // A spreadsheet's own row numbers.
    if (heading === "" || (heading === "#" && index === 0)) return { name: "", values: [] };
    const problem = nameProblem(name || heading);
    if (problem) refuse(`the heading ${problem.replace(/^a parameter named /, "")}`);
    if (headings.has(name))
      refuse(`the headings "${headings.get(name)}" and "${heading}" both give ${name}. Rename one`);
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
