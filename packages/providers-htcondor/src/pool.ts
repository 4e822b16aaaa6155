// What condor_status says of the pool's machines, and what that means for a block.
import { firstFew, formatMemory, invalidConfig, plural } from "@blockyard/core";
import {
  type BlockLayout,
  couldNotAsk,
  type Host,
  needingScheduler,
  type SiteFacts,
  shapeRange,
  shapesHolding,
} from "@blockyard/core/providers";
import type { NodeShape } from "@blockyard/core/resources";
import { type HtcondorOptions, ownValue } from "./options.js";

/** A machine, or a fixed part of one. Its `cores` are what HTCondor counts, which may be threads. */
export interface PoolSlot extends NodeShape {
  /** Machines with the same one share their files. */
  readonly domain: string;
}

export interface Pool {
  readonly slots: readonly PoolSlot[];
  /** The file system domain of the machine that submits. */
  readonly domain: string;
}

// A dynamic slot is a running job's part of a machine that is listed too. Plain `Cpus` would be only what is free.
const LIST_SLOTS = [
  ...["condor_status", "-constraint", "DynamicSlot =!= true"],
  ...["-af:t", "FileSystemDomain", "TotalSlotCpus", "TotalSlotMemory", "TotalSlotGPUs"],
];
const OWN_DOMAIN = ["condor_config_val", "FILESYSTEM_DOMAIN"];

export async function askPool(host: Host): Promise<Pool> {
  const [listing = "", domain = ""] = await Promise.all(
    [LIST_SLOTS, OWN_DOMAIN].map(async (argv) => {
      const result = await needingScheduler("HTCondor", host.run(argv));
      if (result.exitCode !== 0) throw couldNotAsk(argv[0] ?? "", result);
      return result.stdout;
    }),
  );
  return parsePool(listing, domain);
}

function parsePool(listing: string, ownDomain: string): Pool {
  const slots = listing.split("\n").flatMap((line) => {
    const [domain = "", ...amounts] = line.toLowerCase().split("\t");
    const [cores = 0, memoryMb = 0, gpus = 0] = amounts.map((text) => Math.floor(Number(text)) || 0);
    return cores > 0 && memoryMb > 0 ? [{ domain, cores, memoryMb, gpus }] : [];
  });
  return { slots, domain: ownDomain.trim().toLowerCase() };
}

/** The slots that could take a block. Throws if there are others but none such, since the job would wait for ever. */
export function slotsFor(pool: Pool, options: HtcondorOptions, hints: BlockLayout["hints"]): PoolSlot[] {
  if (pool.slots.length === 0) return [];
  const anywhere = !/^(no|)$/i.test(ownValue(options, "should_transfer_files") ?? "");
  const near = pool.slots.filter(({ domain }) => anywhere || domain === pool.domain);
  if (near.length === 0) {
    const theirs = firstFew([...new Set(pool.slots.map(({ domain }) => domain))]);
    throw invalidConfig(
      `Blockyard needs a shared file system, and this HTCondor pool has none: the submitting machine's ` +
        `FILESYSTEM_DOMAIN is ${pool.domain}, and its machines have ${theirs}. If they do see this folder, ` +
        `add "should_transfer_files = YES" to scheduler_options. Otherwise use another pool`,
    );
  }
  const cpus = hints.cores && hints.cores * (hints.threadsPerCore ?? 1);
  const memoryMb = options.memoryFlag === "none" ? undefined : hints.memoryMb;
  const holding = shapesHolding(near, { cores: cpus, memoryMb, gpus: hints.gpus });
  if (holding.length > 0) return holding;
  throw invalidConfig(
    `No machine that shares this one's files has ${describe({ cores: cpus, memoryMb, gpus: hints.gpus })}; ` +
      `the most are ${describe(shapeRange(near).largest ?? {})}. Lower cores_per_node, mem_per_node or gpus_per_node, ` +
      "or set discover: false if larger machines join on demand",
  );
}

function describe({ cores, memoryMb, gpus }: Partial<NodeShape>): string {
  const parts = [cores && plural(cores, "CPU"), memoryMb && formatMemory(memoryMb), gpus && plural(gpus, "GPU")];
  return parts.filter(Boolean).join(", ");
}

/** For `init`. A pool has no queues, so its machines are shown as one. */
export async function describeSite(ask: (argv: string[]) => Promise<string>): Promise<SiteFacts> {
  const pool = parsePool(await ask(LIST_SLOTS), await ask(OWN_DOMAIN));
  const shapes = pool.slots.flatMap(({ domain, ...shape }) => (domain === pool.domain ? [shape] : []));
  const distinct = new Map(shapes.map((shape) => [JSON.stringify(shape), { name: "pool", ...shape }]));
  return { queues: [...distinct.values()] };
}
