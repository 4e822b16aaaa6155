import { lineAt } from "./text.js";

/** What web pages and word processors put in place of the characters that a command needs. */
const LOOKALIKES: readonly (readonly [pattern: RegExp, what: string])[] = [
  [/\u00a0/, "a no-break space, which bash does not take for a space"],
  [/(?<=^|[\s=:,[{])[‘“„]/, "curly quotes, which do not quote. Type straight ones"],
  [/(?<=\s)[–—−]\w/, "a long dash, which starts no option or number. Type - or --"],
];

/** Only notes, one for each kind, since the character may be meant as text. */
export function pointOutLookalikes(text: string, file: string): string[] {
  const withoutComments = text.replace(/^[ \t]*#.*/gm, "");
  return LOOKALIKES.flatMap(([pattern, what]) => {
    const offset = withoutComments.search(pattern);
    return offset < 0 ? [] : `${file}:${lineAt(withoutComments, offset)}: the line has ${what}.`;
  });
}
