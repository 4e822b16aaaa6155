import type { BlockLayout } from "../providers/provider.js";
import type { SchedulerRules } from "../providers/scheduler.js";
import { formatCpuList } from "../resources/cpu-list.js";
import { isCalled } from "../resources/gpu-names.js";
import type { Probe } from "../resources/probe.js";
import { gpusPerWorker, impliedGpus } from "../resources/request.js";
import { groupPositions, positions } from "../resources/topology.js";
import type { Core, Gpu, NodeShape, NodeSpec } from "../resources/types.js";
import { cpuEntries, listedDevices, positionOf, tally } from "../resources/worker-lists.js";
import type { Workers } from "../resources/workers.js";
import { formatMemory, plural } from "../units.js";

export interface OfferOptions {
  readonly name: string;
  readonly layout: BlockLayout;
  readonly workers: Workers;
  readonly schedulers?: readonly SchedulerRules[];
  /** For `onHost` layouts: how many managers may come to divide the machine. */
  readonly sharers?: number;
  /** How many of them divide its GPUs, or 0 if those are for other executors. Default `sharers`. */
  readonly gpuSharers?: number;
  /** For `onHost` layouts: what the other managers on the machine hold now. */
  readonly taken?: readonly NodeSpec[];
}

/** What the user should hear. A `problem` means that the node cannot be used as configured. */
interface Remarks {
  readonly notices: string[];
  readonly problem?: string;
}

export interface Offer extends Remarks {
  readonly node: NodeSpec;
}

/** Decides what tasks may use of a node. Notices name no node, so a thousand equal nodes give one. */
export function offerNode(probe: Probe, given: OfferOptions): Offer {
  const { onHost, oversubscribe } = given.layout;
  const options = { ...given, sharers: onHost && !oversubscribe ? Math.max(1, given.sharers ?? 1) : 1 };
  const gpus = offerGpus(probe, options);
  const cores = offerCores(probe, options);
  const memory = offerMemory(probe, options, cores.cores.length);
  const { workerLimit, notices: limitNotices } = offerWorkers(probe, options, cores.cores.length);
  const problem = cores.problem ?? gpus.problem;
  return {
    node: {
      name: options.name,
      hostname: probe.hostname,
      cores: cores.cores,
      memoryMb: memory.memoryMb,
      gpus: gpus.gpus,
      gpuVendor: probe.gpuVendor,
      pinned: cores.pinned,
      ...(workerLimit !== undefined && { workerLimit }),
    },
    notices: [...probe.notices, ...cores.notices, ...memory.notices, ...gpus.notices, ...limitNotices],
    ...(problem !== undefined && { problem: `${probe.hostname}: ${problem}` }),
  };
}

function offerMemory(probe: Probe, options: OfferOptions, cores: number): Remarks & { memoryMb: number } {
  const { layout, workers, sharers = 1 } = options;
  const hintMb = layout.hints.memoryMb;
  if (layout.oversubscribe) return { memoryMb: hintMb ?? probe.job?.memoryMb ?? probe.memoryMb, notices: [] };

  const foundMb = Math.min(probe.memoryMb, probe.job?.memoryMb ?? probe.memoryMb);
  // Where the cores run out before the sharers do, fewer managers come and each may have more.
  const partMb = Math.floor(foundMb * Math.max(1 / sharers, cores / probe.cores.length));
  const memoryMb = Math.min(foundMb, hintMb ?? Math.max(partMb, workers.memPerWorker ?? 0));
  const found = `a node has ${formatMemory(foundMb)} (${probe.sources.memory})`;
  // The system's own share of the memory is no disagreement.
  const short = hintMb !== undefined && foundMb < hintMb * 0.9;
  return { memoryMb, notices: short ? [`mem_per_node is ${formatMemory(hintMb)}, but ${found}. Using that`] : [] };
}

function offerWorkers(
  { workerLimit }: Probe,
  { workers }: OfferOptions,
  cores: number,
): Remarks & { workerLimit?: number } {
  const wanted = Math.min(workers.maxWorkersPerNode ?? Infinity, Math.floor(cores / (workers.coresPerWorker ?? 1)));
  if (!workerLimit || workerLimit.workers >= wanted) return { notices: [] };
  const allowed = `${plural(workerLimit.workers, "worker")} on a node, not ${wanted}`;
  return {
    workerLimit: workerLimit.workers,
    notices: [`${workerLimit.source} allows ${allowed}. Raise it to use them all`],
  };
}

export function shapeOf(spec: NodeSpec): NodeShape {
  return { cores: spec.cores.length, memoryMb: spec.memoryMb, gpus: spec.gpus.length };
}

interface CoreOffer extends Remarks {
  readonly cores: Core[];
  readonly pinned: boolean;
}

function offerCores(probe: Probe, options: OfferOptions): CoreOffer {
  const { layout, workers } = options;
  const granted = grantedCores(probe, options);
  const entries = cpuEntries(workers);
  const chosen = entries ? listedCores(probe, entries) : countedCores(probe, options, granted);
  const notices = [...chosen.notices];

  let pinned = probe.canPin && workers.cpuAffinity !== "none";
  if (!probe.canPin && workers.cpuAffinity !== "none") {
    notices.push("taskset was not found, so workers are not pinned. Install util-linux, or set cpu_affinity: none");
  } else if (pinned && !entries && granted !== undefined && granted < probe.cores.length && !layout.exclusive) {
    // Every job on the node would pick the same first cores.
    pinned = false;
    notices.push(
      "the scheduler does not say which of a shared node's cores are this job's, so workers keep to the granted " +
        "number and are not pinned. Ask for exclusive nodes to pin them",
    );
  }
  const used = usedCpus(options);
  if (!layout.oversubscribe && chosen.cores.some(({ cpus }) => cpus.some((cpu) => used.has(cpu)))) {
    notices.push("this machine has too few cores for every manager to have its own, so some are shared");
  }
  return { ...chosen, notices, pinned };
}

/** How many cores the scheduler granted, whatever the affinity mask says. */
function grantedCores(probe: Probe, { layout, schedulers }: OfferOptions): number | undefined {
  const { job } = probe;
  const scheduler = schedulers?.find(({ type }) => type === job?.scheduler);
  if (scheduler?.grantedCores) return scheduler.grantedCores(probe, layout);
  return job?.cpus && Math.ceil(job.cpus / (layout.hints.threadsPerCore ?? 1));
}

function countedCores(probe: Probe, options: OfferOptions, granted?: number): Remarks & { cores: Core[] } {
  const { layout, workers, sharers = 1 } = options;
  const hint = layout.hints.cores;
  const limits = [{ cores: probe.cores.length, source: probe.sources.cores }];
  if (probe.coreQuota !== undefined) {
    limits.push({ cores: Math.max(1, Math.floor(probe.coreQuota)), source: "a cgroup's CPU quota" });
  }
  if (granted !== undefined && !layout.exclusive) limits.push({ cores: granted, source: "the scheduler's grant" });
  const found = limits.reduce((least, limit) => (limit.cores < least.cores ? limit : least));

  const order = layout.onHost ? leastUsedFirst(probe.cores, options) : acrossDomains(probe.cores);
  const pick = (count: number): Core[] =>
    positions(count)
      // Each lap of an oversubscribed node is in the machine's own order.
      .map((i) => ({ lap: Math.floor(i / order.length), at: order[i % order.length] as number }))
      .sort((a, b) => a.lap - b.lap || a.at - b.at)
      .map(({ at }) => probe.cores[at] as Core);

  if (layout.oversubscribe) return { cores: pick(hint ?? granted ?? found.cores), notices: [] };
  const part = Math.max(Math.floor(found.cores / sharers), Math.ceil(workers.coresPerWorker ?? 1));
  const notice = `cores_per_node is ${hint}, but a node has ${plural(found.cores, "core")} (${found.source}). Using that`;
  return { cores: pick(Math.min(found.cores, hint ?? part)), notices: (hint ?? 0) > found.cores ? [notice] : [] };
}

function usedCpus({ layout, taken = [] }: OfferOptions): Map<number, number> {
  return tally(layout.onHost ? taken.flatMap((node) => node.cores.flatMap(({ cpus }) => cpus)) : []);
}

function leastUsedFirst(cores: readonly Core[], options: OfferOptions): number[] {
  const used = usedCpus(options);
  const uses = cores.map(({ cpus }) => Math.max(...cpus.map((cpu) => used.get(cpu) ?? 0)));
  return positions(cores.length).sort((a, b) => (uses[a] as number) - (uses[b] as number));
}

/** Part of a node is drawn evenly from its NUMA domains, so that every memory bank and GPU keeps cores near it. */
function acrossDomains(cores: readonly Core[]): number[] {
  return groupPositions(cores, ({ numa }) => numa)
    .flatMap((domain) => domain.map((at, depth) => ({ at, depth })))
    .sort((a, b) => a.depth - b.depth)
    .map(({ at }) => at);
}

/** The cores of a `cpuAffinity` list, entry after entry, each with only the threads that its entry names. */
function listedCores(probe: Probe, entries: readonly number[][]): Remarks & { cores: Core[] } {
  const perEntry = entries.map((entry) =>
    probe.cores
      .map((core) => ({ ...core, cpus: core.cpus.filter((cpu) => entry.includes(cpu)) }))
      .filter(({ cpus }) => cpus.length > 0),
  );
  const offer = { cores: perEntry.flat(), notices: [] };
  const allowed = new Set(probe.cores.flatMap(({ cpus }) => cpus));
  const outside = entries.flat().filter((cpu) => !allowed.has(cpu));
  if (outside.length > 0) {
    const mismatch = `cpu_affinity names CPUs ${formatCpuList(outside)}, but only ${formatCpuList([...allowed])}`;
    return { ...offer, problem: `${mismatch} may be used. Correct the list, or use cpu_affinity: auto` };
  }
  const sizes = [...new Set(perEntry.map((cores) => cores.length))];
  if (sizes.length > 1) {
    const mismatch = `the entries of cpu_affinity cover different numbers of physical cores (${sizes.join(", ")})`;
    return { ...offer, problem: `${mismatch}. Name sibling threads in all of them or in none` };
  }
  return offer;
}

interface GpuOffer extends Remarks {
  readonly gpus: Gpu[];
}

interface GrantedGpus {
  readonly gpus: readonly Gpu[];
  /** Where the list came from, or why it is empty. */
  readonly source: string;
  /** Whether the node may have devices that belong to other jobs. */
  readonly shared: boolean;
}

/** Whether an executor's settings mention GPUs. On one machine, those that do divide the devices between them. */
export function asksForGpus({ layout, workers }: Pick<OfferOptions, "layout" | "workers">): boolean {
  return (layout.hints.gpus ?? 0) > 0 || gpusPerWorker(workers) > 0;
}

function offerGpus(probe: Probe, options: OfferOptions): GpuOffer {
  const { layout, workers } = options;
  const hint = layout.hints.gpus ?? impliedGpus(workers);
  const names = listedDevices(workers);
  const grant = grantOf(probe, options, hint);
  // A rehearsal may pretend to have devices, but never under a name that could be another job's.
  const pretend = layout.oversubscribe === true && !grant.shared;
  const granted = pretend ? padded(grant.gpus, hint ?? probe.job?.gpus ?? 0) : grant.gpus;
  const has = `${plural(granted.length, "GPU")} (${grant.source})`;

  let gpus: Gpu[];
  if (names) {
    const listed = names.map((name) => deviceNamed(name, granted) ?? (pretend ? { id: name } : undefined));
    gpus = [...new Set(listed.filter((gpu) => gpu !== undefined))];
    const missing = names.filter((_, i) => listed[i] === undefined);
    if (missing.length > 0) {
      const remedy = "Whole numbers are positions in the grant, from 0. Correct the list, or ask for more GPUs";
      return {
        gpus,
        notices: [],
        problem: `available_accelerators names ${missing.join(", ")}, but the node has ${has}. ${remedy}`,
      };
    }
  } else {
    gpus = partOf(granted, options, hint);
  }
  if (gpus.length === 0 && gpusPerWorker(workers) > 0) {
    const remedy = "Ask for them with gpus_per_node, or set oversubscribe: true to rehearse without them";
    return {
      gpus,
      notices: [],
      problem: `workers need GPUs, but the node has ${hint === 0 ? "gpus_per_node: 0" : has}. ${remedy}`,
    };
  }

  const notices: string[] = [];
  if (hint !== undefined && granted.length < hint) notices.push(`gpus_per_node is ${hint}, but a node has ${has}`);
  const used = usedDevices(options);
  if (!layout.oversubscribe && gpus.some(({ id }) => used.has(id))) {
    notices.push("this machine has too few GPUs for every manager to have its own, so some are shared");
  }
  return { gpus, notices };
}

/** Devices that are merely visible may be another job's. They count only where they cannot be. */
function grantOf(probe: Probe, { layout }: OfferOptions, hint: number | undefined): GrantedGpus {
  const { job, inheritedGpus, foundGpus } = probe;
  const source = probe.sources.gpus;
  const alone = job === undefined || (layout.exclusive === true && !layout.onHost);
  if (inheritedGpus) return { gpus: inheritedGpus, source, shared: !alone };
  const granted = job?.gpus ?? (layout.onHost ? undefined : hint);
  if (alone || foundGpus.length === 0 || foundGpus.length === granted)
    return { gpus: foundGpus, source, shared: false };
  const doubt = `${source} shows ${foundGpus.length}, but the scheduler does not say which are this job's`;
  return { gpus: [], source: `${doubt}; an exclusive node would settle it`, shared: true };
}

function padded(gpus: readonly Gpu[], count: number): Gpu[] {
  const all = [...gpus];
  for (let next = 0; all.length < count; next++) {
    if (!gpus.some(({ id }) => id === String(next))) all.push({ id: String(next) });
  }
  return all;
}

function deviceNamed(name: string, gpus: readonly Gpu[]): Gpu | undefined {
  const position = positionOf(name);
  if (position !== undefined) return gpus[position];
  const called = gpus.filter((gpu) => isCalled(gpu, name));
  return called.length === 1 ? called[0] : called.find(({ id }) => id === name);
}

function usedDevices({ layout, taken = [] }: OfferOptions): Map<string, number> {
  return tally(layout.onHost ? taken.flatMap((node) => node.gpus.map(({ id }) => id)) : []);
}

/** The hinted number of devices, or this manager's part of the machine's, least used first. */
function partOf(gpus: readonly Gpu[], options: OfferOptions, hint: number | undefined): Gpu[] {
  const { layout, workers } = options;
  const sharers = (layout.onHost && !layout.oversubscribe ? (options.gpuSharers ?? options.sharers) : undefined) ?? 1;
  const used = usedDevices(options);
  const uses = ({ id }: Gpu): number => used.get(id) ?? 0;
  const unused = layout.oversubscribe ? gpus.length : gpus.filter((gpu) => uses(gpu) === 0).length;
  const part = sharers === 0 ? 0 : Math.min(unused, Math.max(1, Math.floor(gpus.length / sharers)));
  const count = hint ?? Math.max(part, Math.ceil(gpusPerWorker(workers)));
  const chosen = gpus.toSorted((a, b) => uses(a) - uses(b)).slice(0, count);
  return gpus.filter((gpu) => chosen.includes(gpu));
}
