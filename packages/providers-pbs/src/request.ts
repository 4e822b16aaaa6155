import { posix } from "node:path";
import type { BlockJob, BlockLayout } from "@blockyard/core/providers/provider";
import { type Directive, formatDirective, kindOf } from "./directives.js";
import type { PbsNode } from "./nodes.js";
import type { PbsOptions } from "./options.js";
import { isDropped, ownDirectives } from "./stated.js";
import { formatSize, formatWalltime } from "./units.js";

/** The `#PBS` lines of a block. `whole` is what every node that the block could get is known to have. */
export function requestLines(
  options: PbsOptions,
  layout: BlockLayout,
  job: BlockJob,
  whole: Pick<PbsNode, "cpus" | "memoryMb"> | undefined,
): string[] {
  const select = selectOf(options, layout, layout.exclusive ? whole : undefined);
  const own = ownDirectives(options);
  const walltimeMs = job.walltimeMs ?? layout.walltimeMs;
  const candidates: Directive[] = [
    { flag: "-N", value: job.tag },
    { flag: "-q", value: options.queue },
    { flag: "-A", value: options.account },
    { flag: "-l", name: "select", value: select },
    // Without scatter, chunks share a host. Where a host has several vnodes, `excl` would take only some of them.
    { flag: "-l", name: "place", value: layout.exclusive ? "scatter:exclhost" : "scatter" },
    { flag: "-l", name: "walltime", value: walltimeMs === undefined ? undefined : formatWalltime(walltimeMs) },
    { flag: "-W", name: "tolerate_node_failures", value: layout.nodes > 1 ? "all" : undefined },
    { flag: "-o", value: ownOutputPath(job) },
    { flag: "-j", value: "oe" },
    { flag: "-k", value: "oed" },
    // A rerun would come back under the same id, unknown to the coordinator, which replaces lost blocks itself.
    { flag: "-r", value: "n" },
    { flag: "-m", value: "n" },
  ];
  // A budget may shorten one block, so the user's wall time goes through the layout. Other directives are kept as given.
  const isWalltime = (directive: Directive): boolean => kindOf(directive) === "walltime";
  const kept = own.filter((directive) => !isWalltime(directive));
  const generated = candidates.filter((directive) => {
    const kind = kindOf(directive);
    if (directive.value === undefined || kept.some((other) => kindOf(other) === kind)) return false;
    if (isWalltime(directive) && own.some(isWalltime)) return true;
    // PBS refuses `place` without `select`.
    if (kind === "place" && !hasSelect(options, own)) return false;
    return !isDropped(options, kind);
  });
  return [...generated, ...kept].map(formatDirective);
}

function hasSelect(options: PbsOptions, own: readonly Directive[]): boolean {
  return !isDropped(options, "select") || own.some((directive) => kindOf(directive) === "select");
}

/** PBS cannot be asked for all of a node, and where it confines jobs, even an exclusive one gets only what it names. */
function selectOf(
  options: PbsOptions,
  { nodes, hints }: BlockLayout,
  whole: Pick<PbsNode, "cpus" | "memoryMb"> | undefined,
): string {
  const memoryMb = whole?.memoryMb ?? hints.memoryMb;
  const generated = {
    ncpus: whole?.cpus ?? (hints.cores === undefined ? undefined : hints.cores * (hints.threadsPerCore ?? 1)),
    mem: memoryMb === undefined || options.memoryFlag === "none" ? undefined : formatSize(memoryMb),
    [options.gpuResource]: hints.gpus || undefined,
    // One line of PBS_NODEFILE per node.
    mpiprocs: 1,
  };
  const wanted = Object.entries(generated).filter(([name, value]) => value !== undefined && !isDropped(options, name));
  const chunk = Object.entries({ ...Object.fromEntries(wanted), ...options.chunkResources });
  return [nodes, ...chunk.map(([name, value]) => `${name}=${value}`)].join(":");
}

/**
 * For what PBS and the login files say. The script writes the block's log itself, since PBS writes live only where
 * the site allows it, and refuses a path that is not ASCII.
 */
function ownOutputPath(job: BlockJob): string {
  const path = posix.join(posix.dirname(job.logPath), "pbs.log");
  return /^[ -~]+$/.test(path) ? path : "/dev/null";
}
