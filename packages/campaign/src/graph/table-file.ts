import { positiveCount } from "@blockyard/core/config";
import * as z from "zod";

const text = z.string().min(1);

/** A table's file, with what the user has said about reading it. */
export const tableFileSchema = z.strictObject({
  file: text.describe("The path, which may use the file's `params`"),
  delimiter: z
    .enum(["comma", "semicolon", "tab", "space"])
    .optional()
    .describe("Detected, except for `space`, which is any run of spaces and tabs"),
  headerLine: positiveCount.optional().describe("The line that holds the headings"),
  columns: z
    .union([text.transform((name) => [name]), z.array(text).min(1)])
    .optional()
    .describe("Names for the columns of a file with no header. With header_line, they replace its headings"),
  comments: z.boolean().optional().describe("Whether a row that starts with '# ' is passed over. Default true"),
});

export type TableFile = z.output<typeof tableFileSchema>;

/** For a message: the `table` key with one more setting. */
export function tableWith({ file, delimiter, headerLine, columns }: TableFile, setting: string): string {
  const stated = { file, delimiter, header_line: headerLine, columns: columns && `[${columns.join(", ")}]` };
  const kept = Object.entries(stated).filter(([key, value]) => value !== undefined && !setting.includes(`${key}:`));
  return `table: { ${kept.map(([key, value]) => `${key}: ${value}, `).join("")}${setting} }`;
}
