import * as z from "zod";
import { shellTemplate } from "../config/template.js";

const TEMPLATE_NAMES = ["processes", "nodes", "processes_per_node", "threads", "hosts", "hostfile"] as const;

export const mpiSchema = z
  .strictObject({
    launcher: z
      .enum(["srun", "flux", "openmpi", "mpich", "pals", "jsrun"])
      .optional()
      .describe("Default: the scheduler's own, or else the `mpiexec` on PATH"),
    args: z.array(z.string()).optional().describe("More arguments for the launcher"),
    template: shellTemplate(TEMPLATE_NAMES).optional().describe("A launch line of your own"),
  })
  .superRefine(({ launcher, args, template }, context) => {
    if (template === undefined || (launcher === undefined && args === undefined)) return;
    const message = "is the whole launch line, so it cannot go with `launcher` or `args`. Keep one or the other";
    context.addIssue({ code: "custom", path: ["template"], message });
  });

export type MpiOptions = z.output<typeof mpiSchema>;
export type TemplateName = (typeof TEMPLATE_NAMES)[number];
