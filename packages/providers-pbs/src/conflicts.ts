import { formatDuration, formatMemory } from "@blockyard/core/config/units";
import { messageOf } from "@blockyard/core/errors";
import type { OptionIssue } from "@blockyard/core/providers/batch/fields";
import { nodeTypeIssues, type Stated } from "@blockyard/core/providers/batch/layout";
import { type Directive, kindOf, parseDirectives } from "./directives.js";
import type { PbsOptions } from "./options.js";
import { parseChunk } from "./records.js";
import { droppedKind, isDropped, statedBy } from "./stated.js";
import { parseInteger, parseWalltime } from "./units.js";

const DROPPABLE = ["select", "ncpus", "mpiprocs", "mem", "place", "walltime", "tolerate_node_failures"];
const DROPPABLE_FLAGS = ["-q", "-A", "-o", "-j", "-k", "-r", "-m"];

const FORBIDDEN: Record<string, string> = {
  "-N": "a job's name is how Blockyard finds it again",
  "-J": "a block is one job, not an array. Use `maxBlocks` for more",
  "-I": "a block cannot be interactive",
  "-X": "a block cannot be interactive",
  "-z": "Blockyard needs qsub to print the job's id",
  "-C": "the other directives would be ignored",
  block: "qsub would not return until the job has ended",
};

const CHUNK_LEVEL = ["vmem", "mpiprocs", "ompthreads", "host", "vnode", "arch"];
const JOB_LEVEL = ["walltime", "min_walltime", "max_walltime", "soft_walltime", "cput", "pcput", "place", "select"];

interface Entry {
  readonly path: OptionIssue["path"];
  readonly directive: Directive;
}

/** Finds what PBS would refuse, or would accept and silently ignore. */
export function conflictsOf(options: PbsOptions): OptionIssue[] {
  const issues: OptionIssue[] = [];
  const entries: Entry[] = Object.entries(options.jobResources).map(([name, value]) => ({
    path: ["jobResources", name],
    directive: { flag: "-l", name, value },
  }));
  options.schedulerOptions.forEach((line, index) => {
    const path = ["schedulerOptions", index];
    try {
      entries.push(...parseDirectives(line).map((directive) => ({ path, directive })));
    } catch (error) {
      issues.push({ path, message: messageOf(error) });
    }
  });

  const own = entries.map(({ directive }) => directive);
  const stated = statedBy(options, own);
  entries.forEach(({ path, directive }, index) => {
    const message = repeatOf(directive, own.slice(0, index)) ?? problemOf(directive, options, stated);
    if (message !== undefined) issues.push({ path, message });
  });
  return [...issues, ...chunkIssues(options), ...dropIssues(options, own), ...nodeTypeIssues(options, stated)];
}

function repeatOf(directive: Directive, earlier: readonly Directive[]): string | undefined {
  const first = earlier.find((other) => kindOf(other) === kindOf(directive));
  if (first === undefined) return undefined;
  return `${kindOf(directive)} is given twice ("${first.value ?? ""}" and "${directive.value ?? ""}"), and PBS would silently ignore one. Keep one`;
}

function problemOf(directive: Directive, options: PbsOptions, stated: Stated): string | undefined {
  const kind = kindOf(directive);
  const { value = "" } = directive;
  const contradicts = (key: string, given: unknown): string =>
    `${kind}${directive.name ? "=" : " "}${value} contradicts \`${key}\` (${given}). Remove one of them`;
  if (Object.hasOwn(FORBIDDEN, kind)) return `${kind} cannot be used: ${FORBIDDEN[kind]}`;
  const hint = hintFor(kind, options);
  if (hint !== undefined) return `PBS refuses -l ${kind} beside select. Use ${hint} instead`;
  if (CHUNK_LEVEL.includes(kind)) return `PBS refuses -l ${kind} beside select. Move it to \`chunkResources\``;

  switch (kind) {
    case "-q":
      return (options.queue ?? value) === value ? undefined : contradicts("queue", options.queue);
    case "-A":
      return (options.account ?? value) === value ? undefined : contradicts("account", options.account);
    case "walltime": {
      const ms = parseWalltime(value);
      if (!ms) return `PBS cannot read the wall time "${value}". Use \`walltime\`, or write hours:minutes:seconds`;
      return (options.walltime ?? ms) === ms
        ? undefined
        : contradicts("walltime", formatDuration(options.walltime ?? 0));
    }
    case "place":
      if ((options.nodesPerBlock ?? stated.nodes ?? 1) > 1 && !value.split(":").includes("scatter")) {
        return `place=${value} lets PBS put a block's nodes on one host. Add scatter, as in place=scatter:excl`;
      }
      if (options.exclusive === undefined || (stated.exclusive ?? options.exclusive) === options.exclusive) return;
      return contradicts("exclusive", options.exclusive);
    case "select":
      if (!isDropped(options, "select")) {
        return (
          "Blockyard writes select from `nodesPerBlock`, `coresPerNode`, `memPerNode` and `gpusPerNode`, and PBS would " +
          "silently ignore a second one. Put site resources in `chunkResources`, or add select to `dropDirectives`"
        );
      }
      return selectMismatch(value, options, stated, contradicts);
    default:
      return undefined;
  }
}

function selectMismatch(
  select: string,
  options: PbsOptions,
  stated: Stated,
  contradicts: (key: string, given: unknown) => string,
): string | undefined {
  const { nodesPerBlock, coresPerNode, memPerNode, gpusPerNode, threadsPerCore = 1 } = options;
  if (nodesPerBlock !== undefined && nodesPerBlock !== stated.nodes) return contradicts("nodesPerBlock", nodesPerBlock);
  const cpus = select.split("+").map((chunk) => parseInteger(parseChunk(chunk).get("ncpus")) ?? Infinity);
  if (Math.min(...cpus) < (coresPerNode ?? 0) * threadsPerCore) return contradicts("coresPerNode", coresPerNode);
  if ((stated.memoryMb ?? Infinity) < (memPerNode ?? 0))
    return contradicts("memPerNode", formatMemory(memPerNode ?? 0));
  if ((stated.gpus ?? Infinity) < (gpusPerNode ?? 0)) return contradicts("gpusPerNode", gpusPerNode);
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
  const replaced = (kind: string): boolean => own.some((directive) => kindOf(directive) === kind);
  return options.dropDirectives.flatMap((entry, index) => {
    const issue = (message: string): OptionIssue[] => [{ path: ["dropDirectives", index], message }];
    const kind = droppedKind(entry);
    if (!known.includes(kind)) return issue(`"${entry}" cannot be dropped. Choose from ${known.join(", ")}`);
    if (kind === "select" && !replaced(kind) && (options.nodesPerBlock ?? 1) > 1) {
      return issue("without select, a job has one node. Write your own in `schedulerOptions`");
    }
    return [];
  });
}
