import { readFileSync } from "node:fs";
import type { CommandResult } from "@blockyard/core/providers";
import { resultOf } from "../../core/test/providers/helpers.js";

/** What Slurm answered to `command` the `nth` time in a capture. The release is 22.05 unless the file names another. */
export function capture(file: string, command: string, nth = 0): CommandResult {
  const text = readFileSync(new URL(`fixtures/${file}.txt`, import.meta.url), "utf8");
  const [, body = "", exitCode] = /^(.*?)\[exit (\d+)/s.exec(text.split(`$ ${command}\n`)[nth + 1] ?? "") ?? [];
  if (exitCode === undefined) throw new Error(`${command} is not in ${file}`);
  const lines = body.split(/(?<=\n)/);
  const errors = lines.filter((line) => line.startsWith("[stderr] "));
  return resultOf({
    exitCode: Number(exitCode),
    stdout: lines.filter((line) => !errors.includes(line)).join(""),
    stderr: errors.join("").replaceAll("[stderr] ", ""),
  });
}
