import { shorten } from "@blockyard/core";
import type { Source } from "../graph/rows.js";

type Table = Required<Pick<Source, "names" | "count" | "value" | "origin">>;

/** Fortran writes its exponents with a D. */
const NUMBER = /^[-+]?(?:\d+\.?\d*|\.\d+)(?:[ed][-+]?\d+)?$/i;
/** `1,5`, `1,200.5`, `1.200,5`, or a number after a typographer's minus sign. */
const TYPESET_NUMBER = /^(?:[-+]?\d[\d.]*,\d+(?:\.\d+)?|[−–]\d[\d.,]*)$/;
const SPREADSHEET_ERROR = /^#(?:DIV\/0!|N\/A|NAME\?|NULL!|NUM!|REF!|VALUE!)$/;
const TOTAL = /^(?:grand |sub-?)?totals?:?$/i;

/**
 * Every row is a task and every value is text as typed, so nothing here is changed or refused. These are the cells
 * that the user probably did not mean that way: at most one per column, and a line of totals.
 */
export function cellWarnings(table: Table): string[] {
  const { names, count, value, origin } = table;
  const warnings = names.flatMap((name, column) => {
    const warning = warningForColumn(table, column);
    if (!warning) return [];
    const cell = JSON.stringify(shorten(String(value(warning.row, column))));
    return `${origin(warning.row)}: ${name} is ${cell}, ${warning.why}. Tasks get it as typed.`;
  });
  const last = count - 1;
  if (last > 0 && names.some((_, column) => TOTAL.test(String(value(last, column))))) {
    warnings.push(`${origin(last)}: this looks like a line of totals, and becomes a task. Remove it if it is none.`);
  }
  return warnings;
}

function warningForColumn({ count, value }: Table, column: number): { row: number; why: string } | undefined {
  let numbers = 0;
  let texts = 0;
  let firstText = 0;
  for (let row = 0; row < count; row++) {
    const cell = String(value(row, column));
    if (cell === "") continue;
    if (NUMBER.test(cell)) numbers++;
    else if (SPREADSHEET_ERROR.test(cell)) return { row, why: "a spreadsheet's error" };
    else if (texts === 0 && TYPESET_NUMBER.test(cell)) return { row, why: "which most programs read as no number" };
    else if (texts++ === 0) firstText = row;
  }
  return texts > 0 && numbers > texts ? { row: firstText, why: "in a column of numbers" } : undefined;
}
