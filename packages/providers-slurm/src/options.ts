import { batchFields, directiveName, refusingConflicts } from "@blockyard/core/providers";
import * as z from "zod";
import { conflictsOf } from "./conflicts.js";

const fields = z.strictObject({
  type: z.literal("slurm"),
  ...batchFields,
  partition: directiveName.optional().describe("As for `sbatch`"),
  qos: directiveName.optional().describe("As for `sbatch`"),
  constraint: directiveName.optional().describe("As for `sbatch`"),
  gpuFlag: z.enum(["gres", "gpus-per-node", "gpus", "none"]).default("gres").describe("How GPUs are asked for"),
  gpuType: directiveName.optional().describe("Such as a100"),
});

/** Memory is in MiB and time in milliseconds. */
export type SlurmOptions = z.output<typeof fields>;

export const slurmSchema: typeof fields = refusingConflicts(fields, conflictsOf);
