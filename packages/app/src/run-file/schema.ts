import { LIMITS, paramsSchema, taskSchema } from "@blockyard/campaign";
import { formatCount } from "@blockyard/core";
import { positiveCount } from "@blockyard/core/config";
import { limitsSchema } from "@blockyard/core/engine";
import * as z from "zod";
import { runOptionsFields } from "../config/executors.js";

/** A name that starts with a letter keeps its place in the file, which a number would not. */
const taskName = z
  .string()
  .regex(
    /^[A-Za-z][\w.-]{0,63}$/,
    "a task's name is a letter, then up to 63 letters, digits, dots, dashes and underscores",
  );

export const runFileSchema = z.strictObject({
  $schema: z.string().optional().describe("For editors"),
  ...runOptionsFields,
  limits: limitsSchema.optional().describe("How many there are of each scarce thing that tasks name in `uses`"),
  maxFailures: positiveCount.optional().describe("Stop the run when this many tasks have failed"),
  params: paramsSchema.optional().describe("Parameters for all tasks. --set NAME=VALUE overrides one"),
  tasks: z
    .record(taskName, taskSchema)
    .refine((tasks) => Object.keys(tasks).length > 0, "is empty. Add a task, with a `run` command")
    .refine(
      (tasks) => Object.keys(tasks).length <= LIMITS.groups,
      `has more than the limit of ${formatCount(LIMITS.groups)} names. Use a \`table\` or \`commands\``,
    )
    .optional(),
});

export type RunFileContent = z.output<typeof runFileSchema>;
