/** A word or an operator at the top level of shell text. */
export interface Token {
  readonly kind: "word" | "redirect" | "separator";
  readonly text: string;
  readonly start: number;
}

const BLANK = /(?:[ \t\r]|\\\r?\n)+|#[^\n]*/y;
const REDIRECT = /(?:\d*(?:<<<|<<-?|>>|>&|<&|>\||<>|[<>](?!\())|&>>?)/y;
const SEPARATOR = /&&|\|\||\|&|[;&|\n()]/y;
const CLOSERS: Record<string, string> = { "(": ")", "{": "}" };

/**
 * Splits bash text just far enough to tell one command from several: quotes and substitutions stay inside their words,
 * and comments and the bodies of here-documents are left out. Bash itself reports what is malformed.
 */
export function tokenize(text: string): Token[] {
  const tokens: Token[] = [];
  let hereEnds: string[] = [];
  for (let at = 0; at < text.length; ) {
    const blank = matchAt(BLANK, text, at);
    if (blank) {
      at += blank.length;
      continue;
    }
    const redirect = matchAt(REDIRECT, text, at);
    const separator = redirect ? undefined : matchAt(SEPARATOR, text, at);
    const kind = redirect ? "redirect" : separator ? "separator" : "word";
    const token: Token = { kind, text: redirect ?? separator ?? text.slice(at, endOfWord(text, at)), start: at };
    if (kind === "word" && /^\d*<<-?$/.test(tokens.at(-1)?.text ?? ""))
      hereEnds.push(token.text.replace(/['"\\]/g, ""));
    tokens.push(token);
    at += token.text.length;
    if (separator !== "\n") continue;
    for (const end of hereEnds) at = afterLine(text, at, end);
    hereEnds = [];
  }
  return tokens;
}

function matchAt(pattern: RegExp, text: string, at: number): string | undefined {
  pattern.lastIndex = at;
  return pattern.exec(text)?.[0];
}

function endOfWord(text: string, start: number): number {
  const open: string[] = [];
  let at = start;
  for (; at < text.length; at++) {
    const [char, next, inside] = [text.charAt(at), text.charAt(at + 1), open.at(-1)];
    if (inside === "'") {
      if (char === "'") open.pop();
    } else if (char === "\\") at++;
    else if (char === inside?.at(-1)) open.pop();
    else if (inside === "$'") continue;
    else if (char === "$" && next in CLOSERS) open.push(CLOSERS[text.charAt(++at)] as string);
    else if (char === "`") open.push(char);
    else if (inside === '"') continue;
    else if (char === "$" && next === "'") open.push(char + text.charAt(++at));
    else if (char === "'" || char === '"') open.push(char);
    else if (next === "(" && "<>".includes(char)) open.push(CLOSERS[text.charAt(++at)] as string);
    else if (char === "(" && inside === ")") open.push(")");
    else if (inside === undefined && " \t\r\n;&|()<>".includes(char)) break;
  }
  return Math.min(at, text.length);
}

function afterLine(text: string, start: number, line: string): number {
  for (let at = start; at < text.length; ) {
    const end = text.indexOf("\n", at) + 1 || text.length;
    if (text.slice(at, end).trim() === line) return end;
    at = end;
  }
  return text.length;
}
