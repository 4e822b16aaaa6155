import { valueProblem } from "../../campaign/names.js";
import type { Source } from "../../campaign/rows.js";

/** One command per line. Blank lines and comments are passed over, and a backslash continues a line as in bash. */
export function commandsSource(text: string, file: string, refuse: (message: string) => never): Source {
  const commands: string[] = [];
  const lines: number[] = [];
  let continued = false;
  text.split("\n").forEach((line, index) => {
    if (continued) commands.push(`${commands.pop()}\n${line.trimEnd()}`);
    else if (/^\s*(#|$)/.test(line)) return;
    else {
      commands.push(line.trim());
      lines.push(index + 1);
    }
    continued = endsInEscape(line.trimEnd());
  });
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
