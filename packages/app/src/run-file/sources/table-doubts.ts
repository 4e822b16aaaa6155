import { shorten } from "@blockyard/core/config/units";
import type { Source } from "../../campaign/rows.js";

const NUMBER = /^[-+]?(?:\d+\.?\d*|\.\d+)(?:[ed][-+]?\d+)?$/i;
const DECIMAL_COMMA = /^[-+]?\d+,\d+$/;
const SPREADSHEET_ERROR = /^#(?:DIV\/0!|N\/A|NAME\?|NULL!|NUM!|REF!|VALUE!)$/;
const TOTAL = /^(?:grand |sub-?)?totals?:?$/i;

/**
 * Every row is a task and every value is text as typed, so nothing here is changed or refused. These are the cells
 * that the user probably did not mean that way: at most one per column, and a line of totals.
 */
export function doubtsAbout(table: Required<Pick<Source, "names" | "count" | "value" | "origin">>): string[] {
  const { names, count, value, origin } = table;
  const doubts = names.flatMap((name, column) => {
    let numbers = 0;
    let others = 0;
    let firstOther = -1;
    const doubt = (row: number, what: string): string[] => [
      `${origin(row)}: ${name} is ${JSON.stringify(shorten(String(value(row, column))))}, ${what}. Tasks get it as typed.`,
    ];
    for (let row = 0; row < count; row++) {
      const cell = String(value(row, column));
      if (cell === "") continue;
      if (NUMBER.test(cell)) numbers++;
      else if (SPREADSHEET_ERROR.test(cell)) return doubt(row, "a spreadsheet's error");
      else if (others === 0 && DECIMAL_COMMA.test(cell)) return doubt(row, "which most programs read as no number");
      else if (others++ === 0) firstOther = row;
    }
    return others > 0 && numbers > others ? doubt(firstOther, "in a column of numbers") : [];
  });
  const last = count - 1;
  if (last > 0 && names.some((_, column) => TOTAL.test(String(value(last, column))))) {
    doubts.push(`${origin(last)}: this looks like a line of totals, and becomes a task. Remove it if it is none.`);
  }
  return doubts;
}
