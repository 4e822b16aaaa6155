import type { Probe } from "../resources/probe.js";
import { gpusPerWorker, impliedGpus } from "../resources/request.js";
import type { Gpu } from "../resources/types.js";
import { listedDevices, positionOf, tally } from "../resources/worker-lists.js";
import { plural } from "../units.js";
import type { OfferOptions, Remarks } from "./offer.js";

export interface GpuOffer extends Remarks {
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

export function offerGpus(probe: Probe, options: OfferOptions): GpuOffer {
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

/** As in CUDA, the start of a UUID will do. */
export function isCalled({ id, aliases = [] }: Gpu, name: string): boolean {
  return [id, ...aliases].some((known) => (/^GPU-./.test(name) ? known.startsWith(name) : known === name));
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
