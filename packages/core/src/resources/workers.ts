import * as z from "zod";
import { memory, positiveCount } from "../config/fields.js";
import { listProblems } from "./worker-lists.js";

const fields = z.strictObject({
  coresPerWorker: z.number().positive().optional().describe("A fraction shares a core. Default 1"),
  memPerWorker: memory.optional().describe("Set aside for each task"),
  maxWorkersPerNode: positiveCount.optional().describe("The most workers on one node"),
  cpuAffinity: z
    .union([z.enum(["auto", "block", "block-reverse", "alternating", "none"]), z.array(z.string()).min(1)])
    .default("auto")
    .describe("How workers are pinned. It may also list each worker's CPUs"),
  gpusPerWorker: z.number().min(0).optional().describe("2, or 0.25 for four workers on each device"),
  availableAccelerators: z
    .union([positiveCount, z.array(z.union([z.string(), z.number()])).min(1)])
    .optional()
    .describe("One worker for each listed device or group, or a count of devices"),
  enforceMemory: z.boolean().default(false).describe("End a one-process task that uses more than its share"),
});

export const workersSchema = fields.superRefine((workers, context) => {
  for (const { key, message } of listProblems(workers)) context.addIssue({ code: "custom", path: [key], message });
});

/** Per-worker limits, which are also the request of a task that states none. Memory is in MiB. */
export type Workers = z.output<typeof fields>;
