// A task's own options for bash. They travel as the start of its script, so they hold wherever that is run.
import * as z from "zod";

/** Not `n` or `t`, with which a script would succeed without having run. */
const NAMES = "allexport|errexit|errtrace|noclobber|noglob|nounset|pipefail|posix|verbose|xtrace";
const OPTION = `[-+](?:[aefuvxCE]+|[aefuvxCE]*o (?:${NAMES}))`;
const OPTIONS = `${OPTION}(?: ${OPTION})*`;
const LEADING = new RegExp(`^set ${OPTIONS}; `);

export const shellOptions: z.ZodString = z
  .string()
  .regex(
    new RegExp(`^${OPTIONS}$`),
    'expected options of bash\'s `set`, such as "+u" or "+e +o pipefail". The letters are a, e, f, u, v, x, C and E',
  );

export const SHELL_OPTIONS_NEED_A_SCRIPT = "is for a command that is a string. No shell reads a list";

/** They go on the script's first line, so that its line numbers hold. */
export function withShellOptions(command: string | readonly string[], options?: string): string | readonly string[] {
  return options === undefined || typeof command !== "string" ? command : `set ${options}; ${command}`;
}

export function withoutShellOptions(script: string): string {
  return script.replace(LEADING, "");
}
