import { type BlockJob, type BlockLayout, batchLayout, isExclusive } from "@blockyard/core/providers";
import type { Workers } from "@blockyard/core/resources";
import { type Directive, directive, findDirective } from "./directives.js";
import type { SlurmOptions } from "./options.js";
import { isDropped, MEMORY_FLAGS, type OwnRequest, ownRequestOf, replaces, statedBy } from "./stated.js";
import { formatSize, formatWalltime } from "./units.js";

export const GENERATED_NAMES: readonly string[] = [
  ...["job-name", "comment", "output", "chdir", "partition", "account", "qos", "constraint", "time", "nodes"],
  ...["ntasks-per-node", "cpus-per-task", "exclusive", ...MEMORY_FLAGS, "gres", "gpus-per-node", "gpus"],
  ...["exclude", "no-requeue", "no-kill"],
];

/** What discovery adds to the options. */
export interface Learned {
  /** Whether `sacct` is worth asking. */
  readonly accounting?: boolean;
  readonly threadsPerCore?: number;
  /** The partition's limit, where it is below the default wall time. */
  readonly walltimeMs?: number;
  /** The fewest GPUs on any node that a block could get. */
  readonly gpusOnEveryNode?: number;
}

/** One description of a block. Both the directives and the layout are read from it, so they cannot drift. */
export interface SlurmRequest {
  readonly options: SlurmOptions;
  readonly own: OwnRequest;
  readonly learned: Learned;
  readonly layout: BlockLayout;
}

export function requestOf(options: SlurmOptions, workers: Workers, learned: Learned = {}): SlurmRequest {
  const own = ownRequestOf(options, learned.threadsPerCore);
  return { options, own, learned, layout: layoutOf(options, workers, own, learned) };
}

function layoutOf(options: SlurmOptions, workers: Workers, own: OwnRequest, learned: Learned): BlockLayout {
  const stated = statedBy(options, own);
  const exclusive = isExclusive(options, stated);
  // A hint would cap a whole node, which is the block's whatever the directives count.
  const ownCpus = exclusive ? undefined : own.cpus?.amount;
  const completed = {
    ...options,
    exclusive: exclusive ? options.exclusive : false,
    coresPerNode: options.coresPerNode ?? (ownCpus && Math.ceil(ownCpus / (own.threadsPerCore ?? 1))),
    threadsPerCore: own.threadsPerCore,
    walltime: options.walltime ?? learned.walltimeMs,
  };
  const layout = batchLayout(completed, workers, stated);

  // With no --exclusive in the script, only the partition can make a node whole.
  const replaced = own.directives.some((given) => replaces(given, directive("exclusive"), own));
  const leftToPartition = (isDropped(options, "exclusive") || replaced) && !stated.exclusive;
  const wholeNodes = leftToPartition ? options.nodeType === "wholenode" : layout.exclusive;
  // Where the script sets no limit, the job still learns its deadline from Slurm.
  const noLimit = own.walltimeMs ? stated.walltimeMs === undefined : isDropped(options, "time") && !options.walltime;
  return {
    ...layout,
    // Part of a node has only the GPUs that were asked for.
    hints: wholeNodes || own.gpus ? layout.hints : { gpus: 0, ...layout.hints },
    exclusive: wholeNodes,
    walltimeMs: noLimit ? undefined : layout.walltimeMs,
  };
}

/** The value of a directive that also has a key. */
export function settingOf(
  { options, own }: SlurmRequest,
  name: "partition" | "constraint" | "qos",
): string | undefined {
  return findDirective(own.directives, name)?.value ?? (isDropped(options, name) ? undefined : options[name]);
}

/** Where the job carries its tag: the first of these that the user has left alone. */
export function tagCarrier(options: SlurmOptions, given: readonly Directive[]): "job-name" | "comment" | undefined {
  return (["job-name", "comment"] as const).find((name) => !findDirective(given, name) && !isDropped(options, name));
}

export function directivesOf(request: SlurmRequest, job: BlockJob): Directive[] {
  const { options, own, layout } = request;
  // A budget's shorter wall time wins over the user's own directive.
  const shortened = job.walltimeMs !== undefined && job.walltimeMs !== layout.walltimeMs;
  const given = own.directives.filter(({ name }) => !(shortened && name === "time"));
  const kept = generated(request, job).filter(
    (each) =>
      (shortened && each.name === "time") ||
      (!isDropped(options, each.name) && !given.some((other) => replaces(other, each, own))),
  );
  const all = joinLists([...kept, ...given]);
  return [...all, ...evenGpus(request, all)];
}

/** Slurm deals a job's total over its nodes as it likes, such as 3 and 1, and a step then cannot have them all. */
function evenGpus({ options, layout }: SlurmRequest, directives: readonly Directive[]): Directive[] {
  const [, type = "", total] = /^([^:,]+:)?(\d+)$/.exec(findDirective(directives, "gpus")?.value ?? "") ?? [];
  const each = Number(total) / layout.nodes;
  const settled =
    layout.nodes === 1 || findDirective(directives, "gpus-per-node") || isDropped(options, "gpus-per-node");
  return settled || each !== layout.hints.gpus ? [] : [directive("gpus-per-node", `${type}${each}`)];
}

function generated(request: SlurmRequest, job: BlockJob): Directive[] {
  const { options, own, layout } = request;
  const stating = (name: string, value: string | number | undefined): Directive[] =>
    value === undefined || value === "" ? [] : [directive(name, value)];
  const walltimeMs = job.walltimeMs ?? layout.walltimeMs;
  const cpus = layout.hints.cores && layout.hints.cores * (own.threadsPerCore ?? 1);
  return [
    directive(tagCarrier(options, own.directives) ?? "job-name", job.tag),
    directive("output", outputPattern(job.logPath)),
    directive("chdir", job.workDir),
    ...(["partition", "account", "qos", "constraint"] as const).flatMap((name) => stating(name, options[name])),
    ...stating("time", walltimeMs && formatWalltime(walltimeMs)),
    directive("nodes", layout.nodes),
    ...(layout.exclusive
      ? [directive("exclusive")]
      : [directive("ntasks-per-node", 1), ...stating("cpus-per-task", cpus)]),
    ...memoryDirective(request, own.cpus?.amount ?? cpus),
    ...gpuDirective(request),
    ...stating("exclude", job.avoidHosts?.join(",")),
    // A requeued job would come back under its old id, long after its tasks had moved on.
    directive("no-requeue"),
    directive("no-kill"),
  ];
}

function memoryDirective({ options: { memoryFlag }, layout }: SlurmRequest, cpus: number | undefined): Directive[] {
  const { memoryMb, gpus } = layout.hints;
  if (memoryFlag === "none") return [];
  // --exclusive alone gives the default memory per CPU, not the node's.
  if (layout.exclusive && (memoryFlag === "per-node" || memoryMb === undefined)) return [directive("mem", 0)];
  if (memoryMb === undefined) return [];
  const parts = { "per-node": 1, "per-cpu": cpus, "per-gpu": gpus }[memoryFlag];
  const name = memoryFlag === "per-node" ? "mem" : `mem-${memoryFlag}`;
  return [directive(name, formatSize(Math.ceil(memoryMb / (parts ?? 1))))];
}

function gpuDirective({ options: { gpuFlag, gpuType }, layout }: SlurmRequest): Directive[] {
  const { gpus } = layout.hints;
  if (!gpus || gpuFlag === "none") return [];
  const parts = [gpuFlag === "gres" && "gpu", gpuType, gpuFlag === "gpus" ? gpus * layout.nodes : gpus];
  return [directive(gpuFlag, parts.filter(Boolean).join(":"))];
}

/** Of repeated directives only the last counts, so ours and the user's are made one. */
function joinLists(directives: readonly Directive[]): Directive[] {
  return directives.flatMap((each) => {
    const same = directives.filter(({ name }) => name === each.name);
    if (same.length === 1 || !["gres", "exclude"].includes(each.name)) return [each];
    return each === same[0] ? [directive(each.name, same.map(({ value }) => value).join(","))] : [];
  });
}

/** `%` starts a pattern. Since Slurm 25.11 no pattern can spell a backslash, so the script then writes the log itself. */
function outputPattern(path: string): string {
  return path.includes("\\") ? "/dev/null" : path.replaceAll("%", "%%");
}
