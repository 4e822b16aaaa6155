const PLAIN = /^[A-Za-z0-9_@%+=:,./-]+$/;

/** Makes a POSIX shell read `word` as one word, exactly as given. */
export function shellQuote(word: string): string {
  if (word.includes("\0")) throw new TypeError(`A shell cannot be given a NUL character: ${JSON.stringify(word)}`);
  return PLAIN.test(word) ? word : quoteAlways(word);
}

export function shellJoin(argv: readonly string[]): string {
  // In first place, a bare `a=b` would be an assignment and `%1` a job.
  return argv.map((word, i) => (i === 0 && /[=%]/.test(word) ? quoteAlways(word) : shellQuote(word))).join(" ");
}

function quoteAlways(word: string): string {
  return `'${word.replaceAll("'", String.raw`'\''`)}'`;
}
