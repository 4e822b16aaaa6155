import {
  batchFields,
  directiveName,
  directiveText,
  mostNodes,
  nodeTypeIssues,
  type OptionIssue,
  refusingConflicts,
} from "@blockyard/core/providers";
import * as z from "zod";

const fields = z.strictObject({
  type: z.literal("htcondor"),
  ...batchFields,
  // HTCondor would expand a macro in it, and join the next line to a last backslash.
  account: directiveName
    .refine((text) => /^[^\s"$\\]+$/.test(text), "must be one word, with no quote, $ or backslash")
    .optional()
    .describe("The `accounting_group`"),
  memoryFlag: z.enum(["per-node", "none"]).default("per-node").describe("`none` leaves out request_memory"),
  schedulerOptions: z
    .array(directiveText)
    .default([])
    .describe("Lines of the submit description, as `key = value`. Each replaces the generated line with its key"),
  discover: z.boolean().default(true).describe("Whether to ask condor_status what the machines are like"),
});

/** Memory is in MiB and time in milliseconds. */
export type HtcondorOptions = z.output<typeof fields>;

/** The keys without which a job could not be run, found or timed, each with what to do instead. */
const RESERVED: Readonly<Record<string, string>> = {
  executable: "The job runs Blockyard's own script",
  arguments: "The job runs Blockyard's own script",
  initialdir: "Give tasks a cwd",
  "+blockyardtag": "Jobs are found by it",
  allowed_execute_duration: "Set `walltime`",
  machine_count: "A block has one node. Raise `maxBlocks`",
};

/** A line's key as HTCondor compares them, and its value. */
function parseSetting(line: string): { key: string; value: string } | undefined {
  const [, key, value = ""] = /^(\+?[A-Za-z_][\w.]*)\s*=\s*(.*)$/.exec(line) ?? [];
  return key === undefined ? undefined : { key: keyOf(key), value };
}

export function keyOf(name: string): string {
  return name.toLowerCase().replace(/^my\./, "+");
}

/** The last word of `schedulerOptions` on a key. */
export function ownValue({ schedulerOptions }: HtcondorOptions, key: string): string | undefined {
  return schedulerOptions.map(parseSetting).findLast((setting) => setting?.key === key)?.value;
}

function problemOf(line: string): string | undefined {
  const key = parseSetting(line)?.key;
  if (key === undefined) return 'must be one line of a submit description, such as "request_disk = 10GB"';
  if (line.endsWith("\\")) return "ends in a backslash, which would join the next line to it. Write it as one entry";
  return Object.hasOwn(RESERVED, key) ? `${key} is not for scheduler_options. ${RESERVED[key]}` : undefined;
}

function conflictsOf(options: HtcondorOptions): OptionIssue[] {
  if ((mostNodes(options.nodesPerBlock) ?? 1) > 1) {
    const message = "an HTCondor block is one job on one machine. Remove this, and raise `maxBlocks` for more machines";
    return [{ path: ["nodesPerBlock"], message }];
  }
  const lines = options.schedulerOptions.flatMap((line, index) => {
    const message = problemOf(line);
    return message === undefined ? [] : [{ path: ["schedulerOptions", index], message }];
  });
  const dropped = options.dropDirectives.flatMap((name, index) =>
    ["executable", "+blockyardtag"].includes(keyOf(name))
      ? [{ path: ["dropDirectives", index], message: `a job cannot do without ${name}` }]
      : [],
  );
  return [...lines, ...dropped, ...nodeTypeIssues(options, { cpus: ownValue(options, "request_cpus") !== undefined })];
}

export const htcondorSchema: typeof fields = refusingConflicts(fields, conflictsOf);
