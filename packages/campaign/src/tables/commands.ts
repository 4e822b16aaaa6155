import { shorten } from "@blockyard/core";
import { valueProblem } from "../graph/names.js";
import type { Source } from "../graph/rows.js";
import type { RefuseValue } from "../graph/types.js";
import { pointOutLookalikes } from "../run-file/lookalikes.js";
import { linesOf, tooManyLines } from "./lines.js";

/** A blank line, a comment, or the fence around text that was copied out of Markdown. */
const PASSED_OVER = /^\s*(?:#|$|```\w*\s*$)/;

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
const REQUEST = /^#(?:DISBATCH|SWARM|SBATCH|PBS|BSUB|\$)\s/;

/** One command per line. A backslash continues a line, as in bash. */
export function commandsSource(
  text: string,
  file: string,
  refuse: RefuseValue,
  notify?: (message: string) => void,
): Source {
  const excess = tooManyLines(text, COMMAND_START);
  if (excess) refuse(`${file} ${excess}`);
  const notices = pointOutLookalikes(text, file);
  let request: string | undefined;
  const commands: string[] = [];
  const lines: number[] = [];
  let continued = false;
  for (const [line, number] of linesOf(text)) {
    if (continued) {
      commands.push(`${commands.pop()}\n${line.trimEnd()}`);
    } else {
      if (REQUEST.test(line)) {
        const problem = `${file}:${number}: "${shorten(line.trim())}" is for another tool, and only a comment here`;
        const [, remedy] = DIRECTIVES.find(([directive]) => directive.test(line)) ?? [];
        if (remedy) refuse(`${problem}, so the commands would not run as meant. ${remedy}, and remove the line`);
        request ??= `${problem}. Ask for cores, memory and time in the task's \`resources\`.`;
      }
      if (PASSED_OVER.test(line)) continue;
      commands.push(line.trim());
      lines.push(number);
    }
    continued = endsInEscape(line.trimEnd());
  }
  if (commands.length === 0) refuse(`${file} has no commands. Write one on each line`);
  commands.forEach((command, index) => {
    const problem = valueProblem(command);
    if (problem) refuse(`${file}:${lines[index]}: ${problem}`);
  });
  for (const notice of request ? [...notices, request] : notices) notify?.(notice);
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
