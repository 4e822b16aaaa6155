// A job cannot ask for nodes, only for slots of a parallel environment. This finds one that comes to the same.
import { invalidConfig, plural } from "@blockyard/core";
import type { GridEngineOptions } from "./options.js";
import type { GridSite, ParallelEnvironment, QueueInstance } from "./site.js";

export interface WantedSlots {
  /** Of the largest block. */
  readonly nodes: number;
  /** The least for each node. */
  readonly slots: number;
  /** Whether to take all of a host's slots, and whether the host is then the job's alone. */
  readonly whole: boolean;
  readonly alone: boolean;
}

export interface SlotRequest {
  /** On each node. */
  readonly slots: number;
  readonly environment?: string;
  /** Whether the job must say how many go on each host. */
  readonly ownRule?: boolean;
  /** Those that could take a block. */
  readonly instances: readonly QueueInstance[];
  readonly notice?: string;
}

export function slotsFor(wanted: WantedSlots, site: GridSite, options: GridEngineOptions): SlotRequest {
  const named = options.parallelEnvironment;
  const plain = sized(wanted, site.instances);
  if (plain.instances.length === 0 && site.instances.length > 0) {
    const most = site.instances.reduce((slots, each) => Math.max(slots, each.slots), 0);
    const where = options.queue === undefined ? "No queue" : `No host of ${options.queue}`;
    throw invalidConfig(`${where} has ${wanted.slots} slots on one host; the most are ${most}. Lower cores_per_node`);
  }
  if (named === undefined && wanted.nodes * plain.slots === 1) return plain;

  const offered = site.environments.filter(({ instances }) => instances.length > 0 || site.instances.length === 0);
  const candidates = named === undefined ? offered : offered.filter(({ name }) => name === named);
  const [found] = candidates
    .filter(({ startsTasks }) => startsTasks || wanted.nodes === 1 || options.launcher !== undefined)
    .toSorted((a, b) => rankOf(a) - rankOf(b))
    .flatMap((each) => through(each, wanted, site, named !== undefined) ?? []);
  if (found) return found;

  const choices = `${options.queue ?? "The site"} has ${offered.map(describe).join(", ") || "none"}`;
  const shape = `${plural(plain.slots, "slot")} on ${wanted.nodes === 1 ? "one host" : `each of ${wanted.nodes} hosts`}`;
  if (named === undefined && wanted.nodes === 1) {
    const notice = `No parallel environment gives ${shape}, so each block has one slot. ${choices}`;
    return { slots: 1, instances: site.instances, notice };
  }
  const problem = named === undefined ? "No parallel environment gives" : `parallel_environment ${named} cannot give`;
  const remedy = "Name one whose allocation_rule is cores_per_node, or use one-node blocks";
  throw invalidConfig(`${problem} ${shape}. ${choices}. ${remedy}`);
}

function sized({ slots, whole }: WantedSlots, all: readonly QueueInstance[]): SlotRequest {
  const instances = all.filter((each) => each.slots >= slots);
  const fewest = instances.reduce((least, each) => Math.min(least, each.slots), Infinity);
  return { slots: whole && instances.length > 0 ? fewest : slots, instances };
}

function through(
  pe: ParallelEnvironment,
  wanted: WantedSlots,
  site: GridSite,
  isNamed: boolean,
): SlotRequest | undefined {
  const request = { ...sized(wanted, pe.instances), environment: pe.name };
  const { slots, instances } = request;
  if (instances.length === 0 && pe.instances.length > 0) return undefined;
  if (pe.rule === "$pe_slots") return wanted.nodes === 1 ? request : undefined;
  const each = Number(pe.rule);
  if (each === slots || (wanted.nodes * slots === 1 && !each)) return request;
  if (isNamed && each >= wanted.slots) {
    const notice = `${pe.name} gives ${each} slots on each host, which will be charged, and cores_per_node uses fewer`;
    return { ...request, slots: each, notice: wanted.whole ? undefined : notice };
  }
  if (site.takesRule && (isNamed || !each)) return { ...request, ownRule: true };
  // Filling one host after another comes to whole hosts, if they are empty and alike.
  const fills = pe.rule === "$fill_up" && wanted.alone && instances.every((instance) => instance.slots === slots);
  return fills ? request : undefined;
}

/** One that is made for the shape comes first. `smp` is what most sites call the one for a single host. */
function rankOf({ name, rule }: ParallelEnvironment): number {
  if (rule === "$pe_slots") return name === "smp" ? 0 : 1;
  return Number(rule) ? 2 : 3;
}

function describe({ name, rule, startsTasks }: ParallelEnvironment): string {
  const launch = startsTasks || rule === "$pe_slots" ? "" : ", and no control_slaves, so it needs a launcher";
  return `${name} (allocation_rule ${rule}${launch})`;
}
