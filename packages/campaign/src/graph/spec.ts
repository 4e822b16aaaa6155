import { count, SHELL_OPTIONS_NEED_A_SCRIPT, shellOptions } from "@blockyard/core/config";
import { limitName } from "@blockyard/core/engine";
import { checkpointSchema } from "@blockyard/core/resources";
import * as z from "zod";
import { nameProblem, valueProblem } from "./names.js";
import { tableFileSchema } from "./table-file.js";

const text = z.string().min(1);
const scalar = z.union([z.string(), z.number(), z.boolean()]);
/** The loader hands these over as typed, so `007` and `3.10` are still that. */
const value = scalar.transform(String);
const words = z.array(value).min(1);
/** A quoted number is read like a cell that holds one. */
const perRow = z.string().regex(/\$|^-?\d+$/, "expected a whole number, or a $parameter");
const amount = z.union([z.number(), z.string()]);
const names = z.union([text.transform((name) => [name]), z.array(text)]);

const rangeSchema = z.strictObject({
  from: z.number(),
  to: z.number().describe("Included"),
  step: z.number().optional().describe("Default 1"),
});

function axisRemedy({ input }: { input?: unknown }): string | undefined {
  return typeof input === "string" ? "expected a list like [a, b], or a range like { from: 1, to: 10 }" : undefined;
}

/** The run file's own `params`. */
export const paramsSchema = z
  .record(
    z.string(),
    z.union(scalar.options, { error: "expected one value. For a task per value, use a `matrix`" }).transform(String),
  )
  .superRefine((params, context) => {
    for (const [name, text] of Object.entries(params)) {
      const message = nameProblem(name) ?? valueProblem(text);
      if (message) context.addIssue({ code: "custom", path: [name], message });
    }
  });

const needSchema = z.strictObject({
  task: text.describe("The name to wait for"),
  on: names.optional().describe("The parameters that must agree. Default: all that are shared"),
  orderOnly: z.boolean().optional().describe("Wait for it, but leave it out of $BLOCKYARD_NEEDS"),
});
const namedNeed = text.transform((task): Need => ({ task }));

/** Only the keys are checked here. The values are checked once each row's parameters are filled in. */
const resourceTemplates = z.strictObject({
  cores: amount.optional().describe("Physical cores. A fraction shares one"),
  memory: amount.optional().describe("Set aside on the node"),
  gpus: amount.optional().describe("Whole devices, or a share of one"),
  walltime: amount.optional().describe("The task is ended after this long"),
  processes: amount.optional().describe("MPI ranks"),
  threadsPerProcess: amount.optional().describe("Cores for each rank"),
  gpusPerProcess: amount.optional().describe("GPUs for each rank, or a share"),
  memoryPerProcess: amount.optional().describe("Memory for each rank"),
  memoryPerCpu: amount.optional().describe("Memory for each core of a rank"),
  processesPerNode: amount.optional().describe("Fixes how the ranks are spread"),
  launch: z.literal("manual").optional().describe("Run the command once, with $BLOCKYARD_LAUNCH set"),
});

const taskFields = z.strictObject({
  run: z.union([text, words]).optional().describe("A bash script, or a list of words that no shell reads"),
  call: text.optional().describe("A function, as ./file.py#name or ./file.ts#name. It gets the parameters"),
  python: text.optional().describe("The interpreter of a Python `call`, on the nodes. Default: python3, after `init`"),
  commands: text.optional().describe("A file with one command per line"),
  table: z
    .union([text, z.array(z.record(z.string(), value)).min(1), tableFileSchema])
    .optional()
    .describe("One task per row of a CSV, TSV or JSON file, or of a list"),
  matrix: z
    .record(z.string(), z.union([words, rangeSchema], { error: axisRemedy }))
    .optional()
    .describe("One task per combination"),
  files: text
    .optional()
    .describe(
      "One task per match of a pattern like fastq/{sample}.fq, with $file and $sample. With `needs`, it is matched once they have ended",
    ),
  each: text.optional().describe("Take the rows of another task"),
  groupBy: names.optional().describe("One task per distinct value of these parameters, with only them"),
  key: names.optional().describe("The parameters that identify a task. Default: all"),
  needs: z
    .union([namedNeed.transform((need) => [need]), z.array(z.union([namedNeed, needSchema]))])
    .optional()
    .describe("Wait for the tasks of these names that agree on the shared parameters"),
  allowFailedNeeds: z.boolean().optional().describe("Run even if some of them failed"),
  inputs: names.optional().describe("Files, folders or patterns. The task runs again when their contents change"),
  outputs: names.optional().describe("Files or folders that the task makes. They are made again when they are wanted"),
  params: names.optional().describe("Which of the file's params its code reads, beside those that its command names"),
  value: z.literal("json").optional().describe("The command's stdout is JSON, and is the task's value"),
  resources: resourceTemplates.optional().describe("What is left out comes from the executor's `workers`"),
  executor: z
    .union([text, z.array(text).min(1)])
    .optional()
    .describe("Default: whichever the task fits. With a list, what one cannot take overflows to the next"),
  uses: z
    .record(limitName, z.union([count, perRow], { error: "expected a whole number, or a $parameter" }))
    .optional()
    .describe("How much of each of the run's `limits` a task holds while it runs"),
  priority: z.union([z.number(), perRow]).optional().describe("Higher runs first. Default 0"),
  retries: z.union([count, perRow]).optional().describe("Further attempts after the task's own failure. Default 0"),
  maxNodeLosses: count.optional().describe("How often it runs again because its node was lost. Default 3"),
  checkpoint: checkpointSchema
    .optional()
    .describe("It saves its state when warned, and carries on in the next block. `walltime` is then its total"),
  init: text.optional().describe("Shell text run once per warm shell or Python worker, such as `conda activate bio`"),
  shellOptions: shellOptions.optional().describe("Changes to bash's -euo pipefail, such as +u"),
  wrapper: words.optional().describe("Words put before the command, such as [apptainer, exec, img.sif]"),
  env: z.record(z.string(), value).optional().describe("Environment variables"),
  cwd: text.optional().describe("The working directory"),
  stdout: text.optional().describe("A file that the node writes live, anew for each attempt"),
  stderr: text.optional().describe("Likewise. Both may name one file"),
});

export const taskSchema = taskFields.superRefine((task, context) => {
  const refuse = (path: string[], message: string): void => context.addIssue({ code: "custom", path, message });
  const [first, second] = (["run", "call", "commands"] as const).filter((key) => task[key] !== undefined);
  if (!first) refuse([], "nothing says what to do. Add `run`, `call` or `commands`");
  if (second) refuse([second], `\`${first}\` already says what to do. Keep one of them`);
  if (task.allowFailedNeeds && !task.needs?.length) refuse(["allowFailedNeeds"], "the task has no `needs`. Add some");
  if (task.groupBy?.length === 0) refuse(["groupBy"], "is empty. Name a parameter, or for one task leave out `each`");
  if (task.shellOptions && Array.isArray(task.run)) refuse(["shellOptions"], SHELL_OPTIONS_NEED_A_SCRIPT);
  if (task.value && task.stdout !== undefined && (task.stdout === task.stderr || task.stdout.startsWith("/dev/"))) {
    refuse(["stdout"], "holds the task's `value`. Give it a file that stderr does not share, or remove it");
  }
  const callsPython = /\.py(?:#[^#/]*)?$/.test(task.call ?? "");
  if (task.python !== undefined && !callsPython) refuse(["python"], "is for a `call` of a Python function. Remove it");
  if (task.call === undefined) return;
  if (task.value) refuse(["value"], "is for commands. A `call` returns its value");
  if (callsPython) {
    for (const key of ["wrapper", "shellOptions"] as const) {
      if (task[key]) refuse([key], "is for commands, not for `call`. Choose the environment with `init` or `python`");
    }
    if (task.resources?.launch) refuse(["resources", "launch"], "is for commands. Every rank calls the function");
    return;
  }
  for (const key of ["init", "wrapper", "shellOptions"] as const) {
    if (task[key]) refuse([key], "is for commands, not for `call`. Set up the nodes with `workerInit` instead");
  }
  if (task.resources?.processes !== undefined) {
    refuse(["resources", "processes"], "MPI is for commands and Python, not for this `call`. Use `run`");
  }
});

/** One entry under `tasks`, checked but not expanded. */
export type TaskSpec = z.output<typeof taskFields>;
export type Need = z.output<typeof needSchema>;
export type Range = z.output<typeof rangeSchema>;
