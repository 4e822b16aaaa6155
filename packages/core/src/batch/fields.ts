import * as z from "zod";
import { positiveDuration } from "../config/fields.js";
import { shellTemplate } from "../config/template.js";
import { providerFields } from "../providers/fields.js";

/** Text for a directive. After a line break, the rest would run as shell code. */
export const directiveText: z.ZodString = z
  .string()
  .trim()
  .min(1)
  .regex(/^\P{Cc}*$/u, "must be one line, with no control characters");

/** A name that YAML may have read as a number, such as an account. */
export const directiveName: z.ZodType<string, string | number> = z
  .union([z.string(), z.int()])
  .transform(String)
  .pipe(directiveText);

/** The keys that every batch scheduler's provider has. */
export const batchFields = {
  ...providerFields,
  account: directiveName.optional().describe("What the jobs are charged to"),
  nodeType: z.enum(["shared", "mixed", "wholenode"]).default("mixed").describe("The kind of the partition or queue"),
  exclusive: z.boolean().optional().describe("Whole nodes, with all their memory"),
  memoryFlag: z
    .enum(["per-node", "per-cpu", "per-gpu", "none"])
    .default("per-node")
    .describe("How memory is asked for"),
  schedulerOptions: z.array(directiveText).default([]).describe("More directives for the job"),
  dropDirectives: z.array(directiveText).default([]).describe("Generated directives to leave out"),
  launcher: shellTemplate(["nodes"])
    .optional()
    .describe("Your own line to start one manager on each node, with `{nodes}` and `{command}`"),
  pollInterval: positiveDuration.optional().describe("How often the scheduler may be asked about jobs. Default 10s"),
};

export type BatchFields = z.output<z.ZodObject<typeof batchFields>>;
