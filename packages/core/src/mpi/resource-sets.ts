import { slotCpus } from "../resources/slot-environment.js";
import type { Rank } from "./scheduler-mpi.js";

/** jsrun's unit of placement. A device can be in only one. */
export interface ResourceSet {
  readonly hostname: string;
  readonly ranks: readonly { readonly rank: number; readonly cpus: readonly number[] }[];
  readonly gpus: readonly string[];
}

/** Ranks that share a device, directly or through other ranks, go in one set. */
export function resourceSets(ranks: readonly Rank[]): ResourceSet[] {
  const setsByNode = new Map<string, ResourceSet[]>();
  for (const [rank, { node, slot }] of ranks.entries()) {
    const sets = setsByNode.get(node.name) ?? [];
    const gpus = slot.gpus.map(({ id }) => id);
    const joined = sets.filter((set) => set.gpus.some((id) => gpus.includes(id)));
    const merged = {
      hostname: node.hostname,
      ranks: [...joined.flatMap((set) => set.ranks), { rank, cpus: slotCpus(node, slot) }],
      gpus: [...new Set([...joined.flatMap((set) => set.gpus), ...gpus])],
    };
    setsByNode.set(node.name, [...sets.filter((set) => !joined.includes(set)), merged]);
  }
  return [...setsByNode.values()].flat();
}

/** An explicit resource file. Given only counts, jsrun would choose cores and devices that other tasks hold. */
export function explicitResourceFile(sets: readonly ResourceSet[]): string {
  const lines = sets.map(({ hostname, ranks, gpus }) => {
    const cpus = ranks.map((each) => `{${each.cpus.join(",")}}`).join(",");
    const devices = gpus.length > 0 ? `; gpu: {${gpus.join(",")}}` : "";
    return `rank: ${ranks.map((each) => each.rank).join(",")}: { hostname: ${hostname}; cpu: ${cpus}${devices} }`;
  });
  // The manager's own set spans the node.
  return ["cpu_index_using: physical", "overlapping_rs: allow", ...lines, ""].join("\n");
}
