import { BlockyardError, invalidTask } from "@blockyard/core";
import type { CommandWork } from "@blockyard/core/protocol";
import type { AttemptEnd } from "../../workers/runner.js";
import type { Paths } from "../../workers/surroundings.js";
import { isPlainCommand, isPlainName, soleCommandOf } from "./sole-command.js";

/** About what Linux allows a program for its arguments and environment together. */
const MAX_REQUEST_BYTES = 2 * 2 ** 20;

export type Variables = Readonly<Record<string, string>>;

/** The fields that a warm shell remembers from one task to the next, always in this order. */
export function lastingFields(command: CommandWork["command"], own: Variables, streams: string): string[] {
  const text = typeof command === "string" ? command : command[0];
  if (text === undefined) throw invalidTask("The command is an empty list. Name a program");
  const fields = [`t${text}`, `w${streams}`];
  for (const name in own) fields.push(`g${name}=${own[name]}`);
  return fields;
}

/** Bash's words for sending a task's streams to its files. The paths themselves stay in variables. */
export function redirectionsOf({ stdout, stderr }: Paths, appends: boolean): string {
  const to = appends ? ">>" : ">";
  const errors = stderr === stdout ? "2>&1" : `2${to}"$__by_err"`;
  return [stdout && `${to}"$__by_out"`, stderr && errors].filter(Boolean).join(" ");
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
  // The variables that steer bash itself are in capitals, and are never set in the warm shell.
  const needsSubshell = needsPid || !!paths.cwd || Object.keys(env ?? {}).some((name) => !/[a-z]/.test(name));
  if (typeof command === "string") {
    const name = soleCommandOf(command);
    if (name === undefined) return [...fields, "s"];
    return [...fields, `a${name}`, needsSubshell || !isPlainCommand(command, env ?? {}) ? "s" : "S"];
  }
  const [name = "", ...words] = command;
  const args = words.map((word) => `a${word}`);
  if (fields.length === 0 && !needsSubshell) return [...args, /^\.?\//.test(name) ? "p" : "n"];
  return [...fields, ...args, needsSubshell || !isPlainName(name) ? "l" : "L"];
}

export function isBareProgram(fields: readonly string[]): boolean {
  return fields.at(-1) === "p" || fields.at(-1) === "n";
}

/** A request that has only arguments. */
export function encodeCall(letter: "c" | "x", words: readonly string[]): string {
  return encodeFields([...words.map((word) => `a${word}`), letter]);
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

/** `until` is in milliseconds since the epoch, since bash has no other clock. */
export function encodeBatch(requests: readonly string[], until: number): string {
  const fields = requests.join("");
  return `a${Math.ceil(until)}000\0b${fields.split("\0").length - 1}\0${fields}`;
}

/** An empty field, which does nothing if the batch is over already. */
export const STOP_BATCH = "\0";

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
