import { formatCount, invalidConfig, messageOf } from "@blockyard/core";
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
  type YAMLMap,
} from "yaml";
import { LIMITS } from "../graph/limits.js";
import type { KeyPath } from "../graph/types.js";
import { colonProblem, commentProblem, explainSyntax } from "./yaml-mistakes.js";

interface ParsedDocument {
  readonly value: unknown;
  /** The same, with every scalar as the text that was typed. */
  readonly asTyped: unknown;
  lineOf(path: KeyPath): number | undefined;
}

type RefuseAt = (offset: number | undefined, message: string) => never;

const TOO_MANY_ALIASES = `YAML aliases are used more than the limit of ${formatCount(LIMITS.aliases)} times. Use a table or a matrix`;
const ESCAPED_NUL =
  "an escape in double quotes gives a NUL character, which no command can be given. To pass the escape on, double its backslash";

/** Reads YAML, and so JSON too. Throws `INVALID_CONFIG`. */
export function parseDocument(text: string, file: string): ParsedDocument {
  const lines = new LineCounter();
  const refuse: RefuseAt = (offset, message) => {
    const place = offset === undefined ? file : `${file}:${lines.linePos(offset).line}`;
    throw invalidConfig(`${place}: ${message}`);
  };
  // The library's own check for repeated keys is quadratic.
  const composer = new Composer({ merge: true, uniqueKeys: false, logLevel: "silent" });
  const [document, second] = composer.compose(tokensOf(text, lines, refuse), true, text.length);
  if (!document) return refuse(undefined, "is empty");
  const [fault] = [...document.errors, ...document.warnings.filter(({ code }) => code === "TAG_RESOLVE_FAILED")];
  if (fault) {
    const [offset] = fault.pos;
    refuse(offset, explainSyntax(fault.message, text.split("\n")[lines.linePos(offset).line - 1] ?? ""));
  }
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
  // Each scalar goes back to its text. The symbol is the merge key, `<<`.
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

/** Stops at the limit of nesting while reading, before anything recurses. */
function* tokensOf(text: string, lines: LineCounter, refuse: RefuseAt): ReturnType<Parser["parse"]> {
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

function checkNodes(document: Document, refuse: RefuseAt): void {
  const anchors = new Map<string, unknown>();
  let aliases = 0;
  visit(document, (_, node, above) => {
    if (!isNode(node)) return;
    const offset = node.range?.[0];
    if (node.anchor) anchors.set(node.anchor, node);
    if (isMap(node)) checkKeys(node, refuse);
    if (isScalar(node) && node.source?.includes("\0")) refuse(offset, ESCAPED_NUL);
    if (!isAlias(node)) return;
    if (++aliases > LIMITS.aliases) refuse(offset, TOO_MANY_ALIASES);
    const target = anchors.get(node.source);
    if (!target) {
      refuse(offset, `YAML reads *${node.source} as an alias, and none has that name. If it is text, quote it`);
    }
    if (above.some((outer) => outer === target)) {
      refuse(offset, `the alias *${node.source} is inside itself. Remove it`);
    }
  });
}

function checkKeys({ items, range }: YAMLMap, refuse: RefuseAt): void {
  const names = new Set<string>();
  for (const { key, value } of items) {
    if (!isScalar(key)) refuse(range?.[0], "YAML reads this as keys with values. If it is text, put it in quotes");
    const name = key.source ?? "";
    const offset = key.range?.[0];
    if (name === "__proto__") refuse(offset, "__proto__ cannot be a key. Rename it");
    if (names.has(name) && name !== "<<") refuse(offset, `the key ${name} is there twice. Remove or rename one`);
    names.add(name);
    const problem = colonProblem(name, value) ?? commentProblem(name, value);
    if (problem) refuse(offset, problem);
  }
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
