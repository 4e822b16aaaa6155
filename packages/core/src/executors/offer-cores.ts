import { formatCpuList } from "../resources/cpu-list.js";
import type { Probe } from "../resources/probe.js";
import { groupPositions, positions } from "../resources/topology.js";
import type { Core } from "../resources/types.js";
import { cpuEntries, tally } from "../resources/worker-lists.js";
import { plural } from "../units.js";
import type { OfferOptions, Remarks } from "./offer.js";

export interface CoreOffer extends Remarks {
  readonly cores: Core[];
  readonly pinned: boolean;
}

export function offerCores(probe: Probe, options: OfferOptions): CoreOffer {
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
function grantedCores({ job, cores }: Probe, { layout }: OfferOptions): number | undefined {
  if (!job) return undefined;
  // PBS's own variable holds `ompthreads` where that is set, so what was asked for is the better witness.
  if (job.scheduler === "pbs" && !layout.onHost && layout.hints.cores !== undefined) return layout.hints.cores;
  if (job.cpus === undefined) return undefined;
  const measured = job.scheduler === "slurm" && !layout.oversubscribe ? slurmCpusPerCore(job.cpus, cores) : 1;
  return Math.ceil(job.cpus / (layout.hints.threadsPerCore ?? measured));
}

/**
 * How many of the `cpus` that Slurm granted make one of the `cores` in the mask. Sites count either threads or cores.
 * A mask with gaps was cut for this job, so one CPU for each of its cores means the latter. One without may be a
 * whole machine, of which the job has half the threads.
 */
export function slurmCpusPerCore(cpus: number, cores: readonly Core[]): number {
  const mask = cores.flatMap((core) => core.cpus);
  const hasGaps = mask.some((cpu) => cpu >= mask.length);
  return hasGaps && cpus === cores.length ? 1 : (cores[0]?.cpus.length ?? 1);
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

  if (layout.oversubscribe) {
    // Without `ncpus`, PBS reports one CPU even for a whole node.
    const stated = layout.exclusive && probe.job?.scheduler === "pbs" && granted === 1 ? undefined : granted;
    return { cores: pick(hint ?? stated ?? found.cores), notices: [] };
  }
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
