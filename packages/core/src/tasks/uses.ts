// Scarce things that are counted over the whole run, such as licences: how many there are, and how many a task uses.
import * as z from "zod";
import { count, positiveCount } from "../config/fields.js";
import { likelyName } from "../config/likely-name.js";
import { BlockyardError, invalidTask } from "../errors.js";

/** By the name of a limit. */
export type Amounts = Readonly<Record<string, number>>;

export const limitName: z.ZodString = z
  .string()
  .regex(/^[A-Za-z][\w.@-]{0,63}$/, "a limit's name is a letter, then up to 63 letters, digits and . @ - _");

export const limitsSchema: z.ZodType<Amounts, Amounts> = z.record(limitName, positiveCount);
export const usesSchema: z.ZodType<Amounts, Amounts> = z.record(limitName, count);

export function amountOf(amounts: Amounts | undefined, name: string): number | undefined {
  return amounts && Object.hasOwn(amounts, name) ? amounts[name] : undefined;
}

/** One spelling for equal uses, and nothing for a task that uses nothing. */
export function tidyUses(uses: Amounts | undefined): Amounts | undefined {
  const entries = uses && Object.entries(uses).filter(([, amount]) => amount > 0);
  return entries?.length ? Object.fromEntries(entries.sort(([one], [other]) => (one < other ? -1 : 1))) : undefined;
}

/** Why a task with these uses could never start, if it could not. */
export function usesError(task: string, uses: Amounts = {}, limits: Amounts = {}): BlockyardError | undefined {
  for (const [name, amount] of Object.entries(uses)) {
    const limit = amountOf(limits, name);
    if (limit === undefined) {
      const meant = likelyName(name, Object.keys(limits));
      const remedy = meant ? `Did you mean ${meant}?` : `Say how many there are, as in \`limits: { ${name}: 2 }\``;
      return invalidTask(`Task ${task} uses ${name}, which is not among the run's limits. ${remedy}`);
    }
    if (amount > limit) return overLimit(task, name, amount, limit);
  }
  return undefined;
}

export function overLimit(task: string, name: string, amount: number, limit: number): BlockyardError {
  const problem = `It uses ${amount} of ${name}, and the limit is ${limit}. Use fewer, or raise the limit`;
  return new BlockyardError("NEVER_FITS", `Task ${task} can never run. ${problem}`);
}

/** How many such tasks the amounts are enough for, and the limit that allows the fewest. */
export function tasksWithin(uses: Amounts, left: (name: string) => number): { tasks: number; limit: string } {
  let fewest = { tasks: Infinity, limit: "" };
  for (const [limit, amount] of Object.entries(uses)) {
    const tasks = Math.max(0, Math.floor(left(limit) / amount));
    if (tasks < fewest.tasks) fewest = { tasks, limit };
  }
  return fewest;
}
