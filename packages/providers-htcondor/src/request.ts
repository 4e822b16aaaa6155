// One description of a block, which gives both its layout and its submit description.
import { posix } from "node:path";
import { plural } from "@blockyard/core";
import { type BlockJob, type BlockLayout, batchLayout, type Discovery, shapeRange } from "@blockyard/core/providers";
import { shortName, type Workers } from "@blockyard/core/resources";
import { type HtcondorOptions, keyOf, ownValue } from "./options.js";
import type { PoolSlot } from "./pool.js";

/** HTCondor rounds a request for memory up to a multiple of this, and would then find no machine with all of it. */
const MEMORY_STEP_MB = 128;
/** What a core is given where no hint says. HTCondor's default is too little for a manager alone. */
const USUAL_MB_PER_CPU = 2048;
/** 47 is the hold at the end of the wall time, which nobody needs to see. */
const HELD_TOO_LONG = "HoldReasonCode =?= 47 || time() - EnteredCurrentStatus > 600";

export interface HtcondorRequest {
  readonly options: HtcondorOptions;
  readonly layout: BlockLayout;
  /** Those that could take a block. There are none until the pool has been asked. */
  readonly slots: readonly PoolSlot[];
  readonly cpus: number;
  readonly memoryMb: number;
}

export function requestOf(
  options: HtcondorOptions,
  workers: Workers,
  slots: readonly PoolSlot[] = [],
): HtcondorRequest {
  const isOwn = (key: string): boolean => ownValue(options, key) !== undefined;
  const asked = batchLayout(options, workers, { cpus: isOwn("request_cpus"), memory: isOwn("request_memory") });
  const { cores, memoryMb, threadsPerCore = 1 } = asked.hints;
  const least = shapeRange(slots).smallest?.cores;
  const cpus = (asked.exclusive ? least : undefined) ?? (cores === undefined ? 1 : cores * threadsPerCore);
  const perCpuMb = slots.reduce((mb, slot) => Math.min(mb, slot.memoryMb / slot.cores), Infinity);
  const shareMb = cpus * (asked.exclusive && least ? perCpuMb : Math.min(perCpuMb, USUAL_MB_PER_CPU));
  const whole =
    "HTCondor cannot be asked for a whole machine, so each block asks for all the CPUs of the smallest, and may " +
    "wait long for them. For less, set cores_per_node, without exclusive";
  return {
    options,
    // Even all of the smallest machine is only part of a larger one.
    layout: { ...asked, exclusive: false, notices: asked.exclusive ? [whole] : [] },
    slots,
    cpus,
    memoryMb: memoryMb ?? Math.max(1, Math.floor(shareMb / MEMORY_STEP_MB)) * MEMORY_STEP_MB,
  };
}

/** What a block could get. One that states nothing of its own gets what it asks for, and no more. */
export function discoveryOf({ options, layout, slots, cpus, memoryMb }: HtcondorRequest): Discovery {
  if (slots.length === 0) {
    const notice = "condor_status lists no machines, so jobs will wait until some join the pool";
    return { notices: options.discover ? [notice] : [] };
  }
  const ours = (key: string, amount: number): number | undefined => (isGenerated(options, key) ? amount : undefined);
  const shape = {
    cores: ours("request_cpus", layout.hints.cores ?? Math.ceil(cpus / (layout.hints.threadsPerCore ?? 1))),
    memoryMb: ours("request_memory", memoryMb),
    gpus: ours("request_gpus", layout.hints.gpus ?? 0),
  };
  // A fixed slot may have more memory than was asked for, which only its manager can tell.
  return {
    smallest: shape,
    largest: { ...shape, memoryMb: layout.hints.memoryMb ?? shapeRange(slots).largest?.memoryMb },
  };
}

export function describeMatches({ slots }: HtcondorRequest): string {
  return slots.length === 0 ? "" : `, and the pool has ${plural(slots.length, "slot")} of that size or more`;
}

function isGenerated(options: HtcondorOptions, key: string): boolean {
  if (key === "request_memory" && options.memoryFlag === "none") return false;
  return ownValue(options, key) === undefined && !options.dropDirectives.some((name) => keyOf(name) === key);
}

/** The lines of the submit description. It is submitted in the script's folder, so no path has to be quoted. */
export function descriptionOf({ options, layout, cpus, memoryMb }: HtcondorRequest, job: BlockJob): string[] {
  const walltimeMs = job.walltimeMs ?? layout.walltimeMs;
  const avoided = job.avoidHosts?.map(shortName).filter((name) => /^[\w-]+$/.test(name)) ?? [];
  const generated = {
    executable: posix.basename(job.scriptPath),
    batch_name: job.tag,
    "+BlockyardTag": `"${job.tag}"`,
    accounting_group: options.account,
    request_cpus: cpus,
    request_memory: memoryMb,
    request_gpus: layout.hints.gpus || undefined,
    allowed_execute_duration: walltimeMs && Math.ceil(walltimeMs / 1000),
    should_transfer_files: "NO",
    // The script writes the block's log itself. This has what is said before it can.
    output: "condor.log",
    error: "condor.log",
    notification: "never",
    rank: avoided.length > 0 ? `!stringListIMember(split(TARGET.Machine, ".")[0], "${avoided}")` : undefined,
    // An evicted job would start again under the same id, unknown to the coordinator, which replaces it itself.
    requirements: "NumJobStarts == 0",
    // The coordinator removes a held job, unless it has died.
    periodic_remove: `(JobStatus == 1 && NumJobStarts > 0) || (JobStatus == 5 && (${HELD_TOO_LONG}))`,
  };
  const lines = Object.entries(generated).flatMap(([key, value]) =>
    value !== undefined && isGenerated(options, keyOf(key)) ? `${key} = ${value}` : [],
  );
  // The user's conditions add to these two, by a last line that replaces theirs.
  const joined = Object.entries({ requirements: "&&", periodic_remove: "||" } as const).flatMap(([key, operator]) => {
    const own = ownValue(options, key);
    return own ? `${key} = (${own}) ${operator} (${generated[key as keyof typeof generated]})` : [];
  });
  return [...lines, ...options.schedulerOptions, ...joined, "queue"];
}
