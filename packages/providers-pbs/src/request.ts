import { posix } from "node:path";
import { type BlockJob, type BlockLayout, batchLayout } from "@blockyard/core/providers";
import type { Workers } from "@blockyard/core/resources";
import { type Directive, findDirective, kindOf } from "./directives.js";
import type { PbsOptions } from "./options.js";
import { isDropped, ownDirectives, selectedCores, statedBy } from "./stated.js";
import { formatSize, formatWalltime } from "./units.js";

/** What discovery adds to the options. It is empty if PBS lists no nodes, as where they are started on demand. */
export interface Learned {
  /** The least that any node has, of those that could take a block. */
  readonly everyNode?: { readonly cpus: number; readonly memoryMb?: number };
  /** How many nodes could take a block. */
  readonly nodeCount?: number;
}

/** One description of a block. Both the directives and the layout are read from it, so they cannot drift. */
export interface PbsRequest {
  readonly options: PbsOptions;
  readonly own: readonly Directive[];
  readonly learned: Learned;
  readonly layout: BlockLayout;
}

export function requestOf(options: PbsOptions, workers: Workers, learned: Learned = {}): PbsRequest {
  const own = ownDirectives(options);
  return { options, own, learned, layout: layoutOf(options, workers, own) };
}

function layoutOf(options: PbsOptions, workers: Workers, own: readonly Directive[]): BlockLayout {
  const stated = statedBy(options, own);
  const layout = batchLayout(options, workers, stated);
  // Where the script sets no limit, the job still learns its deadline from PBS.
  const noLimit = isDropped(options, "walltime") && (options.walltime ?? stated.walltimeMs) === undefined;
  // A hint would cap a whole node, which is the block's whatever `select` counts.
  const cores = layout.exclusive ? undefined : selectedCores(options, own);
  return {
    ...layout,
    hints: cores === undefined ? layout.hints : { cores, ...layout.hints },
    walltimeMs: noLimit ? undefined : layout.walltimeMs,
  };
}

/** The two halves of the script's `-q name@server`, either of which may be left out. */
export function destinationOf({ options, own }: PbsRequest): { queue?: string; server?: string } {
  const written = findDirective(own, "-q")?.value ?? (isDropped(options, "-q") ? undefined : options.queue);
  const [queue, server] = written?.split("@") ?? [];
  return { queue: queue || undefined, server: server || undefined };
}

export function directivesOf(request: PbsRequest, job: BlockJob): Directive[] {
  const { options, own } = request;
  // A budget may shorten one block, so the user's wall time goes through the layout. Other directives stay as given.
  const given = own.filter((each) => kindOf(each) !== "walltime");
  const hasSelect = !isDropped(options, "select") || findDirective(own, "select") !== undefined;
  const kept = generated(request, job).filter((each) => {
    const kind = kindOf(each);
    if (findDirective(own, kind)) return kind === "walltime";
    // PBS refuses `place` without `select`.
    return !isDropped(options, kind) && (kind !== "place" || hasSelect);
  });
  return [...kept, ...given];
}

function generated(request: PbsRequest, job: BlockJob): Directive[] {
  const { options, layout } = request;
  const walltimeMs = job.walltimeMs ?? layout.walltimeMs;
  const candidates: Directive[] = [
    { flag: "-N", value: job.tag },
    { flag: "-q", value: options.queue },
    { flag: "-A", value: options.account },
    { flag: "-l", name: "select", value: selectOf(request) },
    // Without scatter, chunks share a host. Where a host has several vnodes, `excl` would take only some of them.
    { flag: "-l", name: "place", value: layout.exclusive ? "scatter:exclhost" : "scatter" },
    { flag: "-l", name: "walltime", value: walltimeMs === undefined ? undefined : formatWalltime(walltimeMs) },
    { flag: "-W", name: "tolerate_node_failures", value: layout.nodes > 1 ? "all" : undefined },
    { flag: "-o", value: pbsLogPath(job) },
    { flag: "-j", value: "oe" },
    { flag: "-k", value: "oed" },
    // A rerun would come back under the same id, unknown to the coordinator, which replaces lost blocks itself.
    { flag: "-r", value: "n" },
    { flag: "-m", value: "n" },
  ];
  return candidates.filter(({ value }) => value !== undefined);
}

/** PBS cannot be asked for all of a node, and where it confines jobs, even an exclusive one gets only what it names. */
function selectOf({ options, layout, learned }: PbsRequest): string {
  const { nodes, hints } = layout;
  const whole = layout.exclusive ? learned.everyNode : undefined;
  const memoryMb = whole?.memoryMb ?? hints.memoryMb;
  const amounts = {
    ncpus: whole?.cpus ?? (hints.cores === undefined ? undefined : hints.cores * (hints.threadsPerCore ?? 1)),
    mem: memoryMb === undefined || options.memoryFlag === "none" ? undefined : formatSize(memoryMb),
    [options.gpuResource]: hints.gpus || undefined,
    // One line of PBS_NODEFILE per node.
    mpiprocs: 1,
  };
  const wanted = Object.entries(amounts).filter(([name, value]) => value !== undefined && !isDropped(options, name));
  const chunk = Object.entries({ ...Object.fromEntries(wanted), ...options.chunkResources });
  return [nodes, ...chunk.map(([name, value]) => `${name}=${value}`)].join(":");
}

/**
 * For what PBS and the login files say. The script writes the block's log itself, since PBS writes live only where
 * the site allows it, and refuses a path that is not ASCII.
 */
function pbsLogPath(job: BlockJob): string {
  const path = posix.join(posix.dirname(job.logPath), "pbs.log");
  return /^[ -~]+$/.test(path) ? path : "/dev/null";
}
