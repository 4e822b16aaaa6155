import {
  batchFields,
  directiveName,
  nodeTypeIssues,
  type OptionIssue,
  refusingConflicts,
} from "@blockyard/core/providers";
import * as z from "zod";
import { kindsOf } from "./syntax.js";

const word = directiveName.refine((text) => /^[^\s"'#]+$/.test(text), "must be one word, with no quote or #");
const resourceName = z.string().regex(/^[A-Za-z][\w.-]*$/, "must be the name of a resource that `qconf -sc` lists");

const fields = z.strictObject({
  type: z.literal("gridengine"),
  ...batchFields,
  account: word.optional().describe("For `-A`. Give a project as `-P NAME` in scheduler_options"),
  queue: word.optional().describe("The queue. By default any that can run the job"),
  parallelEnvironment: word.optional().describe("By default, one that gives each node the block's slots"),
  memoryFlag: z.enum(["per-node", "none"]).default("per-node").describe("`none` asks for no memory"),
  memoryResource: resourceName.optional().describe("What the site calls memory. By default, the ones that it counts"),
  gpuResource: resourceName.optional().describe("What the site calls its count of GPUs. By default gpu, gpus or ngpus"),
});

/** Memory is in MiB and time in milliseconds. */
export type GridEngineOptions = z.output<typeof fields>;

/** The options with which a job could not be run, found, sized or timed, each with what to do instead. */
const RESERVED: Readonly<Record<string, string>> = {
  "-N": "Jobs are found by the name that Blockyard gives them",
  "-S": "The job's script needs bash",
  "-b": "The job runs Blockyard's own script",
  "-t": "A block is one job. Raise `maxBlocks` for more",
  "-sync": "Blockyard follows its jobs itself",
  "-pe": "Set `parallelEnvironment`, `coresPerNode` and `nodesPerBlock`",
  "-q": "Set `queue`",
  h_rt: "Set `walltime`",
};

/** An entry may be pasted from a job script. */
export function ownLines({ schedulerOptions }: GridEngineOptions): string[] {
  return schedulerOptions.map((line) => line.replace(/^#\$\s*/, ""));
}

function problemOf(line: string): string | undefined {
  if (!line.startsWith("-")) return 'must be options of qsub, such as "-l scratch=10G" or "-P physics"';
  const kind = kindsOf(line).find((each) => Object.hasOwn(RESERVED, each));
  return kind && `${kind} is not for scheduler_options. ${RESERVED[kind]}`;
}

function conflictsOf(options: GridEngineOptions): OptionIssue[] {
  const issues = ownLines(options).flatMap((line, index): OptionIssue[] => {
    const message = problemOf(line);
    return message === undefined ? [] : [{ path: ["schedulerOptions", index], message }];
  });
  options.dropDirectives.forEach((kind, index) => {
    if (["-N", "-S", "-pe"].includes(kind))
      issues.push({ path: ["dropDirectives", index], message: `a job needs ${kind}` });
  });
  if (/^#\$/m.test(options.workerInit ?? "")) {
    const message = "has a line that starts with #$, which qsub would obey. Move it to `schedulerOptions`";
    issues.push({ path: ["workerInit"], message });
  }
  return [...issues, ...nodeTypeIssues(options, {})];
}

export const gridengineSchema: typeof fields = refusingConflicts(fields, conflictsOf);
