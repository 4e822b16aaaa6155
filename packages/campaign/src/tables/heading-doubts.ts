import { shorten } from "@blockyard/core";
import type { Source } from "../graph/rows.js";
import { type TableFile, tableWith } from "../graph/table-file.js";

const SAMPLE_ROWS = 100;

/**
 * For a table of which the run file reads no heading, and says nothing: a script may read them all the same, or the
 * first row may have been taken for a header. Gives a note in the second case, as far as one can tell.
 */
export function doubtHeadings(source: Source, header: readonly string[], line: number, table: TableFile): string[] {
  const rows = Array.from({ length: Math.min(source.count, SAMPLE_ROWS) }, (_, row) =>
    source.names.map((_, column) => String(source.value(row, column))),
  );
  const headings = header.filter((heading) => heading !== "" && heading !== "#");
  const isOneColumn = source.names.length === 1;
  if (isOneColumn && !table.delimiter && [headings, ...rows].every(([cell = ""]) => /\S\s+\S/.test(cell))) {
    const remedy = `If spaces separate its cells, write ${tableWith(table, "delimiter: space")}`;
    return [`${table.file} is read as one column, ${shorten(source.names[0] ?? "")}. ${remedy}`];
  }
  const shapes = new Set(rows.flat().map(shapeOf));
  if (table.headerLine || !(isOneColumn || headings.some((heading) => shapes.has(shapeOf(heading))))) return [];
  const names = isOneColumn ? "id" : headings.map((_, index) => `c${index + 1}`).join(", ");
  return [
    `${table.file}:${line}: "${shorten(headings.join(", "))}" is taken for the header, and makes no task. If it is a row, ` +
      `write ${tableWith(table, `columns: [${shorten(names)}]`)}. If not, header_line: ${line} ends this note.`,
  ];
}

/** Cells that differ only in their digits or their first part, as `s1` and `s20`, or `a.fq` and `b.fq`, share it. */
function shapeOf(cell: string): string {
  return cell.replace(/^.*(?=\.[A-Za-z]\w*$)/, "").replace(/\d+/g, "0");
}
