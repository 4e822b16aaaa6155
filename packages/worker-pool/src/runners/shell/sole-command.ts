// What can be told about a script from its text. Where there is doubt, it gets a subshell like any other.

const NAME = String.raw`[\w./][\w./+-]*`;
const VARIABLE = String.raw`\$(?:\w+\b|\{\w+\})`;
const WORD = String.raw`(?:[\w./+,:=@%-]|${VARIABLE}|'[^']*'|"(?:[^"$\x60\\]|${VARIABLE})*")+`;
const PLAIN_COMMAND = new RegExp(`^${NAME}(?: +${WORD})*$`);
/** The warm shell would match it before the task's `stdout` file is made, and a subshell after. */
const PATTERN = /[*?[(]/;
const LONGEST_PLAIN_COMMAND = 4096;
const FIRST_NAME = new RegExp(`^${NAME}(?= |$)`);
/** Naming the commonest spares the shell a search that is sure to fail. */
const BUILTINS = new Set([".", "echo", "exec", "printf", "source", "test", "true"]);

/** The name that a script runs, if it is plainly one command with arguments and redirections, and nothing else. */
export function soleCommandOf(script: string): string | undefined {
  const line = lineOf(script);
  // `time` is a keyword as well as a program, and `setsid` does not wait when it leads a process group.
  if (/[\n;|()`]|(?<![<>])&|\b(time|setsid) /.test(line) || /^\s/.test(script)) return undefined;
  const name = FIRST_NAME.exec(line)?.[0];
  return name === undefined || BUILTINS.has(name) ? undefined : name;
}

/** Whether it is only words that read these variables, so that expanding them can neither fail nor change anything. */
export function isPlainCommand(script: string, variables: Readonly<Record<string, string>>): boolean {
  if (script.length > LONGEST_PLAIN_COMMAND || !PLAIN_COMMAND.test(lineOf(script))) return false;
  return [...lineOf(script).matchAll(/\$\{?(\w+)/g)].every(
    ([, name = ""]) => Object.hasOwn(variables, name) && !PATTERN.test(variables[name] as string),
  );
}

/** Whether bash can take this only for the name of a command, and not for a job or an option. */
export function isPlainName(name: string): boolean {
  return FIRST_NAME.exec(name)?.[0] === name;
}

function lineOf(script: string): string {
  return script.replaceAll("\\\n", "").trim();
}
