/** A string, which may be unclosed so that no text is scanned twice, or a number as JSON or Python writes it. */
const TOKEN = /"[^"\\]*(?:\\.[^"\\]*)*"?|NaN|-?(?:Infinity|(?:0|[1-9]\d*)(?:\.\d+)?(?:[eE][-+]?\d+)?)/gs;

/** Rewrites the numbers in JSON text before a parser can round them, or refuse Python's `NaN` and `Infinity`. */
export function replaceJsonNumbers(text: string, replace: (number: string) => string): string {
  return text.replace(TOKEN, (token) => (token.startsWith('"') ? token : replace(token)));
}
