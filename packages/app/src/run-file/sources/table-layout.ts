import { type Options, parse } from "csv-parse/sync";
import { nameOfHeading } from "../../campaign/names.js";
import type { TableFile } from "../../campaign/spec.js";

export interface TableLayout {
  readonly delimiter: string;
  /** Counts from 1. */
  readonly headerLine: number;
}

interface Reading extends TableLayout {
  readonly header: readonly string[];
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

/**
 * Finds the delimiter and the header from the first lines. `used` holds the names that the run file reads, which
 * settles what the shape alone cannot. Gives a problem where two readings are equally good.
 */
export function findLayout(text: string, table: TableFile, used: ReadonlySet<string>): TableLayout | string {
  const lines = text.split("\n", (table.headerLine ?? 0) + SAMPLE_LINES);
  const first = table.headerLine ?? lines.findIndex((line) => /[^\s,;]/.test(line) && !isComment(line)) + 1;
  if (!lines[first - 1]?.trim())
    return table.headerLine ? `has no headings on line ${first}` : "is empty. Add a header and rows";

  const known = ({ header }: Reading): number => header.filter((cell) => used.has(nameOfHeading(cell))).length;
  const readings = (table.delimiter ? [DELIMITERS[table.delimiter]] : Object.values(DELIMITERS))
    .flatMap((delimiter) => readWith(lines, delimiter, table.headerLine) ?? [])
    .sort(
      (one, other) => known(other) - known(one) || other.agreeing - one.agreeing || one.headerLine - other.headerLine,
    );
  const [best, next] = readings;

  const alone = table.headerLine ? -1 : lines.slice(0, MOST_TITLE_LINES).findIndex((line) => isHeading(line, used));
  if (alone >= 0 && (!best || known(best) === 0)) return oneColumn(lines, alone + 1);
  if (!best || (best.headerLine > first && known(best) === 0 && best.agreeing * 2 <= best.rows)) {
    return oneColumn(lines, first);
  }
  const tied =
    next && known(next) === known(best) && next.agreeing === best.agreeing && next.headerLine === best.headerLine;
  if (!tied) return best;
  const tabs = /\.tsv$/i.test(table.file) && [best, next].find(({ delimiter }) => delimiter === "\t");
  const [one, other] = [best, next].map(
    ({ delimiter }) => Object.entries(DELIMITERS).find(([, d]) => d === delimiter)?.[0],
  );
  return (
    tabs ||
    `could be separated by ${one}s or by ${other}s. Say which: table: { file: ${table.file}, delimiter: ${other} }`
  );
}

function isHeading(line: string, used: ReadonlySet<string>): boolean {
  return !isComment(line) && !/[,;\t]\s*[^\s,;]/.test(line) && used.has(nameOfHeading(line));
}

/** Its values may hold any delimiter, unless the header shows that empty columns were saved too. */
function oneColumn(lines: readonly string[], headerLine: number): TableLayout {
  return {
    delimiter: /[,;\t]/.exec(lines[headerLine - 1]?.replace(/"[^"]*"/g, "") ?? "")?.[0] ?? ONE_COLUMN,
    headerLine,
  };
}

/** The header is the first line of several cells, unless that is a narrow one and a gap sets it apart from the rest. */
function readWith(lines: readonly string[], delimiter: string, headerLine: number | undefined): Reading | undefined {
  const records = lines.map((line, index) =>
    isComment(line) && index + 1 !== headerLine ? [] : cellsOf(line, delimiter),
  );
  const widths = records.map(widthOf);
  const several = (cells: readonly string[]): boolean =>
    cells.filter(Boolean).length > 1 || (cells[0] === "" && cells.length === 2 && cells[1] !== "");
  let start = headerLine ? headerLine - 1 : records.slice(0, MOST_TITLE_LINES).findIndex(several);
  if (start < 0 || (widths[start] ?? 0) < 2) return undefined;
  if (!headerLine) {
    const wide = widths.filter((width) => width > 1).sort((one, other) => one - other);
    const full = widths.findIndex((width) => width >= (wide[wide.length >> 1] as number));
    if (full > start && widths[full - 1] === 0) start = full;
  }
  const header = records[start] as string[];
  const below = records.slice(start + 1).filter((cells) => widthOf(cells) > 0);
  const agreeing = below.filter((cells) => cells.length >= widthOf(header) && widthOf(cells) <= widthOf(header)).length;
  return { delimiter, headerLine: start + 1, header, rows: below.length, agreeing };
}

/** A line that does not parse alone is part of a quoted cell, or the delimiter is another. */
function cellsOf(line: string, delimiter: string): string[] {
  for (const closing of ["", '"']) {
    try {
      return parse(line + closing, csvOptions(delimiter))[0] ?? [];
    } catch {}
  }
  return [line];
}
