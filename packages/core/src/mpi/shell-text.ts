/** A word or an operator at the top level of shell text. */
export interface Token {
  readonly kind: "word" | "redirect" | "separator";
  readonly text: string;
  readonly start: number;
}

const BLANK = /(?:[ \t\r]|\\\r?\n)+|#[^\n]*/y;
const REDIRECT = /(?:\d*(?:<<<|<<-?|>>|>&|<&|>\||<>|[<>](?!\())|&>>?)/y;
const SEPARATOR = /&&|\|\||\|&|[;&|\n()]/y;
const WORD_ENDS = " \t\r\n;&|()<>";

/** What opens a quote or a substitution, with what closes it. */
// biome-ignore format: a table
const CLOSERS = { "$(": ")", "${": "}", "`": "`", "$'": "'", "'": "'", '"': '"', "<(": ")", ">(": ")", "(": ")" } as const;
type Opener = keyof typeof CLOSERS;

const IN_DOUBLE_QUOTES: readonly Opener[] = ["$(", "${", "`"];
const UNQUOTED: readonly Opener[] = [...IN_DOUBLE_QUOTES, "$'", "'", '"', "<(", ">("];
const IN_BRACKETS: readonly Opener[] = [...UNQUOTED, "("];

/**
 * Splits bash text just far enough to tell one command from several: quotes and substitutions stay inside their words,
 * and comments and the bodies of here-documents are left out. Bash itself reports what is malformed.
 */
export function tokenize(text: string): Token[] {
  const tokens: Token[] = [];
  // The lines that end the here-documents begun on this line.
  let hereEnds: string[] = [];
  for (let at = 0; at < text.length; ) {
    const blank = matchAt(BLANK, text, at);
    if (blank) {
      at += blank.length;
      continue;
    }
    const token = tokenAt(text, at);
    const startsHereDocument = token.kind === "word" && /^\d*<<-?$/.test(tokens.at(-1)?.text ?? "");
    if (startsHereDocument) hereEnds.push(token.text.replace(/['"\\]/g, ""));
    tokens.push(token);
    at += token.text.length;
    if (token.text !== "\n") continue;
    for (const end of hereEnds) at = afterLine(text, at, end);
    hereEnds = [];
  }
  return tokens;
}

function tokenAt(text: string, start: number): Token {
  const redirect = matchAt(REDIRECT, text, start);
  if (redirect) return { kind: "redirect", text: redirect, start };
  const separator = matchAt(SEPARATOR, text, start);
  if (separator) return { kind: "separator", text: separator, start };
  return { kind: "word", text: text.slice(start, endOfWord(text, start)), start };
}

function matchAt(pattern: RegExp, text: string, at: number): string | undefined {
  pattern.lastIndex = at;
  return pattern.exec(text)?.[0];
}

function endOfWord(text: string, start: number): number {
  const open: Opener[] = [];
  for (let at = start; at < text.length; at++) {
    const char = text.charAt(at);
    const inside = open.at(-1);
    if (char === "\\" && inside !== "'") at++;
    else if (inside !== undefined && char === CLOSERS[inside]) open.pop();
    else {
      const opener = openersInside(inside).find((each) => text.startsWith(each, at));
      if (opener !== undefined) {
        open.push(opener);
        at += opener.length - 1;
      } else if (inside === undefined && WORD_ENDS.includes(char)) return at;
    }
  }
  return text.length;
}

function openersInside(inside: Opener | undefined): readonly Opener[] {
  if (inside === "'" || inside === "$'") return [];
  if (inside === '"') return IN_DOUBLE_QUOTES;
  return inside?.endsWith("(") ? IN_BRACKETS : UNQUOTED;
}

function afterLine(text: string, start: number, line: string): number {
  for (let at = start; at < text.length; ) {
    const end = text.indexOf("\n", at) + 1 || text.length;
    if (text.slice(at, end).trim() === line) return end;
    at = end;
  }
  return text.length;
}
