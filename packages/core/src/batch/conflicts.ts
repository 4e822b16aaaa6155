import type * as z from "zod";
import { BlockyardError, invalidConfig } from "../errors.js";

export type OptionPath = readonly (string | number)[];

/** What is wrong with one of a provider's options, given the others. */
export interface OptionIssue {
  readonly path: OptionPath;
  readonly message: string;
}

/** Adds the checks that look at several options together. They run only once each option is valid by itself. */
export function refusingConflicts<Schema extends z.ZodType>(
  fields: Schema,
  conflictsOf: (options: z.output<Schema>) => OptionIssue[],
): Schema {
  return fields.superRefine(
    (options, context) => {
      for (const { path, message } of conflictsOf(options)) {
        context.addIssue({ code: "custom", path: [...path], message });
      }
    },
    { when: ({ issues }) => issues.length === 0 },
  );
}

/** The entries of `schedulerOptions` that `parse` refuses. */
export function unreadableEntries(entries: readonly string[], parse: (entry: string) => unknown): OptionIssue[] {
  return entries.flatMap((entry, index) => {
    try {
      parse(entry);
      return [];
    } catch (error) {
      if (!(error instanceof BlockyardError)) throw error;
      return [{ path: ["schedulerOptions", index], message: error.message }];
    }
  });
}

/** What a scheduler's parser throws for an entry of `schedulerOptions`. */
export function unreadable(message: string): BlockyardError {
  return invalidConfig(message);
}
