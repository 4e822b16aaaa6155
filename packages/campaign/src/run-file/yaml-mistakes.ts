// Remedies for the mistakes that shell text and pasting invite in YAML.
import { shorten } from "@blockyard/core";
import { isScalar } from "yaml";

const SHELL_KEYS: ReadonlySet<string> = new Set(["run", "init", "worker_init"]);
const QUOTED_OR_ESCAPED = /\\.|"(?:[^"\\]|\\.)*"|'[^']*'/g;
const LONGEST_SHOWN_LINE = 200;
const SPACE_REMEDY = "Put a space after the colon";
const BLOCK_REMEDY = "Quote the whole value, or write |- after the key and put the text on the next line, indented";

/** By the line at which the parser stopped. The first match holds. */
const REMEDIES: readonly (readonly [line: RegExp, remedy: string])[] = [
  [/\u00a0/, "The line has a no-break space, as web pages do. Type an ordinary one"],
  [/^```/, "Remove the ``` lines"],
  [/^\s*\/[/*]/, "A comment starts with #"],
  [/^ *\t/, "Indent with spaces"],
  [/^\s*\w+:\S/, SPACE_REMEDY],
  // A command or a path that starts with one of YAML's own signs, or holds a colon and a space.
  [/^\s*(?:run|init|worker_init|files|stdout|stderr|cwd): +(?:["'{[*&!%@`]|.*: )/, BLOCK_REMEDY],
];

/** The parser's words, a remedy, and the line. */
export function explainSyntax(message: string, line: string): string {
  const shown = shorten(line.trim(), LONGEST_SHOWN_LINE);
  return `not valid YAML or JSON: ${message.replace(/\.$/, "")}. ${remedyFor(line)}\n    ${shown}`;
}

function remedyFor(line: string): string {
  const unquoted = line.replace(QUOTED_OR_ESCAPED, "");
  const word = /[[{].*\$\{/.test(unquoted) ? /[^\s,[{]*\$\{\w+\}[^\s,\]}]*/.exec(unquoted)?.[0] : undefined;
  if (word) return `Inside [ ] or { }, YAML takes the braces of \${name} for its own. Quote it: "${word}"`;
  const [, remedy] = REMEDIES.find(([pattern]) => pattern.test(line)) ?? [];
  return remedy ?? "Check the indentation, brackets and quotes, here and on the line above";
}

/** `{cores:2}` is valid YAML, but it is one key with no value. */
export function colonProblem(key: string, value: unknown): string | undefined {
  return value === null && /^\w+:\S/.test(key) ? `YAML reads ${key} as one word. ${SPACE_REMEDY}` : undefined;
}

/** `run: echo "job #1"` is valid YAML, but the script ends before the `#`. */
export function commentProblem(key: string, value: unknown): string | undefined {
  if (!SHELL_KEYS.has(key) || !isScalar(value) || value.type !== "PLAIN" || !value.comment) return undefined;
  const leavesQuoteOpen = /["']/.test(String(value.source).replace(QUOTED_OR_ESCAPED, ""));
  return leavesQuoteOpen ? `YAML takes the # for a comment, inside the shell's quotes too. ${BLOCK_REMEDY}` : undefined;
}
