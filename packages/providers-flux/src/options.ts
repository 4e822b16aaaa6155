import {
  batchFields,
  directiveName,
  directiveText,
  nodeTypeIssues,
  refusingConflicts,
} from "@blockyard/core/providers";
import * as z from "zod";
import { ownIssues, ownRequestOf } from "./stated.js";

const droppable = z.enum(["cwd", "queue", "bank", "time-limit", "exclusive", "cores-per-slot", "gpus-per-slot"]);
const option = directiveText
  .transform((text) => text.replace(/^#\s*flux:\s*/i, ""))
  .pipe(z.string().regex(/^-/, "must be options of flux batch, such as --requires=bigmem"));

const fields = z.strictObject({
  type: z.literal("flux"),
  ...batchFields,
  queue: directiveName.optional().describe("The queue. By default the instance's own"),
  memoryFlag: z.literal("none").default("none").describe("Flux cannot be asked for memory"),
  schedulerOptions: z.array(option).default([]).describe("More options of `flux batch`"),
  dropDirectives: z.array(droppable).default([]).describe("Generated directives to leave out"),
});

/** Memory is in MiB and time in milliseconds. */
export type FluxOptions = z.output<typeof fields>;

export const fluxSchema: typeof fields = refusingConflicts(fields, (options) => {
  const { keys } = ownRequestOf(options.schedulerOptions);
  return [...ownIssues(options.schedulerOptions), ...nodeTypeIssues({ ...options, ...keys }, {})];
});
