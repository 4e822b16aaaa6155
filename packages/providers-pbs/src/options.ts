import { batchFields, directiveName, directiveText, refusingConflicts } from "@blockyard/core/providers";
import * as z from "zod";
import { conflictsOf } from "./conflicts.js";

const resourceName = z.string().regex(/^[A-Za-z][\w-]*$/, "must be a resource's name: letters, digits, _ and -");
const resourceValue = z.union([directiveText, z.number(), z.boolean()]).transform(String);
const resources = z.record(resourceName, resourceValue).default({});

const fields = z.strictObject({
  type: z.literal("pbs"),
  ...batchFields,
  queue: directiveName.optional().describe("`name`, or `name@server`"),
  memoryFlag: z.enum(["per-node", "none"]).default("per-node").describe("PBS asks for memory only per chunk"),
  gpuResource: resourceName.default("ngpus").describe("What the site calls its count of GPUs"),
  chunkResources: resources.describe("Site resources of each node, written inside `select`"),
  jobResources: resources.describe("Site resources of the whole job, each written as `-l name=value`"),
  discover: z.boolean().default(true).describe("Whether to ask pbsnodes what the nodes are like"),
});

/** Memory is in MiB and time in milliseconds. */
export type PbsOptions = z.output<typeof fields>;

export const pbsSchema: typeof fields = refusingConflicts(fields, conflictsOf);
