import type { NodeSpec } from "./types.js";

/** A node's layout, as positions in its `cores`. */
export interface Topology {
  readonly all: readonly number[];
  readonly domains: readonly (readonly number[])[];
  /** By device: the cores that the hardware calls near, with the device's own part of them first. */
  readonly near: readonly { readonly own: readonly number[]; readonly others: readonly number[] }[];
}

export function positions(length: number): number[] {
  return Array.from({ length }, (_, position) => position);
}

export function groupPositions<T>(items: readonly T[], keyOf: (item: T) => unknown): number[][] {
  const groups = new Map<unknown, number[]>();
  items.forEach((item, position) => {
    const group = groups.get(keyOf(item));
    if (group) group.push(position);
    else groups.set(keyOf(item), [position]);
  });
  return [...groups.values()];
}

export function topologyOf({ cores, gpus }: NodeSpec): Topology {
  const all = positions(cores.length);
  const nearCores = gpus.map(({ nearCpus }) => {
    const cpus = new Set(nearCpus);
    return cpus.size === 0 ? [] : all.filter((position) => cores[position]?.cpus.some((cpu) => cpus.has(cpu)));
  });
  // Linux says only which NUMA domain is near. Devices that share one divide it in order, as the sites' own maps do.
  const neighbours = groupPositions(nearCores, String);
  const near = nearCores.map((shared, device) => {
    const group = neighbours.find((devices) => devices.includes(device)) ?? [device];
    const size = Math.floor(shared.length / group.length);
    const start = group.indexOf(device) * size;
    const own = shared.slice(start, start + size);
    // From the far end, where the cores that are nobody's own lie.
    return { own, others: shared.filter((position) => !own.includes(position)).reverse() };
  });
  return { all, domains: groupPositions(cores, ({ numa }) => numa), near };
}
