import { once } from "node:events";
import { stripVTControlCharacters } from "node:util";

const CHUNK_CHARACTERS = 1 << 16;

export function isTerminal(stream: NodeJS.WriteStream): boolean {
  return stream.isTTY === true && process.env.TERM !== "dumb";
}

/** What tasks print must not move the cursor or retitle the user's terminal. A progress bar keeps its last state. */
export function printable(text: string): string {
  const lines = stripVTControlCharacters(text).split(/\r*\n/);
  const shown = lines.map((line) => line.split("\r").findLast(Boolean) ?? "");
  return shown.join("\n").replace(/[^\P{Cc}\n\t]/gu, "\uFFFD");
}

let hasStatusLine = false;

/** Draws a line in place on stderr, which is a terminal. Whatever is said next replaces it, as does an empty one. */
export function showStatusLine(text: string): void {
  if (text || hasStatusLine) process.stderr.write(`\x1b[K${oneLine(text, (process.stderr.columns || 80) - 1)}\r`);
  hasStatusLine = text !== "";
}

/** Tells the user something, apart from the results on stdout. */
export function say(message: string): void {
  showStatusLine("");
  process.stderr.write(`${printable(message)}\n`);
}

export function oneLine(text: string, width = 200): string {
  const line = printable(text).replace(/[\n\t]+/g, " ");
  return line.length > width ? `${line.slice(0, Math.max(0, width - 1))}…` : line;
}

/** Breaks a line between words, and indents what follows. What does not fit in `rows` is cut. */
export function wrap(text: string, width: number, rows: number): string[] {
  const line = oneLine(text, width * rows);
  const at = line.lastIndexOf(" ", width);
  const indent = " ".repeat(Math.min(line.search(/\S|$/) + 2, 4));
  if (rows === 1 || line.length <= width || at <= indent.length) return [oneLine(line, width)];
  return [line.slice(0, at), ...wrap(indent + line.slice(at + 1), width, rows - 1)];
}

/** `2026-01-31 14:05:09`, which is how Swedish writes it. */
export function localTime(atMs: number): string {
  return new Date(atMs).toLocaleString("sv-SE");
}

/** Three figures are all that a rate or a cost is good for. */
export function roughly(amount: number): string {
  return amount.toLocaleString(
    "en-US",
    amount >= 100 ? { maximumFractionDigits: 0 } : { maximumSignificantDigits: amount < 1 ? 2 : 3 },
  );
}

export function table(rows: readonly (readonly string[])[]): string[] {
  const width = (column: number): number => Math.max(...rows.map((row) => row[column]?.length ?? 0));
  const widths = rows[0]?.map((_, column) => width(column)) ?? [];
  return rows.map((row) =>
    row
      .map((cell, column) => cell.padEnd(widths[column] ?? 0))
      .join("  ")
      .trimEnd(),
  );
}

/** Writes to stdout no faster than it is read, and stops once nobody is reading. */
export async function print(parts: Iterable<string | Uint8Array>): Promise<void> {
  const write = async (data: string | Uint8Array): Promise<boolean> =>
    process.stdout.write(data) ||
    once(process.stdout, "drain").then(
      () => true,
      () => false,
    );
  let text = "";
  for (const part of parts) {
    const isText = typeof part === "string";
    if (isText) text += part;
    if (isText && text.length < CHUNK_CHARACTERS) continue;
    if (!(await write(text))) return;
    text = "";
    if (!isText && !(await write(part))) return;
  }
  await write(text);
}

export function printJson(value: unknown): Promise<void> {
  return print([JSON.stringify(value, null, 2), "\n"]);
}
