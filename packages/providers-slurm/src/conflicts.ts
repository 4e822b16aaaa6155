import { formatDuration, formatMemory, plural } from "@blockyard/core/config/units";
import type { OptionIssue } from "@blockyard/core/providers/batch/fields";
import { isExclusive, nodeTypeIssues } from "@blockyard/core/providers/batch/layout";
import { type Directive, findDirective, formatDirective, longName, parseDirectives } from "./directives.js";
import type { SlurmOptions } from "./options.js";
import { GENERATED_NAMES, tagCarrier } from "./request.js";
import { type Claim, type Claims, claimsOf, MEMORY_FLAGS, statedOf } from "./stated.js";
import { countGpus } from "./units.js";

const NO_JOB = "would keep sbatch from submitting the job and saying its id";
const REFUSED: Readonly<Record<string, string>> = {
  array: "would make several jobs of one block. Raise `maxBlocks` instead",
  wrap: "would replace the job script. Use `workerInit` or `launcher`",
  "test-only": "would submit nothing. Use blockyard plan --check",
  ...Object.fromEntries(["wait", "quiet", "help", "version"].map((name) => [name, `${NO_JOB}. Remove it`])),
};

/** Where the options, the user's directives among them, do not describe one request. */
export function contradictions(options: SlurmOptions): OptionIssue[] {
  const { issues } = parseDirectives(options.schedulerOptions);
  if (issues.length > 0) return issues;
  const claims = claimsOf(options);
  return [
    ...unusable(options, claims),
    ...againstKeys(options, claims),
    ...memoryIssues(options, claims),
    ...dropIssues(options),
    ...nodeTypeIssues(options, statedOf(claims, options)),
  ];
}

function about(given: Directive, problem: string): OptionIssue {
  return { path: ["schedulerOptions", given.index ?? 0], message: `${formatDirective(given)} ${problem}` };
}

function unusable(options: SlurmOptions, { directives, nodes, gpus, walltimeMs }: Claims): OptionIssue[] {
  const issues = directives.flatMap((given) => (REFUSED[given.name] ? [about(given, `${REFUSED[given.name]}`)] : []));
  if (nodes && nodes.amount === undefined) issues.push(about(nodes.by, "is not one number of nodes. Give one"));
  if (walltimeMs && walltimeMs.amount === undefined) {
    issues.push(about(walltimeMs.by, "is not a time that Slurm reads. Use `walltime`, like 1h30m"));
  }
  if (gpus?.by.name === "gpus-per-task" && gpus.amount !== countGpus(gpus.by.value ?? "")) {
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

function againstKeys(options: SlurmOptions, claims: Claims): OptionIssue[] {
  const issues: OptionIssue[] = [];
  const differ = (given: Directive, asks: string, key: string, says: string | number, more = ""): void => {
    issues.push(about(given, `asks for ${asks}, but \`${key}\` is ${says}. Remove one of them${more}`));
  };
  const compare = (
    claim: Claim | undefined,
    key: keyof SlurmOptions,
    show: (amount: number) => string,
    where = "",
  ): void => {
    const hint = options[key];
    if (claim?.amount === undefined || typeof hint !== "number" || claim.amount === hint) return;
    differ(claim.by, show(claim.amount) + where, key, show(hint));
  };
  compare(claims.nodes, "nodesPerBlock", (amount) => plural(amount, "node"));
  compare(claims.gpus, "gpusPerNode", (amount) => plural(amount, "GPU"), " on each node");
  compare(claims.walltimeMs, "walltime", (ms) => (Number.isFinite(ms) ? formatDuration(ms) : "no limit"));

  const { cpus, memoryMb, threadsPerCore, directives } = claims;
  const { coresPerNode, memPerNode } = options;
  if (
    cpus?.amount !== undefined &&
    coresPerNode !== undefined &&
    cpus.amount !== coresPerNode * (threadsPerCore ?? 1)
  ) {
    const more = threadsPerCore === undefined ? ", or set `threadsPerCore` if a core is several CPUs" : "";
    differ(cpus.by, `${plural(cpus.amount, "CPU")} on each node`, "coresPerNode", coresPerNode, more);
  }
  // A rate rarely multiplies out to a round figure, so it need only cover the hint.
  const statedMb = statedOf(claims, options).memoryMb;
  if (memoryMb && statedMb !== undefined && memPerNode !== undefined) {
    const agrees = memoryMb.by.name === "mem" ? statedMb === memPerNode : statedMb >= memPerNode;
    if (!agrees) differ(memoryMb.by, `${formatMemory(statedMb)} on each node`, "memPerNode", formatMemory(memPerNode));
  }

  const tasks = findDirective(directives, "ntasks");
  const nodes = options.nodesPerBlock ?? claims.nodes?.amount ?? 1;
  if (tasks && Number(tasks.value) % nodes !== 0) {
    issues.push(about(tasks, `does not divide evenly among a block's ${plural(nodes, "node")}. Use --ntasks-per-node`));
  }
  const exclusive = findDirective(directives, "exclusive");
  if (exclusive && statedOf(claims, options).exclusive && options.exclusive === false) {
    differ(exclusive, "whole nodes", "exclusive", "false");
  }
  return issues;
}

function memoryIssues(options: SlurmOptions, claims: Claims): OptionIssue[] {
  const [first, ...others] = claims.directives.filter(({ name }) => MEMORY_FLAGS.includes(name));
  if (first) {
    const both = `and ${formatDirective(first)} both ask for memory, and a job can have one such flag. Remove one`;
    return others.map((given) => about(given, both));
  }
  const issue = (message: string): OptionIssue[] => [{ path: ["memoryFlag"], message }];
  if (options.memoryFlag === "per-gpu" && !(options.gpusPerNode ?? claims.gpus?.amount)) {
    return issue("per-gpu needs a number of GPUs to divide by. Set `gpusPerNode`");
  }
  const counted = options.coresPerNode ?? claims.cpus?.amount;
  if (options.memoryFlag === "per-cpu" && options.memPerNode !== undefined && counted === undefined) {
    const whole = isExclusive(options, statedOf(claims, options)) ? ", or use per-node for all of a node's memory" : "";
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
