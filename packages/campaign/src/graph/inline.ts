// The sources that stand in the run file itself: the axes of a matrix, and a table given as a list.
import { formatCount } from "@blockyard/core";
import { LIMITS } from "./limits.js";
import { nameOfHeading, nameProblem, valueProblem } from "./names.js";
import type { Source } from "./rows.js";
import type { Range } from "./spec.js";
import type { RefuseValue } from "./types.js";

export function axisSource(name: string, axis: readonly string[] | Range, refuse: RefuseValue): Source {
  const problem = nameProblem(name) ?? ("from" in axis ? undefined : axis.map(valueProblem).find(Boolean));
  if (problem) refuse(problem);
  const common = { label: "the matrix", names: [name] };
  if ("from" in axis) return { ...common, ...rangeOf(axis, refuse) };
  return { ...common, count: axis.length, value: (index) => axis[index] as string };
}

/** Counts in whole units of the last decimal place, so that steps of 0.1 reach 0.3 and not 0.30000000000000004. */
function rangeOf({ from, to, step = 1 }: Range, refuse: RefuseValue): Pick<Source, "count" | "value"> {
  if (step === 0) refuse("a step of 0 never reaches `to`. Give another");
  if ((to - from) * step < 0) {
    refuse(`steps of ${step} never get from ${from} to ${to}. Swap them, or add a step of ${-step}`);
  }
  if ((to - from) / step >= LIMITS.tasks) {
    refuse(
      `the range has more values than the limit of ${formatCount(LIMITS.tasks)} tasks. Split it over several run files`,
    );
  }
  const places = Math.max(...[from, to, step].map(decimalPlaces));
  const [first = 0, last = 0, stride = 1] = [from, to, step].map((end) => Math.round(end * 10 ** places));
  if (![first, last, stride].every(Number.isSafeInteger)) {
    refuse("the range needs more than 15 digits. List its values");
  }
  return {
    count: Math.floor((last - first) / stride) + 1,
    value: (index) => (places === 0 ? first + index * stride : Number(`${first + index * stride}e-${places}`)),
  };
}

function decimalPlaces(value: number): number {
  const [digits = "", exponent] = value.toExponential().split("e");
  return Math.max(0, (digits.split(".")[1]?.length ?? 0) - Number(exponent));
}

/** A key that a row leaves out is an empty cell. */
export function listSource(
  entries: Iterable<Readonly<Record<string, string>>>,
  origin: (index: number) => string,
  refuse: (index: number, message: string) => never,
): Source {
  const columns = new Map<string, string[]>();
  const namesByHeading = new Map<string, string>();
  let count = 0;
  for (const entry of entries) {
    for (const [heading, value] of Object.entries(entry)) {
      const name = namesByHeading.get(heading) ?? nameOfHeading(heading);
      const column = columns.get(name) ?? [];
      if (column.length > count) refuse(count, `two keys give ${name}. Rename one`);
      const problem = (column.length > 0 ? undefined : nameProblem(name || heading)) ?? valueProblem(value);
      if (problem) refuse(count, problem);
      column[count] = value;
      columns.set(name, column);
      namesByHeading.set(heading, name);
      if (columns.size > LIMITS.parameters) {
        refuse(count, `the rows have more keys than the limit of ${formatCount(LIMITS.parameters)}. Remove some`);
      }
    }
    count++;
  }
  const values = [...columns.values()];
  const value = (index: number, column: number): string => values[column]?.[index] ?? "";
  return { label: "the table", names: [...columns.keys()], count, value, origin };
}
