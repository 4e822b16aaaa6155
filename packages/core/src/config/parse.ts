// Checks settings against a schema, and says in plain words what is wrong with them and how to mend it.
import type * as z from "zod";
import { BlockyardError, type ErrorCode } from "../errors.js";
import { shorten } from "../units.js";
import {
  ANY_NAME,
  camelKeys,
  entriesOf,
  fieldsOf,
  formsOf,
  isMapping,
  itemsOf,
  MISSPELT,
  placesOf,
  snakeCase,
} from "./keys.js";
import { likelyName } from "./likely-name.js";

type Path = readonly (string | number)[];
type Issue = z.core.$ZodIssue;
type RawIssue = z.core.$ZodRawIssue;
/** Gives a schema's key as the user would type it. */
type Spell = (key: string) => string;

export interface ConfigSource {
  /** How the keys were typed: `snake` in files, `camel` in programs. */
  readonly keys: "snake" | "camel";
  readonly file?: string;
  /** The line of a key, given its path as typed. For a path with no line, its parents are asked about. */
  readonly lineOf?: (path: Path) => number | undefined;
  /** Where the input sits in its file, as typed, if it is only a part of it. */
  readonly at?: Path;
  /** Default `INVALID_CONFIG`. */
  readonly code?: ErrorCode;
}

interface ConfigProblem {
  /** As typed. */
  readonly path: Path;
  readonly message: string;
}

/** Where an issue is, and what is there. */
interface Position {
  /** As typed. */
  readonly path: Path;
  /** As `placesOf` gives it. */
  readonly place: readonly string[];
  readonly fields: ReadonlyMap<string, readonly z.core.$ZodType[]>;
  readonly value: unknown;
}

const MOST_PROBLEMS = 20;
/** Schemas name keys in camelCase, between backticks. */
const KEY_IN_MESSAGE = /`([a-z][A-Za-z.]*)`/g;

/** Checks input against a schema, and throws one error that lists every problem in the user's own spelling. */
export function parseConfig<Schema extends z.ZodType>(
  schema: Schema,
  input: unknown,
  source: ConfigSource,
): z.output<Schema> {
  const value = source.keys === "snake" ? camelKeys([schema], input) : input;
  // Most schemas are used once, so compiling them costs more than it saves.
  const result = schema.safeParse(value, { error: wordsFor, jitless: true });
  if (result.success) return result.data;

  const spell: Spell = source.keys === "snake" ? snakeCase : (key) => key;
  const issues = result.error.issues.flatMap((issue) => innermost(issue, []));
  throw configError(
    issues.flatMap((issue, index) => problemsOf(issue, schema, value, spell, index < MOST_PROBLEMS)),
    source,
  );
}

/** The error for problems that were found outside a schema, worded like those of `parseConfig`. */
export function configError(problems: readonly ConfigProblem[], source: ConfigSource): BlockyardError {
  const lines = problems
    .slice(0, MOST_PROBLEMS)
    .map((problem) => {
      const path = [...(source.at ?? []), ...problem.path];
      return { path, message: problem.message, line: nearestLine(path, source) };
    })
    .sort((one, other) => (one.line ?? 0) - (other.line ?? 0))
    .map(({ path, message, line }) => {
      const place = source.file && (line === undefined ? source.file : `${source.file}:${line}`);
      return [place, formatPath(path), message].filter(Boolean).join(": ");
    });
  if (problems.length > MOST_PROBLEMS) lines.push(`and ${problems.length - MOST_PROBLEMS} more`);
  const message = lines.length === 1 ? lines.join("") : [`${problems.length} problems:`, ...lines].join("\n  ");
  return new BlockyardError(source.code ?? "INVALID_CONFIG", message);
}

function nearestLine(path: Path, source: ConfigSource): number | undefined {
  return path.length === 0 ? undefined : (source.lineOf?.(path) ?? nearestLine(path.slice(0, -1), source));
}

function formatPath(path: Path): string {
  return path.map((step, index) => (typeof step === "number" ? `[${step}]` : index > 0 ? `.${step}` : step)).join("");
}

/** Replaces a union's issue by those of the branch that the user was evidently writing. */
function innermost(issue: Issue, above: readonly PropertyKey[]): Issue[] {
  const path = [...above, ...issue.path];
  if (issue.code === "invalid_key") return issue.issues.flatMap((inner) => innermost(inner, path));
  if (issue.code !== "invalid_union") return [{ ...issue, path }];
  const faults = (branch: readonly Issue[]): number =>
    branch.reduce((sum, inner) => sum + (inner.code === "unrecognized_keys" ? inner.keys.length : 1), 0);
  const [meant] = issue.errors.filter((branch) => !mismatchOf(branch)).sort((a, b) => faults(a) - faults(b));
  return meant ? meant.flatMap((inner) => innermost(inner, path)) : [{ ...issue, path }];
}

/** One that is not shown is only counted, and needs no remedy. Finding one means a search of the whole schema. */
function problemsOf(issue: Issue, root: z.ZodType, input: unknown, spell: Spell, isShown: boolean): ConfigProblem[] {
  const position = follow(issue.path as Path, root, input, spell);
  const { path, place, fields, value } = position;
  if (issue.code !== "unrecognized_keys") {
    const message = issue.message.replace(KEY_IN_MESSAGE, (_, key: string) => `\`${spell(key)}\``);
    const remedy = isShown ? bareValueRemedy(message, position, root, spell) : undefined;
    return [{ path, message: remedy ? `${message}. ${remedy}` : message }];
  }

  const tag = isMapping(value) && typeof value.type === "string" ? value.type : undefined;
  const section = { place, keys: [...fields.keys()], tag };
  return issue.keys.map((key, index) => {
    const typed = key.replace(MISSPELT, "");
    const remedy = isShown && index < MOST_PROBLEMS ? unknownKeyRemedy(typed, section, root, spell) : "";
    return { path: [...path, typed], message: `unknown key. ${remedy}` };
  });
}

/** For a single value where there should be keys, as in `provider: slurm`. */
function bareValueRemedy(message: string, position: Position, root: z.ZodType, spell: Spell): string | undefined {
  const { path, place, fields, value } = position;
  if (fields.size === 0 || (typeof value !== "string" && typeof value !== "number")) return undefined;
  const tags = fields.get("type")?.flatMap((tag) => [...(tag._zod.values ?? [])].map(String)) ?? [];
  const tag = tags.includes(String(value)) ? value : likelyName(String(value), tags);
  if (tag) return `Write { type: "${tag}" }`;
  if (!message.startsWith(KEYS_EXPECTED)) return undefined;
  if (tags.length > 0) return `Give it a type: ${alternatives(tags)}`;
  const misplaced = place.at(-1) === ANY_NAME ? missingNameRemedy(String(path.at(-1)), place, root, spell) : undefined;
  return misplaced ?? `Use ${alternatives([...fields.keys()].map(spell))}`;
}

/** Walks the schema and the input together, since only the schema can tell our keys from the user's names. */
function follow(steps: Path, root: z.ZodType, input: unknown, spell: Spell): Position {
  const path: (string | number)[] = [];
  const place: string[] = [];
  let value = input;
  let forms = formsOf(root, value);
  for (const step of steps) {
    const field = fieldsOf(forms).get(String(step));
    path.push(field ? spell(String(step)) : step);
    place.push(field ? String(step) : ANY_NAME);
    value = (value as Record<PropertyKey, unknown> | undefined)?.[step];
    forms = (field ?? [...entriesOf(forms), ...itemsOf(forms)]).flatMap((schema) => formsOf(schema, value));
  }
  return { path, place, fields: fieldsOf(forms), value };
}

/** The mapping in which the key was typed. */
interface Section {
  /** As `placesOf` gives it. */
  readonly place: readonly string[];
  /** The keys that it takes. */
  readonly keys: readonly string[];
  /** Its `type`. */
  readonly tag?: string;
}

/** Tells a misspelt key from one that is in the wrong section, or that belongs to another `type`. */
function unknownKeyRemedy(typed: string, { place, keys, tag }: Section, root: z.ZodType, spell: Spell): string {
  const isTyped = (key = ""): boolean => snakeCase(key) === snakeCase(typed);
  const sharedSteps = (other: readonly string[]): number => other.findIndex((step, index) => step !== place[index]);
  const [nearest] = placesOf([root])
    .filter((other) => isTyped(other.at(-1)))
    .sort((one, other) => sharedSteps(other) - sharedSteps(one));
  const likely = likelyName(typed, keys);
  const guess = likely && `Did you mean ${spell(likely)}?`;
  if (!nearest || keys.some(isTyped)) {
    return guess ?? (keys.length > 0 ? `Use ${alternatives(keys.map(spell))}` : "Remove it");
  }

  const home = nearest.slice(0, -1);
  if (home.join() === place.join()) {
    return `It does not apply ${tag ? `to the type ${tag}` : "here"}. ${guess ?? "Remove it"}`;
  }
  const belongs = `belongs ${describePlace(home, spell)}`;
  // A key of the section next door is more likely misplaced than misspelt.
  const isNextDoor = sharedSteps(nearest) >= Math.max(1, place.length - 1);
  return guess && !isNextDoor ? `${guess} As written, it ${belongs}` : `It ${belongs}`;
}

/** For a key that stands where the user's own name for a section should, as in `executors: { type: slurm }`. */
function missingNameRemedy(typed: string, place: readonly string[], root: z.ZodType, spell: Spell): string | undefined {
  const [nearest] = placesOf([root])
    .filter((other) => other.length > place.length && place.every((step, index) => step === other[index]))
    .filter((other) => snakeCase(other.at(-1) ?? "") === snakeCase(typed))
    .sort((one, other) => one.length - other.length);
  return nearest && `A name of your own goes here, and ${typed} belongs ${describePlace(nearest.slice(0, -1), spell)}`;
}

function describePlace(place: readonly string[], spell: Spell): string {
  const names = place.map((step) => (step === ANY_NAME ? "<name>" : spell(step)));
  return names.length === 0 ? "at the top level" : `under ${names.join(".")}`;
}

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
function alternatives(words: readonly string[]): string {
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
const KEYS_EXPECTED: string = `expected ${TYPE_NAMES.object}, not`;

/** What an issue says that the value should have been, if the value is of another kind altogether. */
function expectedBy(issue: RawIssue | Issue): string[] | undefined {
  if (issue.code === "invalid_type") return [TYPE_NAMES[issue.expected] ?? `an instance of ${issue.expected}`];
  if (issue.code === "invalid_value") return issue.values.map(String);
  if (issue.code === "custom" && issue.params?.expected) return [issue.params.expected];
  if (issue.code !== "invalid_union" || issue.errors.length === 0) return undefined;
  const branches = issue.errors.map(mismatchOf);
  return branches.every((expected) => expected !== undefined) ? branches.flat() : undefined;
}

/** What one branch of a union wanted, if it refused the value as a whole. */
function mismatchOf(branch: readonly Issue[]): string[] | undefined {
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
function wordsFor(issue: RawIssue): string | undefined {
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
