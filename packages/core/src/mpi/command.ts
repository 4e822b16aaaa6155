import { withoutShellOptions } from "../config/shell-options.js";
import { invalidTask } from "../errors.js";
import { type Token, tokenize } from "./shell-text.js";

const LAUNCHER =
  /^(?:.*\/)?(?:srun|flux (?:run|submit)|mpirun|mpiexec(?:\.hydra)?|jsrun|aprun|ibrun)$|^"?\$\{?BLOCKYARD_LAUNCH\}?"?$/;
const ASSIGNMENT = /^\w+=/;

const MANUAL_FORM = [
  'Add `launch: "manual"` to its resources, which runs the text once, and start the ranks from inside it:',
  "  ./prepare",
  "  $BLOCKYARD_LAUNCH ./program",
  "  ./analyse",
].join("\n");

/** Throws `INVALID_TASK` for a command that would go wrong if every rank ran it. */
export function checkMpiCommand(command: string | readonly string[], manual: boolean): void {
  if (manual) return;
  const tokens = typeof command === "string" ? significant(withoutShellOptions(command)) : [];
  const separator = tokens.find((token) => token.kind === "separator");
  if (separator) {
    const joint = separator.text === "\n" ? "on several lines" : `joined by ${separator.text}`;
    throw invalidTask(
      `This MPI task is several commands (${joint}), and every rank would run them all. ${MANUAL_FORM}`,
    );
  }
  const words =
    typeof command === "string" ? tokens.map(({ text }) => text).filter((text) => !ASSIGNMENT.test(text)) : command;
  const [first = "", second] = words;
  const program = /(^|\/)flux$/.test(first) ? `${first} ${second}` : first;
  if (LAUNCHER.test(program)) {
    const problem = `This MPI task starts with ${program}, and every rank would run that launcher again.`;
    throw invalidTask(`${problem} Give only the program and its arguments, or do this instead. ${MANUAL_FORM}`);
  }
}

/**
 * Parts a single command from the output redirections at its end, where all ranks would name the same file and
 * overwrite each other. Parameters are lower case, so a target that uses nothing else is the same for every rank.
 */
export function splitSharedOutput(command: string): { readonly each: string; readonly shared: string } {
  const tokens = significant(command);
  let first = tokens.length;
  while (isSharedOutput(tokens[first - 2], tokens[first - 1])) first -= 2;
  const [start, last] = [tokens[first]?.start, tokens.at(-1)];
  const staysWithRank = tokens.slice(0, first).some(({ kind, text }) => kind === "redirect" && /<<|>/.test(text));
  if (start === undefined || last === undefined || staysWithRank) return { each: command, shared: "" };
  return { each: command.slice(0, start), shared: command.slice(start, last.start + last.text.length) };
}

function isSharedOutput(redirect: Token | undefined, target: Token | undefined): boolean {
  if (redirect?.kind !== "redirect" || !/^[12&]?>/.test(redirect.text) || target?.kind !== "word") return false;
  return !/[$`(]/.test(target.text.replace(/\$\{?[a-z]\w*/g, ""));
}

/** Without the line ends and semicolons that only stand before or after the text. */
function significant(command: string): Token[] {
  const tokens = tokenize(command);
  const matters = ({ text }: Token): boolean => text !== "\n" && text !== ";";
  return tokens.slice(Math.max(0, tokens.findIndex(matters)), tokens.findLastIndex(matters) + 1);
}
