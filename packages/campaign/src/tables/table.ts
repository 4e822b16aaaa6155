import { finished } from "node:stream/promises";
import { formatCount, plural, shorten } from "@blockyard/core";
import { CsvError, parse } from "csv-parse";
import { LIMITS } from "../graph/limits.js";
import { nameOfHeading, nameProblem, valueProblem } from "../graph/names.js";
import type { Source } from "../graph/rows.js";
import { type TableFile, tableWith } from "../graph/table-file.js";
import type { RefuseValue } from "../graph/types.js";
import { cellWarnings } from "./cell-warnings.js";
import { doubtHeadings } from "./heading-doubts.js";
import { isJsonTable, jsonTableSource } from "./json-table.js";
import { tooManyLines } from "./lines.js";
import { dataSection } from "./sections.js";
import { csvOptions, findDelimiter, findLayout, hasContent, isComment, spacesToTabs, widthOf } from "./table-layout.js";

interface TableContext {
  /** The parameter names that the run file reads. */
  readonly used: ReadonlySet<string>;
  notify(message: string): void;
  readonly refuse: RefuseValue;
}

interface TableColumn {
  /** Absent where there is no heading. */
  name?: string;
  readonly values: string[];
}

/** The part of a file that holds its rows, and its header unless `columns` stands in for that. */
interface Body {
  readonly text: string;
  readonly delimiter: string;
  readonly firstLine: number;
}

type RefuseLine = (line: number, message: string) => never;

/** What a first column with no heading is called. */
const ROW_NAME = "row_name";

/** Reads a table as spreadsheets, programs and people save it. What it passes over or fills in, it says. */
export async function tableSource(text: string, table: TableFile, context: TableContext): Promise<Source> {
  if (isJsonTable(table.file)) return jsonTableSource(text, table, context.refuse);
  // Only a quoted cell can take several lines, so without quotes there is no need to parse.
  const excess = text.includes('"') ? undefined : tooManyLines(text, /(?<=\n)[^\s#,;]/g);
  if (excess) context.refuse(`${table.file} ${excess}`);
  return readRows(
    findBody(table.delimiter === "space" ? spacesToTabs(text, table) : text, table, context),
    table,
    context,
  );
}

function findBody(whole: string, table: TableFile, { used, notify, refuse }: TableContext): Body {
  const { file, columns } = table;
  const refuseFile: RefuseValue = (message) => refuse(`${file} ${message}`);
  const section = dataSection(whole, table, refuseFile);
  const text = section?.text ?? whole;
  const statedLine = section?.headerLine ?? table.headerLine;
  const from = (line: number): string =>
    text.slice(text.split("\n", line - 1).reduce((sum, { length }) => sum + length + 1, 0));
  if (section && !table.headerLine) notify(`${file}: the rows are those under ${section.title}.`);
  if (columns) {
    // Excel reads a first line of `sep=;` as the delimiter.
    const firstLine = (statedLine ?? Number(/^sep=.\n/.test(text))) + 1;
    const rows = from(firstLine);
    return { text: rows, firstLine, delimiter: findDelimiter(rows, table, columns.length, refuseFile) };
  }
  const { delimiter, headerLine } = findLayout(text, { ...table, headerLine: statedLine }, used, refuseFile);
  const body = from(headerLine);
  if (!statedLine && isComment(body)) {
    notify(`${file}: the headings are taken from the comment on line ${headerLine}.`);
  } else if (!statedLine && text.split("\n", headerLine - 1).some(hasContent)) {
    notify(`${file}: the headings are taken from line ${headerLine}, and what is above them as a title.`);
  }
  return { text: body, delimiter, firstLine: headerLine };
}

async function readRows(body: Body, table: TableFile, { used, notify, refuse }: TableContext): Promise<Source> {
  const { file } = table;
  const { firstLine } = body;
  const refuseLine: RefuseLine = (line, message) => refuse(`${file}:${line}: ${message}`);
  let header: readonly string[] | undefined = table.columns;
  let columns = header ? columnsOf(header, (message) => refuse(`in \`columns\`, ${message}`)) : [];
  const lines: number[] = [];
  const short: number[] = [];
  const remarks: number[] = [];
  await forEachRecord(body.text, body.delimiter, firstLine, refuseLine, (cells, line) => {
    if (!header) {
      header = cells;
      columns = columnsOf(cells, (message) => refuseLine(line, `${message}. ${otherHeader(table)}`));
      return;
    }
    const width = widthOf(cells);
    if (width === 0 || (width > 1 && isHeader(cells, header))) return;
    // A whole row that starts with `# ` is data.
    if (table.comments !== false && isComment(cells[0]) && (width === 1 || cells.length !== header.length)) {
      if (columns.length === 1 && cells[0]?.startsWith("#")) remarks.push(line);
      return;
    }
    // Among spaces, there is no telling which cell is the missing one.
    if (width > columns.length || (cells.length < columns.length && table.delimiter === "space")) {
      refuseLine(line, widthProblem(Math.max(width, 1), header, firstLine, table));
    }
    if (cells.length < columns.length) short.push(line);
    if (lines.push(line) > LIMITS.tasks) {
      refuse(`${file} has more rows than the limit of ${formatCount(LIMITS.tasks)} tasks. Split it`);
    }
    columns.forEach(({ name, values }, index) => {
      const cell = cells[index] ?? "";
      const isKept = name !== undefined || index === 0;
      const problem = isKept ? valueProblem(cell) : unheadedProblem(cell, index);
      if (problem) refuseLine(line, problem);
      if (isKept) values.push(cell);
    });
  });
  if (lines.length === 0) {
    const lone = `has no rows below its headings on line ${firstLine}. Add some, or if that line is a row, write ${tableWith(table, "columns: [...]")}`;
    refuse(`${file} ${table.columns ? "has no rows. Add some" : lone}`);
  }
  nameRowNames(columns, used, (index, message) => refuseLine(lines[index] as number, message));

  const named = columns.filter((column): column is Required<TableColumn> => column.name !== undefined);
  const source = {
    label: file,
    names: named.map(({ name }) => name),
    count: lines.length,
    value: (index: number, column: number): string => named[column]?.values[index] as string,
    origin: (index: number): string => `${file}:${lines[index]}`,
  };
  if (short.length > 0) {
    notify(`${file}:${short[0]}: the row has too few cells${likeMore(short)}. The missing ones count as empty.`);
  }
  if (remarks.length > 0 && table.comments === undefined) {
    const remedy = `If it is a row, write ${tableWith(table, "comments: false")}. If not, comments: true ends this note`;
    notify(`${file}:${remarks[0]}: the line is taken for a comment${likeMore(remarks)}. ${remedy}.`);
  }
  if (
    table.columns &&
    !table.headerLine &&
    isHeader(
      source.names.map((_, at) => nameOfHeading(source.value(0, at))),
      source.names,
    )
  ) {
    refuseLine(lines[0] as number, `the row repeats \`columns\`, so it seems to be a header. Remove \`columns\``);
  }
  const filledIn = (row: number): number => named.filter(({ values }) => values[row]).length;
  if (table.columns && !table.headerLine && filledIn(0) === 1 && filledIn(lines.length - 1) > 1) {
    const remedy = `If it is a title, write ${tableWith(table, `header_line: ${lines[0]}`)}`;
    notify(`${file}:${lines[0]}: the first row has only one value, and becomes a task. ${remedy}.`);
  }
  const isUnread = !table.columns && !source.names.some((name) => used.has(name));
  const doubts = isUnread ? doubtHeadings(source, header ?? [], firstLine, table) : [];
  for (const notice of [...doubts, ...cellWarnings(source)]) notify(notice);
  return source;
}

/** As in tables that were joined end to end. */
function isHeader(cells: readonly string[], header: readonly string[]): boolean {
  return header.every((heading, index) => heading === cells[index]);
}

function likeMore({ length }: readonly number[]): string {
  return length > 1 ? `, like ${formatCount(length - 1)} more` : "";
}

function otherHeader(table: TableFile): string {
  return `If the headings are on another line, say so: ${tableWith(table, "header_line: N")}. If there are none, give columns: [...] instead`;
}

function widthProblem(width: number, header: readonly string[], headerLine: number, table: TableFile): string {
  const headings = widthOf(header);
  const expected = table.columns
    ? `\`columns\` names ${headings}`
    : `line ${headerLine} has ${plural(headings, "heading")}`;
  const problem = `the row has ${plural(width, "cell")}, but ${expected}`;
  if (width < headings)
    return `${problem}. Write "" for an empty cell, and put a heading that holds a space in double quotes`;
  const quote = `${problem}. Put a value that holds the delimiter in double quotes`;
  if (table.columns) return `${quote}, or name every column`;
  if (width > headings + 1) return `${quote}. ${otherHeader(table)}`;
  const names = [ROW_NAME, ...header.slice(0, headings).map(nameOfHeading)].join(", ");
  const setting = tableWith(table, `header_line: ${headerLine}, columns: [${shorten(names, 300)}]`);
  return `${quote}. If each row starts with its name, as R writes them: ${setting}. For headings on another line, give that header_line alone`;
}

/** Data frames save their row names in a first column with no heading. Mere row numbers count only if they are read. */
function nameRowNames(columns: readonly TableColumn[], used: ReadonlySet<string>, refuse: RefuseLine): void {
  const [first] = columns;
  if (!first || first.name !== undefined) return;
  const named = first.values.findIndex((cell) => !/^\d*$/.test(cell));
  if (columns.some(({ name }) => name === ROW_NAME)) {
    if (named >= 0) refuse(named, unheadedProblem(first.values[named] as string, 0) as string);
  } else if (named >= 0 || used.has(ROW_NAME)) first.name = ROW_NAME;
}

function unheadedProblem(cell: string, index: number): string | undefined {
  return cell === "" ? undefined : `column ${index + 1} holds "${shorten(cell)}" but has no heading. Add one`;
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
