/** What bash does not expand (escapes, single quotes, comments), then double quotes, then a variable. */
const TOKEN = /\\.|'[^']*'|(?<=^|\s)#[^\n]*|"((?:[^"\\]|\\.)*)"|\$([A-Za-z]\w*)|\$\{([A-Za-z]\w*)\}/gs;
/** An escape, a command substitution (which has quotes of its own, so the rest is left alone), or a variable. */
const IN_QUOTES = /\\.|\$\(.*|\$([A-Za-z]\w*)|\$\{([A-Za-z]\w*)\}/gs;

/** A bare word that is no part of a path or an option, or the name in `${name:-default}`. */
const MENTION = /(?<![\w$./-]|\$\{)[A-Za-z]\w*(?![\w./-])|(?<=\$\{)\w+(?=:?[-=+])/g;

/**
 * The variables that a script reads and that nothing in it seems to set. Under `-u` each ends the task,
 * unless the environment has it. This errs towards silence: any other mention of the word counts as setting it.
 */
export function unsetNames(script: string, setUp: string): string[] {
  // A here-document may be another language, with dollar signs of its own.
  const [shell = ""] = script.split("<<");
  const read = [...shell.matchAll(TOKEN)].flatMap(([, quoted, bare, braced]) =>
    quoted === undefined ? [bare ?? braced] : [...quoted.matchAll(IN_QUOTES)].map((inner) => inner[1] ?? inner[2]),
  );
  const mentioned = new Set(`${script}\n${setUp}`.match(MENTION));
  return [...new Set(read)].filter((name): name is string => name !== undefined && !mentioned.has(name));
}

/** Whether shell text may set variables that it does not name. */
export function loadsVariables(script: string): boolean {
  return /(?:^|[\s;&|(])(?:source|\.|eval|module|ml|conda|spack)\s/.test(script);
}
