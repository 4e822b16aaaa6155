import type * as z from "zod";
import { BlockyardError, type ErrorCode } from "../errors.js";
import { likelyName } from "./likely-name.js";
import { camelKeys, MISSPELT, type Spell, snakeCase } from "./parse-keys.js";
import { ANY_NAME, entriesOf, fieldsOf, formsOf, isMapping, itemsOf } from "./parse-shape.js";
import { alternatives, KEYS_EXPECTED, mismatchOf, wordsFor } from "./parse-words.js";
import { missingNameRemedy, unknownKeyRemedy } from "./unknown-key.js";

export { likelyName } from "./likely-name.js";
export { snakeCase, snakeKeys } from "./parse-keys.js";

type Path = readonly (string | number)[];
type Issue = z.core.$ZodIssue;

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
  const result = schema.safeParse(value, { error: wordsFor });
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
