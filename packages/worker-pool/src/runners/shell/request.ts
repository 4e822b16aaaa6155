import { BlockyardError, invalidTask } from "@blockyard/core";
import type { CommandWork } from "@blockyard/core/protocol";
import type { AttemptEnd } from "../../workers/runner.js";
import type { Paths } from "../../workers/surroundings.js";

/** About what Linux allows a program for its arguments and environment together. */
const MAX_REQUEST_BYTES = 2 * 2 ** 20;

export type Variables = Readonly<Record<string, string>>;

/** The fields that a warm shell remembers from one task to the next, always in this order. */
export function lastingFields(command: CommandWork["command"], own: Variables): string[] {
  const text = typeof command === "string" ? command : command[0];
  if (text === undefined) throw invalidTask("The command is an empty list. Name a program");
  const fields = [`t${text}`];
  for (const name in own) fields.push(`g${name}=${own[name]}`);
  return fields;
}

/** The name that a script runs, if it is plainly one command with arguments and redirections, and nothing else. */
function soleCommandOf(script: string): string | undefined {
  const line = script.replaceAll("\\\n", "").trim();
  // `time` is a keyword as well as a program, and `setsid` does not wait when it leads a process group.
  if (/[\n;|()`]|(?<![<>])&|\b(time|setsid) /.test(line) || /^\s/.test(script)) return undefined;
  return /^[\w./][\w./+-]*(?= |$)/.exec(line)?.[0];
}

/** The other fields, which make it run the command. `driver.ts` says what they all mean. */
export function commandFields(
  command: CommandWork["command"],
  env: Variables | undefined,
  paths: Paths,
  needsPid: boolean,
): string[] {
  const fields = env ? Object.entries(env).map(([name, value]) => `e${checkName(name)}=${value}`) : [];
  if (paths.cwd) fields.push(`d${paths.cwd}`);
  if (paths.stdout) fields.push(`o${paths.stdout}`);
  if (paths.stderr) fields.push(`r${paths.stderr}`);
  if (typeof command === "string") {
    const name = soleCommandOf(command);
    return name === undefined ? [...fields, "s"] : [...fields, `a${name}`, "s"];
  }
  const isPath = /^\.?\//.test(command[0] ?? "");
  const direct = isPath ? "p" : "n";
  const run = needsPid || fields.length > 0 ? "l" : direct;
  return [...fields, ...command.slice(1).map((word) => `a${word}`), run];
}

/** Leaves out the leading fields that the shell holds already. They still count towards the limit. */
export function encodeFields(fields: readonly string[], held: readonly string[] = []): string {
  if (fields.some((field) => field.includes("\0"))) {
    throw invalidTask("A command, its variables and its paths cannot hold a NUL character");
  }
  const bytes = Buffer.byteLength(fields.join("\0")) + 1;
  if (bytes <= MAX_REQUEST_BYTES) return `${fields.filter((field, index) => field !== held[index]).join("\0")}\0`;
  const sizes = `${bytes} bytes, and the limit is ${MAX_REQUEST_BYTES}`;
  throw new BlockyardError("PAYLOAD_TOO_LARGE", `The command and its variables are ${sizes}. Pass the data in a file`);
}

export function checkName(name: string): string {
  // The warm shell's own variables hold the command, and must not be set to a task's data.
  if (/^(?!__by_)[A-Za-z_]\w*$/.test(name)) return name;
  const rule = "Use letters, digits and underscores, and begin with neither a digit nor __by_";
  throw invalidTask(`${JSON.stringify(name)} cannot name an environment variable. ${rule}`);
}

/**
 * In a subshell `$$` is the warm shell, which `kill $$` would end, and `$PPID` is not the command's parent. A script
 * that uses either gets a bash of its own.
 */
export function withOwnPid({ command, init }: CommandWork): CommandWork["command"] {
  // A new bash would lose the functions that `init` has defined.
  return typeof command === "string" && !init && /\$\$|PPID/.test(command) ? asList(command) : command;
}

/** Adds the remedy to the failure of a script that bash has stopped for reading an unset variable. */
export function withUnsetRemedy(outcome: AttemptEnd): AttemptEnd {
  const { failure, output } = outcome;
  if (failure?.code !== "COMMAND_FAILED" || !/: unbound variable\s*$/.test(output?.stderr.slice(-100) ?? ""))
    return outcome;
  const remedy = 'To let it read unset variables, give the task shell_options: "+u" (shellOptions in a program)';
  return { ...outcome, failure: { ...failure, message: `${failure.message}. ${remedy}` } };
}

export function asList(command: CommandWork["command"]): readonly string[] {
  return typeof command === "string" ? ["bash", "-euo", "pipefail", "-c", command] : command;
}
