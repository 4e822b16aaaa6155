import { withShellOptions } from "@blockyard/core/config";
import {
  type CallWork,
  type CommandWork,
  encodeArguments,
  type Interpreter,
  type PythonWork,
  referenceTo,
  type Stamp,
  toPickle,
  type Work,
} from "@blockyard/core/protocol";
import { SharedValue } from "@blockyard/runtime";
import { FOR_COMMAND, FOR_NODE, FOR_PYTHON, type Hold, type NeedsPart, needsOf, sending } from "./needs.js";
import type { Parameters } from "./rows.js";
import type { Definition, Group } from "./types.js";
import { neededFiles, type ReadEntry } from "./upstream.js";
import { taskFilesOf } from "./watched.js";

export interface PythonCode {
  readonly callable: SharedValue;
  readonly modules: SharedValue;
}

/** The function of a `call`. JavaScript's is the number that the coordinator has given it. */
export type GroupCode = number | PythonCode;

export interface WorkSources {
  readonly read: ReadEntry;
  readonly hold: Hold;
  readonly stamps?: ReadonlyMap<string, Stamp>;
}

/** Gives the function that makes a row's work. `code` is the group's function, if it is a `call`. */
export function workFor(group: Group, code: GroupCode | undefined, sources: WorkSources): (row: number) => Work {
  if (code === undefined) return commandsFor(group, sources);
  return typeof code === "number" ? nodeCallsFor(group, code, sources) : pythonCallsFor(group, code, sources);
}

function commandsFor(group: Group, { read, hold, stamps }: WorkSources): (row: number) => Work {
  const needs = needsOf(group, FOR_COMMAND, read, hold);
  const listsFiles = group.joins.some(({ upstream, orderOnly }) => !orderOnly && upstream.hasOutputs);
  /** Weak, since a large part must not outlive the tasks that need it. */
  const known = new WeakMap<object, { readonly parts: readonly object[]; readonly files: CommandWork["files"] }>();
  return (row) => {
    const { run = "", init, wrapper, env, cwd, stdout, stderr, shellOptions, params, value } = group.define(row);
    const parameters = group.rows.parameters(row);
    const variables = { ...env, ...params };
    for (const name of group.rows.names) variables[name] = String(parameters[name]);
    const parts = needs(row);
    let last = parts[0] && known.get(parts[0]);
    if (parts[0] && !last?.parts.every((part, index) => part === parts[index])) {
      last = { parts, files: needsFiles(parts, listsFiles, cwd) };
      known.set(parts[0], last);
    }
    return {
      kind: "command",
      command: withShellOptions(run, shellOptions),
      init,
      wrapper,
      files: last?.files,
      taskFiles: taskFilesOf(group, row, stamps),
      value,
      surroundings: { cwd, env: variables, stdout, stderr },
    };
  };
}

function needsFiles(parts: readonly NeedsPart<string>[], listsFiles: boolean, cwd?: string): CommandWork["files"] {
  const contents = parts.map(({ content }) => content);
  const text = contents.every((content) => typeof content === "string") ? contents.join("") : { parts: contents };
  if (!listsFiles) return { BLOCKYARD_NEEDS: text };
  const paths = neededFiles(parts);
  // Declared paths start at the working directory, which only the node can spell out.
  const list = cwd === undefined ? paths.map((path) => `${path}\n`).join("") : { paths };
  return { BLOCKYARD_NEEDS: text, BLOCKYARD_NEEDED_FILES: list };
}

function nodeCallsFor(group: Group, code: number, { read, hold, stamps }: WorkSources): (row: number) => Work {
  const needs = needsOf(group, FOR_NODE, read, hold);
  return (row) => ({
    kind: "call",
    code,
    ...nodeArguments(group.rows.parameters(row), needs(row)),
    surroundings: surroundingsOf(group.define(row)),
    taskFiles: taskFilesOf(group, row, stamps),
  });
}

function nodeArguments(
  parameters: Parameters,
  parts: readonly NeedsPart<readonly object[]>[],
): Pick<CallWork, "args" | "shared" | "joinsLast"> {
  if (parts.length === 0) return { args: encodeArguments([parameters]) };
  const shared = sharedIn(parts);
  const lists = parts.map(({ content }) => (content instanceof SharedValue ? referenceTo(content.id) : content));
  if (shared.length === 0) return { args: sending(() => encodeArguments([parameters, lists.flat()])) };
  return { args: sending(() => encodeArguments([parameters, lists])), shared, joinsLast: true };
}

function pythonCallsFor(group: Group, code: PythonCode, { read, hold, stamps }: WorkSources): (row: number) => Work {
  const needs = needsOf(group, FOR_PYTHON, read, hold);
  let interpreter: Interpreter | undefined;
  return (row) => {
    const definition = group.define(row);
    interpreter ??= { program: definition.python, init: definition.init, modules: code.modules };
    return {
      kind: "python",
      callable: code.callable,
      interpreter,
      view: true,
      ...pythonArguments(group.rows.parameters(row), needs(row)),
      surroundings: surroundingsOf(definition),
      taskFiles: taskFilesOf(group, row, stamps),
    };
  };
}

/** The worker reads the parts only for a function that takes `needs`. */
function pythonArguments(
  parameters: Parameters,
  parts: readonly NeedsPart<Uint8Array>[],
): Pick<PythonWork, "args" | "shared"> {
  if (parts.length === 0) return { args: toPickle([[parameters], null]) };
  const shared = sharedIn(parts);
  const named = parts.map(({ content }) => (content instanceof SharedValue ? content.id : content));
  const args = toPickle([[parameters, named], null]);
  return shared.length === 0 ? { args } : { args, shared: Object.fromEntries(shared.map((one) => [one.id, one])) };
}

function sharedIn(parts: readonly NeedsPart<unknown>[]): SharedValue[] {
  return parts.map(({ content }) => content).filter((content) => content instanceof SharedValue);
}

function surroundingsOf({ env, cwd, stdout, stderr }: Definition): Work["surroundings"] {
  return (env ?? cwd ?? stdout ?? stderr) ? { cwd, env, stdout, stderr } : undefined;
}
