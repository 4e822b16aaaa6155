import { dirname, resolve } from "node:path";
import { LIMITS, type Params, parseDocument, type Refuse, readText, type TaskSpec } from "@blockyard/campaign";
import { invalidConfig } from "@blockyard/core";
import { type ConfigSource, configError, isMapping, parseConfig } from "@blockyard/core/config";
import { readExecutors, type SavedExecutors } from "../config/saved-executors.js";
import { diskInputs, type Inputs, PACK_SUFFIX, readPack } from "./inputs.js";
import { type Overrides, withOverrides, withSourcePaths } from "./params.js";
import { type RunFileContent, runFileSchema } from "./schema.js";

/** What the command line changes in a run file. */
export interface FileFlags {
  readonly set?: Overrides;
  /** A name or a path, for executors in place of the file's own. */
  readonly executors?: string;
}

/** A run file, checked but not expanded. */
export interface RunFile {
  /** Absolute. */
  readonly path: string;
  /** What local paths are relative to, and where tasks run unless `ssh` says otherwise. */
  readonly dir: string;
  readonly text: string;
  readonly options: Omit<RunFileContent, "tasks" | "params">;
  /** With `set` applied. */
  readonly params: Params;
  readonly set: Overrides;
  /** Those that it was loaded with. */
  readonly flags: FileFlags;
  /** Written out, also where the file only names them. */
  readonly executorsAsTyped: unknown;
  /** Empty for a pool, which has only executors. */
  readonly tasks: Readonly<Record<string, TaskSpec>>;
  readonly inputs: Inputs;
  readonly source: ConfigSource;
  refuseFor(task: string): Refuse;
}

const TEXT_KEYS: ReadonlySet<string> = new Set([
  "run",
  "wrapper",
  "env",
  "cwd",
  "stdout",
  "stderr",
  "executor",
  "inputs",
  "outputs",
]);

/** Reads a run file, or a pack of one, and none of the files that it names. Throws `INVALID_CONFIG`. */
export function loadRunFile(typedPath: string, { set = {}, executors: named }: FileFlags = {}): RunFile {
  const path = resolve(typedPath);
  const dir = dirname(path);
  const pack = path.endsWith(PACK_SUFFIX) ? readPack(path) : undefined;
  const file = pack?.name ?? typedPath;
  const text = pack?.text ?? readText(path, file, LIMITS.runFileBytes);
  const { value, asTyped, lineOf } = parseDocument(text, file);
  if (!isMapping(value)) {
    const problem = value === null ? "is empty" : "is not a run file, which has a `tasks` key";
    throw invalidConfig(`${file} ${problem}. \`blockyard init\` writes one to start from`);
  }

  const saved = pack ? undefined : savedExecutors(value.executors, named, dir);
  const executors = pack ? withoutSsh(pack.executors ?? value.executors) : (saved?.typed ?? value.executors);
  const typedParams = mapValues(value.params, (one, name) =>
    one === null ? one : valueAt(valueAt(asTyped, "params"), name),
  );
  const input = {
    ...value,
    executors,
    params: typedParams,
    tasks: withValuesAsTyped(value.tasks, valueAt(asTyped, "tasks")),
  };
  const source: ConfigSource = { keys: "snake", file, lineOf };
  const stray = Object.keys(value).find((key) => !(key in runFileSchema.shape) && looksLikeTask(value[key]));
  if (stray) throw configError([{ path: [stray], message: "this looks like a task. Indent it under `tasks`" }], source);
  const { tasks: specs = {}, params: defaults = {}, ...options } = parseConfig(runFileSchema, input, source);
  if (Object.keys(specs).length === 0 && !executors) {
    throw configError([{ path: ["tasks"], message: "is missing. Add a task, with a `run` command" }], source);
  }
  const params = withOverrides(defaults, set);
  const tasks = Object.fromEntries(Object.entries(specs).map(([name, spec]) => [name, withSourcePaths(spec, params)]));
  const refuseFor: RunFile["refuseFor"] = (task) => (at, message) => {
    throw configError([{ path: ["tasks", task, ...at], message }], source);
  };
  const inputs = pack?.inputs ?? diskInputs(dir);
  return {
    path,
    dir,
    text,
    options,
    params,
    set,
    flags: { set, executors: named },
    executorsAsTyped: executors ?? undefined,
    tasks,
    inputs,
    source,
    refuseFor,
  };
}

/** A path in the file starts at its folder, and one on the command line at ours. */
function savedExecutors(own: unknown, named: string | undefined, dir: string): SavedExecutors | undefined {
  if (named !== undefined) return readExecutors(named, ".");
  return typeof own === "string" ? readExecutors(own, dir) : undefined;
}

/** The tables and lists of commands, as typed. */
export function textInputsOf({ tasks }: RunFile): string[] {
  const paths = Object.values(tasks)
    .flatMap(({ table, commands }) => [commands, typeof table === "object" && "file" in table ? table.file : table])
    .filter((path) => typeof path === "string");
  return [...new Set(paths)];
}

function looksLikeTask(value: unknown): boolean {
  return ["run", "call", "commands"].some((key) => typeof valueAt(value, key) === "string");
}

/** What reaches a task is text as typed: YAML must not turn `007` into 7, or `run: true` into a boolean. */
function withValuesAsTyped(tasks: unknown, typedTasks: unknown): unknown {
  return mapValues(tasks, (task, name) =>
    mapValues(task, (value, key) => fieldAsTyped(key, value, valueAt(valueAt(typedTasks, name), key))),
  );
}

/** A range and a table's `header_line` stay numbers, and a key with no value stays null, to be refused as such. */
function fieldAsTyped(key: string, value: unknown, typed: unknown): unknown {
  if (value === null) return value;
  if (key === "table") return isMapping(value) ? value : typed;
  if (key !== "matrix") return TEXT_KEYS.has(key) ? typed : value;
  return mapValues(value, (axis, name) => (isMapping(axis) || axis === null ? axis : valueAt(typed, name)));
}

/** A pack runs on the host that its executors name. */
function withoutSsh(executors: unknown): unknown {
  return mapValues(executors, (executor) =>
    mapValues(executor, (section, key) => {
      if (key !== "provider" || !isMapping(section)) return section;
      const { ssh: _, ...provider } = section;
      return provider;
    }),
  );
}

function valueAt(value: unknown, key: string): unknown {
  return isMapping(value) ? value[key] : undefined;
}

function mapValues(value: unknown, convert: (inner: unknown, key: string) => unknown): unknown {
  if (!isMapping(value)) return value;
  return Object.fromEntries(Object.entries(value).map(([key, inner]) => [key, convert(inner, key)]));
}
