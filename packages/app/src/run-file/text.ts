import { readFileSync, statSync } from "node:fs";
import { formatMemory } from "@blockyard/core/config/units";
import { BlockyardError, messageOf } from "@blockyard/core/errors";

/** Reads a file that the user saved, without its BOM and with `\n` ending every line. Throws `INVALID_CONFIG`. */
export function readText(path: string, shown: string, mostBytes: number): string {
  const refuse = (problem: string): BlockyardError => new BlockyardError("INVALID_CONFIG", `${shown} ${problem}`);
  let bytes: Buffer | undefined;
  try {
    const stats = statSync(path);
    if (!stats.isFile()) throw refuse(`is ${stats.isDirectory() ? "a folder, " : ""}not a file. Give a file's path`);
    if (stats.size <= mostBytes) bytes = readFileSync(path);
  } catch (error) {
    if (error instanceof BlockyardError) throw error;
    const missing = (error as NodeJS.ErrnoException).code === "ENOENT";
    throw refuse(
      missing ? `does not exist (no such file: ${path}). Check the path` : `cannot be read: ${messageOf(error)}`,
    );
  }
  if (!bytes)
    throw refuse(`is over the size limit of ${formatMemory(mostBytes / 2 ** 20)}. Split it, or move rows to a table`);

  const text = new TextDecoder().decode(bytes).replace(/\r+\n?/g, "\n");
  const stray = text.search(/[\0\uFFFD]/);
  if (stray < 0) return text;
  const line = text.slice(0, stray).split("\n").length;
  throw refuse(`is not UTF-8 text (see line ${line}). Save it as UTF-8; a spreadsheet calls that "CSV UTF-8"`);
}
