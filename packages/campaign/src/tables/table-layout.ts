import { type Options, parse } from "csv-parse/sync";
import { nameOfHeading } from "../graph/names.js";
import { type TableFile, tableWith } from "../graph/table-file.js";
import type { RefuseValue } from "../graph/types.js";

interface TableLayout {
  readonly delimiter: string;
  /** Counts from 1. */
  readonly headerLine: number;
}

/** How well one delimiter explains the first lines. */
interface LayoutCandidate extends TableLayout {
  /** How many of the headings the run file reads. */
  readonly usedNames: number;
  /** The rows below the header, and how many of them are as wide as it is. */
  readonly rows: number;
  readonly agreeing: number;
}

const DELIMITERS = { comma: ",", semicolon: ";", tab: "\t" } as const;
/** No text holds it, so it leaves each line whole. */
const ONE_COLUMN = "\0";
const SAMPLE_LINES = 100;
const MOST_TITLE_LINES = 30;

export function csvOptions(delimiter: string): Options {
  return { delimiter, record_delimiter: "\n", relax_column_count: true, relax_quotes: true, trim: true };
}

/** Up to the last cell that holds something. */
export function widthOf(cells: readonly string[]): number {
  return cells.findLastIndex((cell) => cell !== "") + 1;
}

/** Also the fence around a table that was copied out of Markdown. */
export function isComment(line: string | undefined): boolean {
  return /^(?:#(?:\s|#|$)|```\w*$)/.test(line ?? "");
}

export function hasContent(line: string): boolean {
  return /[^\s,;]/.test(line) && !isComment(line);
}

/** Turns each run of spaces and tabs between cells into one tab. A comment stays whole, unless it may be the header. */
export function spacesToTabs(text: string, { headerLine, comments }: TableFile): string {
  let mayBeHeader = true;
  const convert = (line: string, index: number): string => {
    const isRemark = isComment(line) && comments !== false;
    mayBeHeader = headerLine ? index < headerLine : mayBeHeader && !hasContent(line);
    if (isRemark && !mayBeHeader) return line.replaceAll("\t", " ");
    const [mark = ""] = isRemark ? (/^#+\s*/.exec(line) ?? []) : [];
    const cells = line.slice(mark.length).match(/"[^"]*(?:""[^"]*)*"(?!\S)|\S+/g) ?? [];
    return mark.replace(/\s+/, " ") + cells.join("\t");
  };
  return text
    .split("\n")
    .map((line, index) => convert(line.trim(), index))
    .join("\n");
}

/** For a table whose `columns` are stated: the delimiter that gives its rows that many cells. */
export function findDelimiter(text: string, table: TableFile, width: number, refuse: RefuseValue): string {
  if (table.delimiter) return characterOf(table.delimiter);
  const lines = text.split("\n", SAMPLE_LINES).filter(hasContent);
  // One column may hold any delimiter. But a spreadsheet ends each line with one if it saved empty columns too.
  if (width === 1)
    return Object.values(DELIMITERS).find((one) => lines.every((line) => line.endsWith(one))) ?? ONE_COLUMN;
  const [best, next] = Object.values(DELIMITERS)
    .map((delimiter) => {
      const records = lines.map((line) => cellsOf(line, delimiter)).filter((cells) => cells.length > 1);
      const agreeing = records.filter((cells) => cells.length >= width && widthOf(cells) <= width);
      return { delimiter, score: agreeing.length * SAMPLE_LINES + records.length };
    })
    .filter(({ score }) => score > 0)
    .sort((one, other) => other.score - one.score);
  if (lines.length === 0) return ONE_COLUMN;
  if (!best) {
    const remedy = `If spaces separate them, write ${tableWith(table, "delimiter: space")}`;
    return refuse(`has no comma, semicolon or tab between its ${width} \`columns\`. ${remedy}`);
  }
  return next?.score === best.score ? settleTie([best, next], table, refuse).delimiter : best.delimiter;
}

/**
 * Finds the delimiter and the header from the first lines. `used` holds the names that the run file reads, which
 * settles what the shape alone cannot. Refuses a table where two readings are equally good.
 */
export function findLayout(
  text: string,
  table: TableFile,
  used: ReadonlySet<string>,
  refuse: RefuseValue,
): TableLayout {
  const lines = text.split("\n", (table.headerLine ?? 0) + SAMPLE_LINES);
  const firstLine = table.headerLine ?? lines.findIndex(hasContent) + 1;
  if (!lines[firstLine - 1]?.trim()) {
    refuse(table.headerLine ? `has no headings on line ${firstLine}` : "is empty. Add a header and rows");
  }

  const delimiters = table.delimiter ? [characterOf(table.delimiter)] : Object.values(DELIMITERS);
  const [best, next] = delimiters.flatMap((one) => readWith(lines, one, table.headerLine, used) ?? []).sort(bestFirst);
  if (!table.headerLine && !best?.usedNames) {
    const alone = lines.slice(0, MOST_TITLE_LINES).findIndex((line) => isLoneHeading(line, used));
    if (alone >= 0) return oneColumn(lines, alone + 1);
    const commented = commentedHeader(lines, firstLine, delimiters, used);
    if (commented) return commented;
  }
  // A line of several cells that nothing bears out is more likely a value that holds a delimiter.
  const isStray = best && best.headerLine > firstLine && best.usedNames === 0 && best.agreeing * 2 <= best.rows;
  if (!best || isStray) return oneColumn(lines, firstLine);
  return !next || bestFirst(best, next) !== 0 ? best : settleTie([best, next], table, refuse);
}

function settleTie<T extends { delimiter: string }>(tied: readonly T[], table: TableFile, refuse: RefuseValue): T {
  const tabs = tied.find(({ delimiter }) => delimiter === DELIMITERS.tab);
  if (tabs && /\.tsv$/i.test(table.file)) return tabs;
  const [one, other] = tied.map(({ delimiter }) => nameOfDelimiter(delimiter));
  return refuse(`could be separated by ${one}s or by ${other}s. Say which: ${tableWith(table, `delimiter: ${other}`)}`);
}

function characterOf(delimiter: NonNullable<TableFile["delimiter"]>): string {
  return DELIMITERS[delimiter === "space" ? "tab" : delimiter];
}

function bestFirst(one: LayoutCandidate, other: LayoutCandidate): number {
  return other.usedNames - one.usedNames || other.agreeing - one.agreeing || one.headerLine - other.headerLine;
}

function nameOfDelimiter(delimiter: string): string | undefined {
  return Object.entries(DELIMITERS).find(([, character]) => character === delimiter)?.[0];
}

/** NumPy and gnuplot write the header as a comment. It counts if it names a parameter and fits the rows below. */
function commentedHeader(
  lines: readonly string[],
  firstLine: number,
  delimiters: readonly string[],
  used: ReadonlySet<string>,
): TableLayout | undefined {
  const headerLine = firstLine - 1;
  const line = lines[headerLine - 1] ?? "";
  if (!line.startsWith("#")) return undefined;
  if (isLoneHeading(line.replace(/^#+/, ""), used)) {
    return /[,;\t]/.test(lines[firstLine - 1] ?? "") ? undefined : oneColumn(lines, headerLine);
  }
  return delimiters
    .map((delimiter) => readWith(lines, delimiter, headerLine, used))
    .find((reading) => reading?.usedNames && reading.agreeing === reading.rows);
}

function isLoneHeading(line: string, used: ReadonlySet<string>): boolean {
  return !isComment(line) && !/[,;\t]\s*[^\s,;]/.test(line) && used.has(nameOfHeading(line));
}

/** Its values may hold any delimiter, unless the header shows that empty columns were saved too. */
function oneColumn(lines: readonly string[], headerLine: number): TableLayout {
  return {
    delimiter: /[,;\t]/.exec(lines[headerLine - 1]?.replace(/"[^"]*"/g, "") ?? "")?.[0] ?? ONE_COLUMN,
    headerLine,
  };
}

function readWith(
  lines: readonly string[],
  delimiter: string,
  statedLine: number | undefined,
  used: ReadonlySet<string>,
): LayoutCandidate | undefined {
  const records = lines.map((line, index) =>
    isComment(line) && index + 1 !== statedLine ? [] : cellsOf(line, delimiter),
  );
  const headerLine = statedLine ?? likelyHeaderLine(records);
  const header = headerLine === undefined ? [] : (records[headerLine - 1] ?? []);
  const width = widthOf(header);
  if (headerLine === undefined || width < 2) return undefined;
  const below = records.slice(headerLine).filter((cells) => widthOf(cells) > 0);
  return {
    delimiter,
    headerLine,
    usedNames: header.filter((cell) => used.has(nameOfHeading(cell))).length,
    rows: below.length,
    agreeing: below.filter((cells) => cells.length >= width && widthOf(cells) <= width).length,
  };
}

/** The first line of several cells, unless that is a narrow one and a gap sets it apart from the rest. */
function likelyHeaderLine(records: readonly (readonly string[])[]): number | undefined {
  const first = records.slice(0, MOST_TITLE_LINES).findIndex(hasSeveralCells);
  if (first < 0) return undefined;
  const widths = records.map(widthOf);
  const sorted = widths.filter((width) => width > 1).sort((one, other) => one - other);
  const medianWidth = sorted[Math.floor(sorted.length / 2)] as number;
  const firstFull = widths.findIndex((width) => width >= medianWidth);
  return (firstFull > first && widths[firstFull - 1] === 0 ? firstFull : first) + 1;
}

/** A data frame of one column has two cells in its header: the empty one above its row numbers, and a name. */
function hasSeveralCells(cells: readonly string[]): boolean {
  return cells.filter(Boolean).length > 1 || (cells.length === 2 && cells[0] === "" && cells[1] !== "");
}

/** A quoted cell may go on in the next line, so a second try closes it. */
function cellsOf(line: string, delimiter: string): string[] {
  for (const closing of ["", '"']) {
    try {
      return parse(line + closing, csvOptions(delimiter))[0] ?? [];
    } catch {
      // If neither parses, the delimiter is another.
    }
  }
  return [line];
}
