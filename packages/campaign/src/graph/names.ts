import { formatCount } from "@blockyard/core";
import { likelyName } from "@blockyard/core/config";
import { LIMITS } from "./limits.js";

const NAME = /^[a-z][a-z0-9_]*$/;
/** Parameters are lower case so that they leave `PATH` and its kind alone. These few are lower case and still matter. */
const TAKEN = /^(?:(?:https?|ftp|rsync|all|no)_proxy|histchars|auto_resume)$/;

/** `Mem (GB)` and `memGb` give `mem_gb`; `pH` gives `ph`. */
export function nameOfHeading(heading: string): string {
  return heading
    .normalize("NFKD")
    .replace(/\p{M}/gu, "")
    .replace(/([A-Za-z][a-z]\d*)([A-Z])/g, "$1_$2")
    .toLowerCase()
    .replace(/[^\p{L}\p{N}]+/gu, "_")
    .replace(/^_|_$/g, "");
}

export function nameProblem(name: string): string | undefined {
  if (TAKEN.test(name)) return `a parameter named ${name} would replace a variable that programs rely on. Rename it`;
  if (NAME.test(name)) return undefined;
  const plain = nameOfHeading(name);
  const remedy = NAME.test(plain) ? `Write ${plain}` : "Rename it";
  return `"${name}" cannot name a parameter, which takes a to z, digits and _, and starts with a letter. ${remedy}`;
}

export function valueProblem(value: string): string | undefined {
  if (value.includes("\0")) return "a value holds a NUL character, which no command can be given. Remove it";
  // No character takes more than three bytes per unit of length, so short values need no counting.
  if (value.length <= LIMITS.valueBytes / 3 || Buffer.byteLength(value) <= LIMITS.valueBytes) return undefined;
  return `a value is over the limit of ${formatCount(LIMITS.valueBytes)} bytes. Put it in a file, and pass the file's name`;
}

/** The rest of a message about a parameter that does not exist. */
export function parameterRemedy(name: string, names: readonly string[]): string {
  if (names.length === 0) return "The task has no parameters";
  const likely = likelyName(name, names);
  return `${likely ? `Did you mean ${likely}? ` : ""}The parameters are ${names.join(", ")}`;
}
