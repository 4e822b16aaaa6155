import { formatDuration, formatMemory } from "@blockyard/core";
import {
  mostNodes,
  nodeTypeIssues,
  type OptionIssue,
  rangeConflict,
  type Stated,
  unreadableEntries,
} from "@blockyard/core/providers";
import { type Directive, findDirective, kindOf, parseDirectives } from "./directives.js";
import type { PbsOptions } from "./options.js";
import { parseChunk } from "./records.js";
import { droppedKind, isDropped, ownDirectives, statedBy } from "./stated.js";
import { parseInteger, parseWalltimeMs } from "./units.js";

const DROPPABLE = ["select", "ncpus", "mpiprocs", "mem", "place", "walltime", "tolerate_node_failures"];
const DROPPABLE_FLAGS = ["-q", "-A", "-o", "-j", "-k", "-r", "-m"];

const REFUSED: ReadonlyMap<string, string> = new Map([
  ["-N", "a job's name is how Blockyard finds it again"],
  ["-J", "a block is one job, not an array. Use `maxBlocks` for more"],
  ["-I", "a block cannot be interactive"],
  ["-X", "a block cannot be interactive"],
  ["-z", "Blockyard needs qsub to print the job's id"],
  ["-C", "the other directives would be ignored"],
  ["block", "qsub would not return until the job has ended"],
]);

const CHUNK_LEVEL = ["vmem", "mpiprocs", "ompthreads", "host", "vnode", "arch"];
const JOB_LEVEL = ["walltime", "min_walltime", "max_walltime", "soft_walltime", "cput", "pcput", "place", "select"];

/** Finds what PBS would refuse, or would accept and silently ignore. */
export function conflictsOf(options: PbsOptions): OptionIssue[] {
  const unreadable = unreadableEntries(options.schedulerOptions, parseDirectives);
  if (unreadable.length > 0) return unreadable;
  const own = ownDirectives(options);
  const stated = statedBy(options, own);
  return [
    ...directiveIssues(options, own, stated),
    ...chunkIssues(options),
    ...dropIssues(options, own),
    ...nodeTypeIssues(options, stated),
  ];
}

function directiveIssues(options: PbsOptions, own: readonly Directive[], stated: Stated): OptionIssue[] {
  return own.flatMap((directive, index) => {
    const message = repeatOf(directive, own.slice(0, index)) ?? problemOf(directive, options, stated);
    return message === undefined ? [] : [{ path: directive.path ?? [], message }];
  });
}

function repeatOf(directive: Directive, earlier: readonly Directive[]): string | undefined {
  const kind = kindOf(directive);
  const first = findDirective(earlier, kind);
  if (first === undefined) return undefined;
  const both = `"${first.value ?? ""}" and "${directive.value ?? ""}"`;
  return `${kind} is given twice (${both}), and PBS would silently ignore one. Keep one`;
}

function problemOf(directive: Directive, options: PbsOptions, stated: Stated): string | undefined {
  const kind = kindOf(directive);
  if (REFUSED.has(kind)) return `${kind} cannot be used: ${REFUSED.get(kind)}`;
  const hint = hintFor(kind, options);
  if (hint !== undefined) return `PBS refuses -l ${kind} beside select. Use ${hint} instead`;
  if (CHUNK_LEVEL.includes(kind)) return `PBS refuses -l ${kind} beside select. Move it to \`chunkResources\``;

  switch (kind) {
    case "-q":
      return nameProblem(directive, "queue", options.queue);
    case "-A":
      return nameProblem(directive, "account", options.account);
    case "walltime":
      return walltimeProblem(directive, options);
    case "place":
      return placeProblem(directive, options, stated);
    case "select":
      return selectProblem(directive, options, stated);
    default:
      return undefined;
  }
}

function contradicts({ flag, name, value }: Directive, key: keyof PbsOptions, says: string | number | boolean): string {
  const written = name === undefined ? `${flag} ${value}` : `${name}=${value}`;
  return `${written} contradicts \`${key}\` (${says}). Remove one of them`;
}

function nameProblem(directive: Directive, key: keyof PbsOptions, name: string | undefined): string | undefined {
  return name === undefined || name === directive.value ? undefined : contradicts(directive, key, name);
}

function walltimeProblem(directive: Directive, { walltime }: PbsOptions): string | undefined {
  const ms = parseWalltimeMs(directive.value);
  if (!ms)
    return `PBS cannot read the wall time "${directive.value}". Use \`walltime\`, or write hours:minutes:seconds`;
  if (walltime === undefined || walltime === ms) return undefined;
  return contradicts(directive, "walltime", formatDuration(walltime));
}

function placeProblem(directive: Directive, options: PbsOptions, stated: Stated): string | undefined {
  const { value = "" } = directive;
  if ((mostNodes(options.nodesPerBlock) ?? stated.nodes ?? 1) > 1 && !value.split(":").includes("scatter")) {
    return `place=${value} lets PBS put a block's nodes on one host. Add scatter, as in place=scatter:excl`;
  }
  const { exclusive } = options;
  if (exclusive === undefined || stated.exclusive === undefined || stated.exclusive === exclusive) return undefined;
  return contradicts(directive, "exclusive", exclusive);
}

function selectProblem(directive: Directive, options: PbsOptions, stated: Stated): string | undefined {
  const fixed = rangeConflict(options.nodesPerBlock, "Put site resources in `chunkResources` instead");
  if (fixed !== undefined) return `select=${directive.value} ${fixed}`;
  if (!isDropped(options, "select")) {
    return (
      "Blockyard writes select from `nodesPerBlock`, `coresPerNode`, `memPerNode` and `gpusPerNode`, and PBS would " +
      "silently ignore a second one. Put site resources in `chunkResources`, or add select to `dropDirectives`"
    );
  }
  const { nodesPerBlock, coresPerNode = 0, memPerNode = 0, gpusPerNode = 0, threadsPerCore = 1 } = options;
  if (typeof nodesPerBlock === "number" && nodesPerBlock !== stated.nodes) {
    return contradicts(directive, "nodesPerBlock", nodesPerBlock);
  }
  const chunks = (directive.value ?? "").split("+").map(parseChunk);
  const fewestCpus = Math.min(...chunks.map((chunk) => parseInteger(chunk.get("ncpus")) ?? Infinity));
  if (fewestCpus < coresPerNode * threadsPerCore) return contradicts(directive, "coresPerNode", coresPerNode);
  if ((stated.memoryMb ?? Infinity) < memPerNode) return contradicts(directive, "memPerNode", formatMemory(memPerNode));
  if ((stated.gpus ?? Infinity) < gpusPerNode) return contradicts(directive, "gpusPerNode", gpusPerNode);
  return undefined;
}

/** The option that writes a resource, where one does. */
function hintFor(resource: string, options: PbsOptions): string | undefined {
  if (resource === options.gpuResource) return "`gpusPerNode`";
  const hints = new Map([
    ["ncpus", "`coresPerNode`"],
    ["mem", "`memPerNode`"],
    ["nodes", "`nodesPerBlock` and `coresPerNode`"],
  ]);
  return hints.get(resource);
}

function chunkIssues(options: PbsOptions): OptionIssue[] {
  return Object.entries(options.chunkResources).flatMap(([name, value]) => {
    const issue = (message: string): OptionIssue[] => [{ path: ["chunkResources", name], message }];
    const hint = hintFor(name, options);
    if (isDropped(options, "select")) return issue("has no effect once select is dropped. Write it in your own select");
    if (hint !== undefined) return issue(`would not reach the estimate. Use ${hint} instead`);
    if (JOB_LEVEL.includes(name)) return issue("belongs to the whole job. Move it to `jobResources`");
    if (/[:+=,'"\s]/.test(value)) return issue(`"${value}" must be one value. Give each resource a key of its own`);
    return [];
  });
}

function dropIssues(options: PbsOptions, own: readonly Directive[]): OptionIssue[] {
  const known = [...DROPPABLE, options.gpuResource, ...DROPPABLE_FLAGS];
  return options.dropDirectives.flatMap((entry, index) => {
    const issue = (message: string): OptionIssue[] => [{ path: ["dropDirectives", index], message }];
    const kind = droppedKind(entry);
    if (!known.includes(kind)) return issue(`"${entry}" cannot be dropped. Choose from ${known.join(", ")}`);
    if (kind === "select" && !findDirective(own, kind) && (mostNodes(options.nodesPerBlock) ?? 1) > 1) {
      const fixed = rangeConflict(options.nodesPerBlock, "Keep select");
      if (fixed !== undefined) return issue(`a script without select ${fixed}`);
      return issue("without select, a job has one node. Write your own in `schedulerOptions`");
    }
    return [];
  });
}
