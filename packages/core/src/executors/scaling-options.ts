import * as z from "zod";
import { count, duration, positiveCount, positiveDuration } from "../config/fields.js";
import { isCronPattern, isTimeZone } from "./cron.js";

const windowSchema = z
  .strictObject({
    cron: z
      .string()
      .refine(
        isCronPattern,
        'is not a cron pattern. Write minute, hour, day, month and weekday, like "* 20-23 * * 1-5"',
      )
      .describe("The window is open during every minute that this matches"),
    timezone: z.string().refine(isTimeZone, "is not a time zone. Write one like Europe/Berlin or UTC").optional(),
    minBlocks: count.optional(),
    maxBlocks: count.optional(),
  })
  .refine(({ minBlocks, maxBlocks }) => (minBlocks ?? maxBlocks) !== undefined, {
    message: "this window changes nothing. Give it `minBlocks` or `maxBlocks`",
  })
  .refine(({ minBlocks = 0, maxBlocks = Infinity }) => minBlocks <= maxBlocks, {
    path: ["minBlocks"],
    message: "is above this window's `maxBlocks`. Lower it, or raise `maxBlocks`",
  });

export const scalingSchema = z
  .strictObject({
    initBlocks: count.default(0).describe("Blocks to ask for at the start, before there is work"),
    minBlocks: count.default(0).describe("Blocks to keep even when idle"),
    maxBlocks: count.default(1).describe("The most blocks, queued and running together"),
    parallelism: z.number().gt(0).max(1).default(1).describe("Workers to ask for per ready task"),
    idleTimeout: duration.prefault("30s").describe("How long an idle block is kept"),
    maxNodeHours: z.number().positive().optional().describe("The budget, over all resumes"),
    maxQueuedBlocks: positiveCount.default(50).describe("The most that wait in the queue at once"),
    maxSubmitsPerMinute: positiveCount.default(60).describe("The most that are asked for in any minute"),
    startupTimeout: positiveDuration.prefault("5m").describe("How long a running job may take to connect"),
    overflowAfter: duration.prefault("2m").describe("How long a job may queue before tasks try their next executor"),
    schedule: z.array(windowSchema).default([]).describe("Times with other limits"),
  })
  .superRefine((scaling, context) => {
    for (const key of ["minBlocks", "initBlocks"] as const) {
      if (scaling[key] <= scaling.maxBlocks) continue;
      const message = `${scaling[key]} is above \`maxBlocks\` (${scaling.maxBlocks}). Lower it, or raise \`maxBlocks\``;
      context.addIssue({ code: "custom", path: [key], message });
    }
    if (scaling.maxBlocks === 0 && !scaling.schedule.some((window) => window.maxBlocks)) {
      const message = "0 lets nothing run. Raise it, or add a `schedule` window that does";
      context.addIssue({ code: "custom", path: ["maxBlocks"], message });
    }
  });

/** Times are in milliseconds. */
export type Scaling = z.output<typeof scalingSchema>;
export type ScheduleWindow = z.output<typeof windowSchema>;
