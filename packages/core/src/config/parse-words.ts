// Says in plain words what zod found wrong with a value.
import type * as z from "zod";
import { shorten } from "../units.js";
import { likelyName } from "./likely-name.js";

type RawIssue = z.core.$ZodRawIssue;

const TYPE_NAMES: Readonly<Record<string, string>> = {
  string: "text",
  number: "a number",
  int: "a whole number",
  boolean: "true or false",
  array: "a list",
  tuple: "a list",
  object: "keys with values",
  record: "keys with values",
  undefined: "nothing",
  null: "nothing",
};

const BOUNDS = {
  minimum: { inclusive: "at least", exclusive: "above" },
  maximum: { inclusive: "at most", exclusive: "below" },
} as const;

/** `a, b or c`. */
export function alternatives(words: readonly string[]): string {
  const distinct = [...new Set(words)];
  return distinct.length < 2 ? distinct.join("") : `${distinct.slice(0, -1).join(", ")} or ${distinct.at(-1)}`;
}

function describeValue(value: unknown): string {
  if (typeof value === "string") return JSON.stringify(shorten(value));
  if (Array.isArray(value)) return "a list";
  if (typeof value === "function") return "a function";
  if (typeof value !== "object" || value === null) return String(value);
  const kind = Object.getPrototypeOf(value)?.constructor?.name ?? "Object";
  return kind === "Object" ? "keys with values" : `an instance of ${kind}`;
}

/** How the words begin when nothing but a mapping will do. */
export const KEYS_EXPECTED: string = `expected ${TYPE_NAMES.object}, not`;

/** What an issue says that the value should have been, if the value is of another kind altogether. */
function expectedBy(issue: RawIssue | z.core.$ZodIssue): string[] | undefined {
  if (issue.code === "invalid_type") return [TYPE_NAMES[issue.expected] ?? `an instance of ${issue.expected}`];
  if (issue.code === "invalid_value") return issue.values.map(String);
  if (issue.code === "custom" && issue.params?.expected) return [issue.params.expected];
  if (issue.code !== "invalid_union" || issue.errors.length === 0) return undefined;
  const branches = issue.errors.map(mismatchOf);
  return branches.every((expected) => expected !== undefined) ? branches.flat() : undefined;
}

/** What one branch of a union wanted, if it refused the value as a whole. */
export function mismatchOf(branch: readonly z.core.$ZodIssue[]): string[] | undefined {
  return branch.map((issue) => (issue.path.length === 0 ? expectedBy(issue) : undefined)).find(Boolean);
}

function mismatch(expected: readonly string[], value: unknown): string {
  const wanted = alternatives(expected);
  if (value === undefined) return `is missing. It takes ${wanted}`;
  if (value === null) return `has no value. Give it ${wanted}, or leave it out`;
  const problem = `expected ${wanted}, not ${describeValue(value)}`;
  if (typeof value !== "object" && expected.includes("text")) return `${problem}. Put it in quotes`;
  if (typeof value !== "string") return problem;
  if (value.trim() !== "" && Number.isFinite(Number(value)) && wanted.includes("number")) {
    return `${problem}. Remove the quotes`;
  }
  const choices = expected.filter((choice) => !Object.values(TYPE_NAMES).includes(choice) && !choice.includes(" "));
  const likely = likelyName(value, choices);
  if (likely) return `${problem}. Did you mean ${likely}?`;
  return wanted === "a list" ? `${problem}. Write it as [${describeValue(value)}]` : problem;
}

function outOfRange(
  { origin, inclusive, input }: RawIssue & { origin?: string; inclusive?: boolean },
  bound: keyof typeof BOUNDS,
  limit: string,
): string {
  const words = BOUNDS[bound];
  if (origin === "number" || origin === "int") {
    return `must be ${inclusive ? words.inclusive : words.exclusive} ${limit}, not ${describeValue(input)}`;
  }
  if (bound === "minimum" && limit === "1") return "is empty. Fill it in, or leave it out";
  return `must have ${words.inclusive} ${limit} ${origin === "string" ? "characters" : "items"}`;
}

/** Words for an issue whose schema has none of its own. */
export function wordsFor(issue: RawIssue): string | undefined {
  if (issue.code === "too_small") return outOfRange(issue, "minimum", String(issue.minimum));
  if (issue.code === "too_big") return outOfRange(issue, "maximum", String(issue.maximum));
  if (issue.code === "invalid_union" && issue.discriminator !== undefined) {
    const tags = issue.inst?._zod as z.core.$ZodTypeInternals | undefined;
    const choices = [...(tags?.propValues?.[issue.discriminator] ?? [])].map(String);
    return mismatch(choices, (issue.input as Record<string, unknown>)[issue.discriminator]);
  }
  const expected = expectedBy(issue);
  return expected && mismatch(expected, issue.input);
}
