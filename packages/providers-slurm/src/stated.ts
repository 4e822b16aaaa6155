// What the user's own directives, in `schedulerOptions` and `dropDirectives`, say about a block.
import { mostNodes, type Stated } from "@blockyard/core/providers";
import { type Directive, findDirective, longName, parseDirectives } from "./directives.js";
import type { SlurmOptions } from "./options.js";
import { countGpus, countGresGpus, parseSizeMb, parseWalltimeMs } from "./units.js";

export const MEMORY_FLAGS = ["mem", "mem-per-cpu", "mem-per-gpu"];
const GPU_FLAGS = ["gpus", "gpus-per-node", "gpus-per-task", "gpus-per-socket"];

/** An amount per node, and the directive that asks for it. The amount is absent where only Slurm can work it out. */
export interface OwnAmount {
  readonly by: Directive;
  readonly amount?: number;
}

/** What the user's own directives ask for. */
export interface OwnRequest {
  readonly directives: readonly Directive[];
  readonly nodes?: OwnAmount;
  readonly cpus?: OwnAmount;
  readonly tasks?: OwnAmount;
  readonly gpus?: OwnAmount;
  readonly memoryMb?: OwnAmount;
  readonly walltimeMs?: OwnAmount;
  /** How many of the CPUs asked for make one core. */
  readonly threadsPerCore?: number;
}

function ownDirectives({ schedulerOptions }: SlurmOptions): Directive[] {
  return schedulerOptions.flatMap((entry, index) =>
    parseDirectives(entry).map((directive) => ({ ...directive, path: ["schedulerOptions", index] })),
  );
}

export function isDropped({ dropDirectives }: SlurmOptions, name: string): boolean {
  return dropDirectives.some((entry) => longName(entry) === name);
}

export function ownRequestOf(options: SlurmOptions, discoveredThreads?: number): OwnRequest {
  const directives = ownDirectives(options);
  const asked = (name: string, read: (value: string) => number | undefined): OwnAmount | undefined => {
    const by = findDirective(directives, name);
    return by && { by, amount: read(by.value ?? "") };
  };
  const nodes = asked("nodes", (value) => wholeNumber(value.replace(/^(\d+)-\1$/, "$1")));
  const nodeCount = mostNodes(options.nodesPerBlock) ?? nodes?.amount ?? 1;
  const tasks = asked("ntasks-per-node", wholeNumber) ?? asked("ntasks", (value) => share(Number(value), nodeCount));
  const tasksPerNode = tasks ? tasks.amount : 1;

  // Such as `cpu=4,gres/gpu:a100=2`. Slurm 23.02 has a colon for the equals sign.
  const perTask = (entry: RegExp): OwnAmount | undefined => {
    const each = asked("tres-per-task", (value) => wholeNumber(entry.exec(value)?.[1] ?? ""));
    return each?.amount === undefined ? undefined : { ...each, amount: times(each.amount, tasksPerNode) };
  };

  const gres = asked("gres", countGresGpus);
  const gpus =
    (gres?.amount === undefined ? undefined : gres) ??
    asked("gpus-per-node", countGpus) ??
    asked("gpus", (value) => share(countGpus(value), nodeCount)) ??
    asked("gpus-per-task", (value) => times(countGpus(value), tasksPerNode)) ??
    perTask(/(?:^|,)gres[/:]gpu(?::[^,=:]+)?[=:](\d+)(?:,|$)/) ??
    asked("gpus-per-socket", () => undefined);
  const gpusPerNode = gpus ? gpus.amount : options.gpusPerNode;

  // One task per node is how a hint is asked for too, so beside a hint it says nothing about CPUs.
  const cpus =
    asked("cpus-per-task", (value) => times(wholeNumber(value), tasksPerNode)) ??
    perTask(/(?:^|,)cpu[=:](\d+)/) ??
    asked("cpus-per-gpu", (value) => times(wholeNumber(value), gpusPerNode)) ??
    asked("mincpus", wholeNumber) ??
    asked("ntasks-per-gpu", (value) => times(wholeNumber(value), gpusPerNode)) ??
    (tasksPerNode === 1 && options.coresPerNode !== undefined ? undefined : tasks);
  const threadsPerCore =
    asked("threads-per-core", wholeNumber)?.amount ??
    (findDirective(directives, "hint")?.value === "nomultithread" ? 1 : (options.threadsPerCore ?? discoveredThreads));
  const cpusPerNode = cpus ? cpus.amount : times(options.coresPerNode, threadsPerCore ?? 1);

  return {
    directives,
    nodes,
    cpus,
    tasks,
    gpus,
    threadsPerCore,
    memoryMb:
      // `--mem=0` is all of it.
      asked("mem", (value) => parseSizeMb(value) || undefined) ??
      asked("mem-per-cpu", (value) => times(parseSizeMb(value), cpusPerNode)) ??
      asked("mem-per-gpu", (value) => times(parseSizeMb(value), gpusPerNode)),
    walltimeMs: asked("time", parseWalltimeMs),
  };
}

export function statedBy(options: SlurmOptions, own: OwnRequest): Stated {
  const exclusive = findDirective(own.directives, "exclusive");
  // With one of these values the job keeps some others away, and still gets only the CPUs that it asks for.
  const wholeNodes = exclusive !== undefined && !["user", "mcs", "topo"].includes(exclusive.value ?? "");
  // On a whole node, a rate per CPU is multiplied by CPUs that the options do not count.
  const memoryUnknown = own.memoryMb?.by.name === "mem-per-cpu" && (wholeNodes || options.exclusive);
  const walltimeMs = own.walltimeMs?.amount;
  return {
    nodes: own.nodes?.amount,
    cpus: own.cpus !== undefined,
    memory: own.memoryMb !== undefined,
    memoryMb: memoryUnknown ? undefined : own.memoryMb?.amount,
    gpus: own.gpus?.amount,
    walltimeMs: Number.isFinite(walltimeMs) ? walltimeMs : undefined,
    exclusive: wholeNodes ? true : undefined,
  };
}

/** Whether `given` takes the place of `generated`. */
export function replaces(given: Directive, generated: Directive, own: OwnRequest): boolean {
  const both = (names: readonly string[]): boolean => names.includes(given.name) && names.includes(generated.name);
  if (generated.name === "cpus-per-task") return given === own.cpus?.by;
  if (generated.name === "gres" || GPU_FLAGS.includes(generated.name)) return given === own.gpus?.by;
  if (generated.name === "ntasks-per-node") return /^ntasks(-per-(node|gpu))?$/.test(given.name);
  if (generated.name === "exclude") return false;
  // Since Slurm 23.02 sbatch refuses the two together.
  if (generated.name === "exclusive" && given.name === "oversubscribe") return true;
  return given.name === generated.name || both(MEMORY_FLAGS) || both(["requeue", "no-requeue"]);
}

function wholeNumber(text: string): number | undefined {
  return /^[1-9]\d*$/.test(text) ? Number(text) : undefined;
}

/** Each node's part of a job's total, if it divides evenly. */
function share(total: number, nodes: number): number | undefined {
  return total > 0 && total % nodes === 0 ? total / nodes : undefined;
}

function times(a: number | undefined, b: number | undefined): number | undefined {
  return a === undefined || b === undefined ? undefined : a * b;
}
