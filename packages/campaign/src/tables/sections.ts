// Instruments write sheets in sections, such as Illumina's [Header], [Reads] and [Data].

import { type TableFile, tableWith } from "../graph/table-file.js";
import type { RefuseValue } from "../graph/types.js";
import { lineAt } from "../run-file/text.js";

const TITLE = /^"?(\[[\w ]+\])[",;\t ]*$/gm;
const DATA_TITLE = /^"?(\[(?:\w+[ _])?Data\])[",;\t ]*\n(?:[",;\t ]*\n){0,10}/gim;
const MOST_SECTIONS = 10;

interface Section {
  readonly title: string;
  readonly headerLine: number;
  /** The file up to the section's end. */
  readonly text: string;
}

/** The section that holds the rows, if the file is such a sheet. */
export function dataSection(text: string, table: TableFile, refuse: RefuseValue): Section | undefined {
  const sections: Section[] = [];
  for (const { 0: whole, 1: title = "", index } of text.matchAll(DATA_TITLE)) {
    const start = index + whole.length;
    const length = text.slice(start).search(TITLE);
    sections.push({ title, headerLine: lineAt(text, start), text: length < 0 ? text : text.slice(0, start + length) });
    if (sections.length === MOST_SECTIONS) break;
  }
  if (table.headerLine) return sections.find(({ headerLine }) => headerLine === table.headerLine);
  const [first, second] = sections;
  if (!first || !second) return first;
  const choices = sections.map(({ title, headerLine }) => `${headerLine} for ${title}`).join(", ");
  const example = tableWith(table, `header_line: ${first.headerLine}`);
  return refuse(`has several sections of rows. Give the line of the headings (${choices}): ${example}`);
}
