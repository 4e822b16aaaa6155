import { readdirSync, readFileSync, statSync } from "node:fs";
import { basename, dirname } from "node:path";
import { type BlockyardError, formatMemory, invalidConfig, messageOf } from "@blockyard/core";
import { likelyName } from "@blockyard/core/config";
import { codeOf } from "@blockyard/hosts/system";
import { legacyHookDecode } from "@exodus/bytes/encoding-lite.js";

const SAVE_AS_UTF8 = 'Save it as UTF-8; a spreadsheet calls that "CSV UTF-8"';

/** Reads a file that the user saved, without its BOM and with `\n` ending every line. Throws `INVALID_CONFIG`. */
export function readText(path: string, shown: string, mostBytes: number): string {
  // The Encoding Standard's "decode": it follows a byte-order mark to UTF-16, which `TextDecoder` does not.
  const text = legacyHookDecode(readBytes(path, shown, mostBytes)).replace(/\r+\n?/g, "\n");
  const stray = text.search(/[\0\uFFFD]/);
  if (stray < 0) return text;
  const line = lineAt(text, stray);
  if (text[stray] !== "\0") throw badFile(shown, `is not UTF-8 text (see line ${line}). ${SAVE_AS_UTF8}`);
  throw badFile(shown, `has a NUL character on line ${line}, so it is not plain text. ${SAVE_AS_UTF8}`);
}

/** Throws `INVALID_CONFIG`. */
export function readBytes(path: string, shown: string, mostBytes: number): Buffer {
  let problem: string;
  try {
    const stats = statSync(path);
    if (stats.isFile() && stats.size <= mostBytes) return readFileSync(path);
    problem = stats.isFile()
      ? `is over the size limit of ${formatMemory(mostBytes / 2 ** 20)}. Split it, or move rows to a table`
      : `is ${stats.isDirectory() ? "a folder, " : ""}not a file. Give a file's path`;
  } catch (error) {
    const missing = codeOf(error) === "ENOENT";
    problem = missing
      ? `does not exist (no such file: ${path}). ${remedyForMissing(path)}`
      : `cannot be read: ${messageOf(error)}`;
  }
  throw badFile(shown, problem);
}

function remedyForMissing(path: string): string {
  const name = basename(path);
  try {
    // A broken link is listed under the very name.
    const likely = likelyName(
      name,
      readdirSync(dirname(path)).filter((other) => other !== name),
    );
    return likely ? `Did you mean ${likely}?` : "Check the path";
  } catch {
    return "Check its folder";
  }
}

/** Counts from 1. */
export function lineAt(text: string, offset: number): number {
  return text.slice(0, offset).split("\n").length;
}

function badFile(shown: string, problem: string): BlockyardError {
  return invalidConfig(`${shown} ${problem}`);
}
