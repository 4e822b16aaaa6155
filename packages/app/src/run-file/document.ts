import { formatCount } from "@blockyard/core/config/units";
import { BlockyardError, messageOf } from "@blockyard/core/errors";
import {
  Composer,
  type Document,
  isAlias,
  isMap,
  isNode,
  isScalar,
  isSeq,
  Lexer,
  LineCounter,
  Parser,
  visit,
} from "yaml";
import { LIMITS } from "../campaign/limits.js";
import type { KeyPath } from "../campaign/types.js";

export interface ParsedDocument {
  readonly value: unknown;
  /** The same, with every scalar as the text that was typed. */
  readonly asTyped: unknown;
  lineOf(path: KeyPath): number | undefined;
}

type Refuse = (offset: number | undefined, message: string) => never;

/** Reads YAML, and so JSON too. Throws `INVALID_CONFIG`. */
export function parseDocument(text: string, file: string): ParsedDocument {
  const lines = new LineCounter();
  const refuse: Refuse = (offset, message) => {
    const place = offset === undefined ? file : `${file}:${lines.linePos(offset).line}`;
    throw new BlockyardError("INVALID_CONFIG", `${place}: ${message}`);
  };
  // The library's own check for repeated keys is quadratic.
  const composer = new Composer({ merge: true, uniqueKeys: false, logLevel: "silent" });
  const [document, second] = composer.compose(tokensOf(text, lines, refuse), true, text.length);
  if (!document) return refuse(undefined, "is empty");
  const [fault] = [...document.errors, ...document.warnings.filter(({ code }) => code === "TAG_RESOLVE_FAILED")];
  if (fault) refuse(fault.pos[0], explain(fault.message, text.split("\n"), lines.linePos(fault.pos[0]).line));
  if (second?.contents && !(isScalar(second.contents) && second.contents.value === null)) {
    refuse(second.range[0], "a second document starts here. Remove the --- line");
  }
  checkNodes(document, refuse);

  const toValue = (): unknown => {
    try {
      return document.toJS({ maxAliasCount: LIMITS.aliases + 1 });
    } catch (error) {
      return refuse(undefined, /alias count/.test(messageOf(error)) ? TOO_MANY_ALIASES : messageOf(error));
    }
  };
  const value = toValue();
  visit(document, {
    Scalar: (_, node) => {
      if (typeof node.value !== "symbol") node.value = node.source ?? String(node.value ?? "");
    },
  });
  const lineOf = (path: KeyPath): number | undefined => {
    const offset = offsetOf(document, path);
    return offset === undefined ? undefined : lines.linePos(offset).line;
  };
  return { value, asTyped: toValue(), lineOf };
}

const SHELL_KEYS: ReadonlySet<string> = new Set(["run", "init", "worker_init"]);
const BLOCK_REMEDY = "Quote the whole value, or write |- after the key and put the text on the next line, indented";
const TOO_MANY_ALIASES = `YAML aliases are used more than the limit of ${formatCount(LIMITS.aliases)} times. Use a table or a matrix`;

/** Stops at the limit of nesting while reading, before anything recurses. */
function* tokensOf(text: string, lines: LineCounter, refuse: Refuse): ReturnType<Parser["parse"]> {
  const parser = new Parser(lines.addNewLine);
  lines.addNewLine(0);
  for (const lexeme of new Lexer().lex(text)) {
    yield* parser.next(lexeme);
    // The stack also holds the document, and the scalar in hand.
    if (parser.stack.length > LIMITS.nesting + 2) {
      refuse(parser.offset, `is nested deeper than the limit of ${LIMITS.nesting} levels. Look for a missing bracket`);
    }
  }
  yield* parser.end();
}

function checkNodes(document: Document, refuse: Refuse): void {
  const anchors = new Map<string, unknown>();
  let aliases = 0;
  visit(document, (_, node, above) => {
    if (!isNode(node)) return;
    const offset = node.range?.[0];
    if (node.anchor) anchors.set(node.anchor, node);
    if (isAlias(node)) {
      const target = anchors.get(node.source);
      if (++aliases > LIMITS.aliases) refuse(offset, TOO_MANY_ALIASES);
      if (!target)
        refuse(offset, `YAML reads *${node.source} as an alias, and none has that name. If it is text, quote it`);
      if (above.some((outer) => outer === target))
        refuse(offset, `the alias *${node.source} is inside itself. Remove it`);
    }
    if (!isMap(node)) return;
    const keys = new Set<string>();
    for (const { key, value } of node.items) {
      if (!isScalar(key)) refuse(offset, "YAML reads this as keys with values. If it is text, put it in quotes");
      const name = key.source ?? "";
      if (name === "__proto__") refuse(key.range?.[0], "__proto__ cannot be a key. Rename it");
      if (keys.has(name) && name !== "<<")
        refuse(key.range?.[0], `the key ${name} is there twice. Remove or rename one`);
      keys.add(name);
      if (SHELL_KEYS.has(name) && isCutInsideQuotes(value)) {
        refuse(key.range?.[0], `YAML takes the # for a comment, inside the shell's quotes too. ${BLOCK_REMEDY}`);
      }
    }
  });
}

function isCutInsideQuotes(node: unknown): boolean {
  if (!isScalar(node) || node.type !== "PLAIN" || !node.comment) return false;
  return /["']/.test(String(node.source).replace(/\\.|"(?:[^"\\]|\\.)*"|'[^']*'/g, ""));
}

function offsetOf(document: Document, path: KeyPath): number | undefined {
  let node: unknown = document.contents;
  let offset: number | undefined;
  for (const step of path) {
    const pair = isMap(node) && node.items.find(({ key }) => isScalar(key) && key.source === String(step));
    const start: unknown = pair ? pair.key : isSeq(node) ? node.items[Number(step)] : undefined;
    if (!isNode(start)) return undefined;
    offset = start.range?.[0];
    node = pair ? pair.value : start;
  }
  return offset;
}

/** The parser's words, the line, and the remedy for the mistakes that shell text invites. */
function explain(message: string, lines: readonly string[], number: number): string {
  const line = lines[number - 1] ?? "";
  const outsideQuotes = line.replace(/"(?:[^"\\]|\\.)*"|'[^']*'/g, "");
  const [reference] = /[^\s,[{]*\$\{\w+\}[^\s,\]}]*/.exec(/[[{].*\$\{/.test(outsideQuotes) ? outsideQuotes : "") ?? [];
  let remedy = "Check the indentation, brackets and quotes, here and on the line above";
  if (reference) remedy = `Inside [ ] or { }, YAML takes the braces of \${name} for its own. Quote it: "${reference}"`;
  else if (line.includes("\u00a0")) remedy = "The line has a no-break space, as web pages do. Type an ordinary one";
  else if (line.startsWith("```")) remedy = "Remove the ``` lines";
  else if (/^\s*\/[/*]/.test(line)) remedy = "A comment starts with #";
  else if (/^ *\t/.test(line)) remedy = "Indent with spaces";
  else if (/^\s*(?:run|init|worker_init|files|stdout|stderr|cwd): +(?:["'{[*&!%@`]|.*: )/.test(line)) {
    remedy = BLOCK_REMEDY;
  }
  return `not valid YAML or JSON: ${message.replace(/\.$/, "")}. ${remedy}\n    ${line.trim().slice(0, 200)}`;
}
