import { printable } from "../view/text.js";

/** A label and its text, which may have several lines. One with no text is left out. */
export type Field = readonly [label: string, text: string | undefined];

const LABEL_WIDTH = 15;

/** A heading with its fields lined up below it. It ends in a newline. */
export function section(heading: string, fields: readonly Field[]): string {
  const lines = fields.flatMap(([label, text]) =>
    (text ? text.trimEnd().split("\n") : []).map(
      (line, index) => `  ${(index === 0 ? label : "").padEnd(LABEL_WIDTH)}${line}`,
    ),
  );
  return [heading, ...lines].map((line) => `${printable(line).trimEnd()}\n`).join("");
}
