import { shorten } from "@blockyard/core";
import { LIMITS } from "../graph/limits.js";
import { valueProblem } from "../graph/names.js";
import type { Source } from "../graph/rows.js";
import type { RefuseValue } from "../graph/types.js";
import { pointOutLookalikes } from "../run-file/lookalikes.js";
import { linesOf, tooManyLines } from "./lines.js";

/** A blank line, a comment, or the fence around text that was copied out of Markdown. */
const PASSED_OVER = /^\s*(?:#[^\n]*\n?$|$|```\w*\s*$)/;

/** The start of a line that is a command, and does not continue one. */
const COMMAND_START = /^(?<!\\[ \t]*\n)[ \t]*[^\s#`]/gm;

/** Comments to bash that change what another tool would run, so that the list is wrong without them. */
const DIRECTIVES: readonly (readonly [line: RegExp, remedy: string])[] = [
  [/^#DISBATCH\s+BARRIER/, "Split the file there, and give the task of the second part `needs`"],
  [/^#DISBATCH\s+(?:PREFIX|SUFFIX)/, "Write its text into each command, or use `cwd`, `init` and `stdout`"],
  [/^#DISBATCH\s+REPEAT/, "Use a `matrix` with a range"],
  [/^#DISBATCH\s+PERENGINE/, "Use `worker_init`"],
  [/^#SWARM\s(?:.*\s)?(?:--module|-m)\b/, "Load the modules in `init`"],
  [/^#SBATCH\s(?:.*\s)?(?:--array|-a)\b|^#PBS\s(?:.*\s)?-J/, "Make the script a `run`, with a `matrix` for the array"],
  [/^#SBATCH\s(?:.*\s)?(?:--chdir|-D)\b/, "Use `cwd`"],
];
/** The rest only ask for resources. */
const REQUEST = /^#(?:DISBATCH|SWARM|SBATCH|PBS|BSUB|\$| ?(?:flux|FLUX):)\s/;

interface ListedCommand {
  readonly text: string;
  /** Where it starts. */
  readonly line: number;
}

/** Makes commands of a list's lines, one line at a time. A backslash continues a line, as in bash. */
export class CommandReader {
  readonly #file: string;
  readonly #refuse: RefuseValue;
  readonly #notify: (message: string) => void;
  #hasNotified = false;
  #begun: ListedCommand | undefined;

  constructor(file: string, refuse: RefuseValue, notify: (message: string) => void) {
    this.#file = file;
    this.#refuse = refuse;
    this.#notify = notify;
  }

  /** Gives the command that this line ends, if it ends one. */
  take(line: string, number: number): ListedCommand | undefined {
    const begun = this.#begun;
    if (!begun && REQUEST.test(line)) this.#checkRequest(line, number);
    if (!begun && PASSED_OVER.test(line)) return undefined;
    this.#begun = begun ? { ...begun, text: `${begun.text}\n${line.trimEnd()}` } : { text: line.trim(), line: number };
    return endsInEscape(line.trimEnd()) && this.#begun.text.length <= LIMITS.valueBytes ? undefined : this.end();
  }

  /** Gives the command that the last line left open. */
  end(): ListedCommand | undefined {
    const command = this.#begun;
    this.#begun = undefined;
    const problem = command && valueProblem(command.text);
    return problem ? this.#refuse(`${this.#file}:${command.line}: ${problem}`) : command;
  }

  #checkRequest(line: string, number: number): void {
    const problem = `${this.#file}:${number}: "${shorten(line.trim())}" is for another tool, and only a comment here`;
    const [, remedy] = DIRECTIVES.find(([directive]) => directive.test(line)) ?? [];
    if (remedy) this.#refuse(`${problem}, so the commands would not run as meant. ${remedy}, and remove the line`);
    if (!this.#hasNotified) this.#notify(`${problem}. Ask for cores, memory and time in the task's \`resources\`.`);
    this.#hasNotified = true;
  }
}

/** One command per line. */
export function commandsSource(
  text: string,
  file: string,
  refuse: RefuseValue,
  notify?: (message: string) => void,
): Source {
  const excess = tooManyLines(text, COMMAND_START);
  if (excess) refuse(`${file} ${excess}`);
  const notices = pointOutLookalikes(text, file);
  const reader = new CommandReader(file, refuse, (notice) => notices.push(notice));
  const commands: string[] = [];
  const lines: number[] = [];
  const add = (command: ListedCommand | undefined): void => {
    if (!command) return;
    commands.push(command.text);
    lines.push(command.line);
  };
  for (const [line, number] of linesOf(text)) add(reader.take(line, number));
  add(reader.end());
  if (commands.length === 0) refuse(`${file} has no commands. Write one on each line`);
  for (const notice of notices) notify?.(notice);
  return {
    label: file,
    names: ["command"],
    ownName: "command",
    count: commands.length,
    value: (index) => commands[index] as string,
    origin: (index) => `${file}:${lines[index]}`,
  };
}

function endsInEscape(line: string): boolean {
  let start = line.length;
  while (line[start - 1] === "\\") start--;
  return (line.length - start) % 2 === 1;
}
