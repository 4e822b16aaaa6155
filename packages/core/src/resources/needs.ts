import * as z from "zod";
import { memory, positiveCount, positiveDuration } from "../config/fields.js";
import { parseConfig } from "../config/parse.js";
import { formatDuration, formatMemory } from "../units.js";
import { formatShares, toShares } from "./shares.js";
import type { Needs, Resources } from "./types.js";

/** Keeps every sum of shares an exact integer. */
const MAX_AMOUNT = 1_000_000;

const gpus = z.number().min(0).max(MAX_AMOUNT);

// One object rather than a union of the two forms, so that a mistake is reported against the key that has it.
const fields = z.strictObject({
  cores: z.number().positive().max(MAX_AMOUNT).optional().describe("A fraction shares a core"),
  memory: memory.optional(),
  gpus: gpus.optional().describe("A fraction shares a device"),
  processes: positiveCount.optional().describe("MPI ranks"),
  threadsPerProcess: positiveCount.max(MAX_AMOUNT).optional(),
  gpusPerProcess: gpus.optional(),
  memoryPerProcess: memory.optional(),
  memoryPerCpu: memory.optional(),
  processesPerNode: positiveCount.optional(),
  launch: z.literal("manual").optional().describe("Run the command once, with $BLOCKYARD_LAUNCH set"),
  walltime: positiveDuration.optional(),
});

type Fields = z.output<typeof fields>;

const MPI_KEY_FOR = { cores: "threadsPerProcess", memory: "memoryPerProcess", gpus: "gpusPerProcess" } as const;
const MPI_KEYS = [...Object.values(MPI_KEY_FOR), "memoryPerCpu", "processesPerNode", "launch"] as const;

function checkForm(given: Fields, context: z.RefinementCtx): void {
  const refuse = (key: keyof Fields, message: string): void => {
    if (given[key] !== undefined) context.addIssue({ code: "custom", path: [key], message });
  };
  if (given.processes === undefined) {
    for (const key of MPI_KEYS) {
      refuse(key, "belongs to an MPI task. Add `processes`, or use `cores`, `memory` and `gpus` for one process");
    }
    return;
  }
  for (const key of ["cores", "memory", "gpus"] as const) {
    refuse(key, `cannot stand beside \`processes\`, where amounts are per process. Use \`${MPI_KEY_FOR[key]}\``);
  }
  if (given.memoryPerProcess !== undefined) refuse("memoryPerCpu", "cannot stand beside `memoryPerProcess`. Keep one");
}

/** Keys are always added in one order and never as `undefined`, so that equal needs serialise equally. */
function toNeeds(given: Fields): Needs {
  const needs: { -readonly [K in keyof Needs]: Needs[K] } = {};
  const { processes, processesPerNode, memoryPerCpu } = given;
  const cores = given.cores ?? given.threadsPerProcess;
  const memoryMb = given.memory ?? given.memoryPerProcess ?? (memoryPerCpu && cores && memoryPerCpu * cores);
  const gpus = given.gpus ?? given.gpusPerProcess;
  if (cores !== undefined) needs.cores = cores;
  if (memoryMb !== undefined) needs.memoryMb = memoryMb;
  else if (memoryPerCpu !== undefined) needs.memoryPerCoreMb = memoryPerCpu;
  if (gpus !== undefined) needs.gpus = gpus;
  if (given.walltime !== undefined) needs.walltimeMs = given.walltime;
  if (processes !== undefined) {
    const spread = processesPerNode === undefined ? {} : { processesPerNode: Math.min(processesPerNode, processes) };
    needs.mpi = { processes, ...spread, manual: given.launch === "manual" };
  }
  return needs;
}

export const resourcesSchema = fields.superRefine(checkForm).transform(toNeeds) as z.ZodType<Needs, Resources>;

/** Checks what a program passed as `resources`. Throws `INVALID_TASK`. */
export function parseNeeds(resources: unknown): Needs {
  if (resources === undefined) return {};
  return parseConfig(resourcesSchema, resources, { keys: "camel", code: "INVALID_TASK", at: ["resources"] });
}

/** `4 cores, 8G, 20m`, or `8 processes of 2 cores`. */
export function describeNeeds({ cores, memoryMb, memoryPerCoreMb, gpus, walltimeMs, mpi }: Needs): string {
  const amounts = [
    cores && formatShares(toShares(cores), "core"),
    memoryMb ? formatMemory(memoryMb) : memoryPerCoreMb && `${formatMemory(memoryPerCoreMb)} per core`,
    gpus && formatShares(toShares(gpus), "GPU"),
  ]
    .filter(Boolean)
    .join(", ");
  const size = mpi ? describeProcesses(mpi, amounts) : amounts || "one worker";
  return walltimeMs === undefined ? size : `${size}, ${formatDuration(walltimeMs)}`;
}

export function describeProcesses(spread: { processes: number; processesPerNode?: number }, each: string): string {
  const { processes, processesPerNode } = spread;
  const count = `${processes} ${processes === 1 ? "process" : "processes"}`;
  return `${count}${processesPerNode ? ` (${processesPerNode} per node)` : ""}${each && ` of ${each}`}`;
}
