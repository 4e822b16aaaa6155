import { spellDuration, spellMemory } from "@blockyard/core";
import { type Duration, parseConfig } from "@blockyard/core/config";
import { type Combination, combineNeeds, type Resources, resourcesSchema } from "@blockyard/core/resources";
import * as z from "zod";

/** Amounts over all processes, written as `resources` takes them. What no task asks for is left out. */
export interface Totals {
  cores: number;
  memory?: string;
  gpus?: number;
  /** Absent unless every task states one. */
  walltime?: Duration;
}

const argumentsSchema = z.object({ resources: z.array(resourcesSchema), how: z.enum(["serial", "parallel"]) });

/**
 * What several tasks need between them. `serial` takes the largest of each resource and sums the time; `parallel`
 * sums the resources and takes the longest time. Throws `INVALID_TASK`.
 */
export function combine(resources: readonly Resources[], how: Combination): Totals {
  const given = parseConfig(argumentsSchema, { resources, how }, { keys: "camel", code: "INVALID_TASK" });
  const groups = given.resources.map((needs) => ({ needs, count: 1 }));
  const { cores, memoryMb, gpus, walltimeMs } = combineNeeds(groups, given.how);
  return {
    cores,
    ...(memoryMb > 0 && { memory: spellMemory(memoryMb) }),
    ...(gpus > 0 && { gpus }),
    ...(walltimeMs !== undefined && { walltime: spellDuration(walltimeMs) }),
  };
}
