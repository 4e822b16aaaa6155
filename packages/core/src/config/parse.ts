import type * as z from "zod";
import { BlockyardError, type ErrorCode } from "../errors.js";
import { camelKeys, MISSPELT, snakeCase } from "./parse-keys.js";
import { ANY_NAME, entriesOf, fieldsOf, formsOf, isMapping, itemsOf, placesOf } from "./parse-shape.js";
import { alternatives, likelyName, mismatchOf, wordsFor } from "./parse-words.js";

export { snakeCase, snakeKeys } from "./parse-keys.js";
export { likelyName } from "./parse-words.js";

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

export interface ConfigProblem {
  /** As typed. */
  readonly path: Path;
  readonly message: string;
}

const MOST_PROBLEMS = 20;

/** Checks input against a schema, and throws one error that lists every problem in the user's own spelling. */
export function parseConfig<Schema extends z.ZodType>(
  schema: Schema,
  input: unknown,
  source: ConfigSource,
): z.output<Schema> {
  const value = source.keys === "snake" ? camelKeys([schema], input) : input;
  const result = schema.safeParse(value, { error: wordsFor });
  if (result.success) return result.data;

  const spell = source.keys === "snake" ? snakeCase : (key: string): string => key;
  const issues = result.error.issues.flatMap((issue) => innermost(issue, []));
  throw configError(
    issues.flatMap((issue) => problemsOf(issue, schema, value, spell)),
    source,
  );
}

/** The error for problems that were found outside a schema, worded like those of `parseConfig`. */
export function configError(problems: readonly ConfigProblem[], source: ConfigSource): BlockyardError {
  const lines = problems
    .slice(0, MOST_PROBLEMS)
    .map(({ path, message }) => ({ path: [...(source.at ?? []), ...path], message }))
    .map(({ path, message }) => ({ path, message, line: nearestLine(path, source) }))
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

function problemsOf(issue: Issue, root: z.ZodType, input: unknown, spell: (key: string) => string): ConfigProblem[] {
  const path: (string | number)[] = [];
  const place: string[] = [];
  let schemas: z.core.$ZodType[] = [root];
  let value = input;
  const forms = (): ReturnType<typeof formsOf> => schemas.flatMap((schema) => formsOf(schema, value));
  for (const step of issue.path as Path) {
    const field = fieldsOf(forms()).get(String(step));
    path.push(field ? spell(String(step)) : step);
    place.push(field ? String(step) : ANY_NAME);
    schemas = field ?? [...entriesOf(forms()), ...itemsOf(forms())];
    value = (value as Record<PropertyKey, unknown> | undefined)?.[step];
  }
  if (issue.code !== "unrecognized_keys") {
    const message = issue.message.replace(/`([a-z][A-Za-z.]*)`/g, (_, key: string) => `\`${spell(key)}\``);
    const tags = fieldsOf(forms()).get("type") ?? [];
    const isTag = typeof value === "string" && tags.some((tag) => tag._zod.values?.has(value as string));
    return [{ path, message: isTag ? `${message}. Write { type: "${value}" }` : message }];
  }

  const known = [...fieldsOf(forms()).keys()];
  const tag = isMapping(value) && typeof value.type === "string" ? value.type : undefined;
  return issue.keys.map((key, index) => {
    const typed = key.replace(MISSPELT, "");
    const remedy = index < MOST_PROBLEMS ? remedyFor(typed, { root, place, known, tag }, spell) : "";
    return { path: [...path, typed], message: `unknown key. ${remedy}` };
  });
}

function remedyFor(
  typed: string,
  { root, place, known, tag }: { root: z.ZodType; place: string[]; known: string[]; tag?: string },
  spell: (key: string) => string,
): string {
  const same = (key = ""): boolean => snakeCase(key) === snakeCase(typed);
  const shared = (other: readonly string[]): number => other.findIndex((step, index) => step !== place[index]);
  const [elsewhere] = placesOf([root])
    .filter((other) => same(other.at(-1)))
    .sort((one, other) => shared(other) - shared(one));
  const likely = likelyName(typed, known);
  const keysHere = known.length > 0 ? `Use ${alternatives(known.map(spell))}` : "Remove it";
  if (!elsewhere || known.some(same)) return likely ? `Did you mean ${spell(likely)}?` : keysHere;

  const parent = elsewhere.slice(0, -1);
  if (parent.join() === place.join()) {
    const misfit = `It does not apply ${tag ? `to the type ${tag}` : "here"}`;
    return `${misfit}. ${likely ? `Did you mean ${spell(likely)}?` : "Remove it"}`;
  }
  const names = parent.map((step) => (step === ANY_NAME ? "<name>" : spell(step)));
  const belongs = `belongs ${names.length === 0 ? "at the top level" : `under ${names.join(".")}`}`;
  const nextDoor = shared(elsewhere) >= Math.max(1, place.length - 1);
  return likely && !nextDoor ? `Did you mean ${spell(likely)}? As written, it ${belongs}` : `It ${belongs}`;
}
