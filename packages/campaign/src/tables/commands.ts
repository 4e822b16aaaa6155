import { valueProblem } from "../graph/names.js";
import type { Source } from "../graph/rows.js";
import type { RefuseValue } from "../graph/types.js";

/** A blank line, a comment, or the fence around text that was copied out of Markdown. */
const PASSED_OVER = /^\s*(?:#|$|```\w*\s*$)/;

/** One command per line. A backslash continues a line, as in bash. */
export function commandsSource(text: string, file: string, refuse: RefuseValue): Source {
  const commands: string[] = [];
  const lines: number[] = [];
  let continued = false;
  for (const [index, line] of text.split("\n").entries()) {
    if (continued) {
      commands.push(`${commands.pop()}\n${line.trimEnd()}`);
    } else {
      if (PASSED_OVER.test(line)) continue;
      commands.push(line.trim());
      lines.push(index + 1);
    }
    continued = endsInEscape(line.trimEnd());
  }
  if (commands.length === 0) refuse(`${file} has no commands. Write one on each line`);
  commands.forEach((command, index) => {
    const problem = valueProblem(command);
    if (problem) refuse(`${file}:${lines[index]}: ${problem}`);
  });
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
