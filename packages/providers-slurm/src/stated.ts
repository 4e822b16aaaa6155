import type { Stated } from "@blockyard/core/providers/batch/layout";
import { type Directive, findDirective, parseDirectives } from "./directives.js";
import type { SlurmOptions } from "./options.js";
import { countGpus, countGresGpus, parseSizeMb, parseTimeMs } from "./units.js";

export const MEMORY_FLAGS = ["mem", "mem-per-cpu", "mem-per-gpu"];
const GPU_FLAGS = ["gpus", "gpus-per-node", "gpus-per-task", "gpus-per-socket"];

/** An amount per node, and the directive that asks for it. The amount is absent where only Slurm can work it out. */
export interface Claim {
  readonly by: Directive;
  readonly amount?: number;
}

/** What the user's own directives ask for. */
export interface Claims {
  readonly directives: readonly Directive[];
  readonly nodes?: Claim;
  readonly cpus?: Claim;
  readonly gpus?: Claim;
  readonly memoryMb?: Claim;
  readonly walltimeMs?: Claim;
  /** How many of the CPUs asked for make one core. */
  readonly threadsPerCore?: number;
}

export function claimsOf(options: SlurmOptions, discoveredThreads?: number): Claims {
  const { directives } = parseDirectives(options.schedulerOptions);
  const claim = (name: string, read: (value: string) => number | undefined): Claim | undefined => {
    const by = findDirective(directives, name);
    return by && { by, amount: read(by.value ?? "") };
  };
  const nodes = claim("nodes", (value) => wholeNumber(value.replace(/^(\d+)-\1$/, "$1")));
  const nodeCount = options.nodesPerBlock ?? nodes?.amount ?? 1;
  const tasks = claim("ntasks-per-node", wholeNumber) ?? claim("ntasks", (value) => share(value, nodeCount));
  const tasksPerNode = tasks ? tasks.amount : 1;

  const gres = claim("gres", countGresGpus);
  const gpus =
    (gres?.amount === undefined ? undefined : gres) ??
    claim("gpus-per-node", countGpus) ??
    claim("gpus", (value) => share(String(countGpus(value)), nodeCount)) ??
    claim("gpus-per-task", (value) => times(countGpus(value), tasksPerNode)) ??
    claim("gpus-per-socket", () => undefined);
  const gpusPerNode = gpus ? gpus.amount : options.gpusPerNode;

  // One task per node is how a hint is asked for too, so beside a hint it says nothing about CPUs.
  const cpus =
    claim("cpus-per-task", (value) => times(wholeNumber(value), tasksPerNode)) ??
    claim("cpus-per-gpu", (value) => times(wholeNumber(value), gpusPerNode)) ??
    claim("mincpus", wholeNumber) ??
    claim("ntasks-per-gpu", (value) => times(wholeNumber(value), gpusPerNode)) ??
    (tasksPerNode === 1 && options.coresPerNode !== undefined ? undefined : tasks);
  const threadsPerCore =
    claim("threads-per-core", wholeNumber)?.amount ??
    (findDirective(directives, "hint")?.value === "nomultithread" ? 1 : (options.threadsPerCore ?? discoveredThreads));
  const cpusPerNode = cpus ? cpus.amount : times(options.coresPerNode, threadsPerCore ?? 1);

  return {
    directives,
    nodes,
    cpus,
    gpus,
    threadsPerCore,
    memoryMb:
      // `--mem=0` is all of it.
      claim("mem", (value) => parseSizeMb(value) || undefined) ??
      claim("mem-per-cpu", (value) => times(parseSizeMb(value), cpusPerNode)) ??
      claim("mem-per-gpu", (value) => times(parseSizeMb(value), gpusPerNode)),
    walltimeMs: claim("time", parseTimeMs),
  };
}

export function statedOf(claims: Claims, options: SlurmOptions): Stated {
  const exclusive = findDirective(claims.directives, "exclusive");
  // `--exclusive=user` still shares the node with the user's other jobs.
  const whole = exclusive && !exclusive.value?.match(/^(user|mcs)$/) ? true : undefined;
  const stated = { nodes: claims.nodes?.amount, cpus: claims.cpus !== undefined, gpus: claims.gpus?.amount };
  // On a whole node, a rate per CPU is multiplied by CPUs that the options do not count.
  const open = claims.memoryMb?.by.name === "mem-per-cpu" && (whole || options.exclusive);
  const walltimeMs = claims.walltimeMs?.amount;
  return {
    ...stated,
    exclusive: whole,
    memory: claims.memoryMb !== undefined,
    memoryMb: open ? undefined : claims.memoryMb?.amount,
    walltimeMs: Number.isFinite(walltimeMs) ? walltimeMs : undefined,
  };
}

/** Whether `given` takes the place of `generated`. */
export function replaces(given: Directive, generated: Directive, claims: Claims): boolean {
  const both = (names: readonly string[]): boolean => names.includes(given.name) && names.includes(generated.name);
  if (generated.name === "cpus-per-task") return given === claims.cpus?.by;
  if (generated.name === "gres" || GPU_FLAGS.includes(generated.name)) return given === claims.gpus?.by;
  if (generated.name === "ntasks-per-node") return /^ntasks(-per-(node|gpu))?$/.test(given.name);
  if (generated.name === "exclude") return false;
  return given.name === generated.name || both(MEMORY_FLAGS) || both(["requeue", "no-requeue"]);
}

function wholeNumber(text: string): number | undefined {
  return /^[1-9]\d*$/.test(text) ? Number(text) : undefined;
}

function share(total: string, nodes: number): number | undefined {
  return wholeNumber(String(Number(total) / nodes));
}

function times(a: number | undefined, b: number | undefined): number | undefined {
  return a === undefined || b === undefined ? undefined : a * b;
}
