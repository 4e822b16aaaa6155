import { formatDuration, formatMemory, plural } from "@blockyard/core";
import {
  isExclusive,
  mostNodes,
  nodeTypeIssues,
  type OptionIssue,
  rangeConflict,
  unreadableEntries,
} from "@blockyard/core/providers";
import { type Directive, findDirective, formatDirective, longName, parseDirectives } from "./directives.js";
import type { SlurmOptions } from "./options.js";
import { GENERATED_NAMES, tagCarrier } from "./request.js";
import { isDropped, MEMORY_FLAGS, type OwnAmount, type OwnRequest, ownRequestOf, statedBy } from "./stated.js";

const NO_JOB_ID = "would keep sbatch from submitting the job and saying its id. Remove it";
const REFUSED: ReadonlyMap<string, string> = new Map([
  ["array", "would make several jobs of one block. Raise `maxBlocks` instead"],
  ["wrap", "would replace the job script. Use `workerInit` or `launcher`"],
  ["test-only", "would submit nothing. Use blockyard plan --check"],
  ["wait", NO_JOB_ID],
  ["quiet", NO_JOB_ID],
  ["help", NO_JOB_ID],
  ["version", NO_JOB_ID],
]);

/** Directives that count for the whole job, and what to write for a block of any size. */
const JOB_TOTALS: ReadonlyMap<string, string> = new Map([
  ["nodes", "Remove it"],
  ["ntasks", "Use --ntasks-per-node"],
  ["gpus", "Use `gpusPerNode`"],
  ["nodelist", "Use `constraint` or --exclude"],
  ["nodefile", "Use `constraint` or --exclude"],
]);

/** Where the options, the user's own directives among them, do not describe one request. */
export function conflictsOf(options: SlurmOptions): OptionIssue[] {
  const unreadable = unreadableEntries(options.schedulerOptions, parseDirectives);
  if (unreadable.length > 0) return unreadable;
  const own = ownRequestOf(options);
  // The other checks would divide these totals by one of the sizes.
  const totals = rangeIssues(options, own);
  if (totals.length > 0) return totals;
  return [
    ...directiveIssues(options, own),
    ...hintIssues(options, own),
    ...memoryIssues(options, own),
    ...dropIssues(options),
    ...nodeTypeIssues(options, statedBy(options, own)),
  ];
}

function about(given: Directive, problem: string): OptionIssue {
  return { path: given.path ?? [], message: `${formatDirective(given)} ${problem}` };
}

function rangeIssues(options: SlurmOptions, { directives }: OwnRequest): OptionIssue[] {
  const issues = directives.flatMap((given) => {
    const problem = JOB_TOTALS.has(given.name) && rangeConflict(options.nodesPerBlock, JOB_TOTALS.get(given.name));
    return problem ? [about(given, problem)] : [];
  });
  const unsized = isDropped(options, "nodes") && rangeConflict(options.nodesPerBlock, "Keep --nodes");
  return unsized ? [...issues, { path: ["dropDirectives"], message: `a script without --nodes ${unsized}` }] : issues;
}

/** Directives that cannot work, whatever the other options say. */
function directiveIssues(
  options: SlurmOptions,
  { directives, nodes, tasks, gpus, walltimeMs }: OwnRequest,
): OptionIssue[] {
  const issues = directives.flatMap((given) => {
    const why = REFUSED.get(given.name);
    return why === undefined ? [] : [about(given, why)];
  });
  if (nodes && nodes.amount === undefined) issues.push(about(nodes.by, "is not one number of nodes. Give one"));
  if (walltimeMs && walltimeMs.amount === undefined) {
    issues.push(about(walltimeMs.by, "is not a time that Slurm reads. Use `walltime`, like 1h30m"));
  }
  if (gpus?.by.name.endsWith("-per-task") && gpus.amount !== 0 && tasks && tasks.amount !== 1) {
    issues.push(about(gpus.by, "would let a node's one manager see only one task's GPUs. Use `gpusPerNode`"));
  }
  const clusters = findDirective(directives, "clusters");
  if (clusters?.value === "all") issues.push(about(clusters, "leaves open where to look for the jobs. Name them"));
  if (tagCarrier(options, directives) === undefined) {
    const message = "a lost job is found again by its --job-name or its --comment. Leave one of them to Blockyard";
    issues.push({ path: [findDirective(directives, "comment") ? "schedulerOptions" : "dropDirectives"], message });
  }
  return issues;
}

function contradicts(
  given: Directive,
  asks: string,
  key: keyof SlurmOptions,
  says: string | number,
  remedy = "Remove one of them",
): OptionIssue {
  return about(given, `asks for ${asks}, but \`${key}\` is ${says}. ${remedy}`);
}

/** Directives that say something other than the option for the same thing. */
function hintIssues(options: SlurmOptions, own: OwnRequest): OptionIssue[] {
  const differing = (
    asked: OwnAmount | undefined,
    key: "nodesPerBlock" | "gpusPerNode" | "walltime",
    show: (amount: number) => string,
    where = "",
  ): OptionIssue[] => {
    const hint = key === "nodesPerBlock" ? mostNodes(options[key]) : options[key];
    if (asked?.amount === undefined || hint === undefined || asked.amount === hint) return [];
    return [contradicts(asked.by, show(asked.amount) + where, key, show(hint))];
  };
  return [
    ...differing(own.nodes, "nodesPerBlock", (amount) => plural(amount, "node")),
    ...differing(own.gpus, "gpusPerNode", (amount) => plural(amount, "GPU"), " on each node"),
    ...differing(own.walltimeMs, "walltime", (ms) => (Number.isFinite(ms) ? formatDuration(ms) : "no limit")),
    ...coreHintIssues(options, own),
    ...memoryHintIssues(options, own),
    ...taskCountIssues(options, own),
    ...exclusiveIssues(options, own),
  ];
}

function coreHintIssues({ coresPerNode }: SlurmOptions, { cpus, threadsPerCore }: OwnRequest): OptionIssue[] {
  if (cpus?.amount === undefined || coresPerNode === undefined) return [];
  if (cpus.amount === coresPerNode * (threadsPerCore ?? 1)) return [];
  const remedy = threadsPerCore ? undefined : "Remove one of them, or set `threadsPerCore` if a core is several CPUs";
  return [contradicts(cpus.by, `${plural(cpus.amount, "CPU")} on each node`, "coresPerNode", coresPerNode, remedy)];
}

function memoryHintIssues(options: SlurmOptions, own: OwnRequest): OptionIssue[] {
  const { memPerNode } = options;
  const given = own.memoryMb?.by;
  const statedMb = statedBy(options, own).memoryMb;
  if (given === undefined || statedMb === undefined || memPerNode === undefined) return [];
  // A rate rarely multiplies out to a round figure, so it need only cover the hint.
  if (given.name === "mem" ? statedMb === memPerNode : statedMb >= memPerNode) return [];
  return [contradicts(given, `${formatMemory(statedMb)} on each node`, "memPerNode", formatMemory(memPerNode))];
}

function taskCountIssues(options: SlurmOptions, own: OwnRequest): OptionIssue[] {
  const tasks = findDirective(own.directives, "ntasks");
  const nodes = mostNodes(options.nodesPerBlock) ?? own.nodes?.amount ?? 1;
  if (tasks === undefined || Number(tasks.value) % nodes === 0) return [];
  return [about(tasks, `does not divide evenly among a block's ${plural(nodes, "node")}. Use --ntasks-per-node`)];
}

function exclusiveIssues(options: SlurmOptions, own: OwnRequest): OptionIssue[] {
  const given = findDirective(own.directives, "exclusive");
  if (given === undefined || !statedBy(options, own).exclusive || options.exclusive !== false) return [];
  return [contradicts(given, "whole nodes", "exclusive", "false")];
}

function memoryIssues(options: SlurmOptions, own: OwnRequest): OptionIssue[] {
  const [first, ...others] = own.directives.filter(({ name }) => MEMORY_FLAGS.includes(name));
  if (first) {
    const both = `and ${formatDirective(first)} both ask for memory, and a job can have one such flag. Remove one`;
    return others.map((given) => about(given, both));
  }
  const issue = (message: string): OptionIssue[] => [{ path: ["memoryFlag"], message }];
  if (options.memoryFlag === "per-gpu" && !(options.gpusPerNode ?? own.gpus?.amount)) {
    return issue("per-gpu needs a number of GPUs to divide by. Set `gpusPerNode`");
  }
  const counted = options.coresPerNode ?? own.cpus?.amount;
  if (options.memoryFlag === "per-cpu" && options.memPerNode !== undefined && counted === undefined) {
    const whole = isExclusive(options, statedBy(options, own)) ? ", or use per-node for all of a node's memory" : "";
    return issue(`per-cpu needs a number of cores to divide \`memPerNode\` by. Set \`coresPerNode\`${whole}`);
  }
  return [];
}

function dropIssues({ dropDirectives }: SlurmOptions): OptionIssue[] {
  return dropDirectives.flatMap((name, index) => {
    if (GENERATED_NAMES.includes(longName(name))) return [];
    const message = `${name} is not a directive that Blockyard writes. Those are ${GENERATED_NAMES.join(", ")}`;
    return [{ path: ["dropDirectives", index], message }];
  });
}
