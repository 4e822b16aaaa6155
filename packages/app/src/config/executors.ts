import { positiveDuration } from "@blockyard/core/config";
import { type Executor, type ExecutorPolicy, scalingSchema } from "@blockyard/core/engine";
import type { Provider } from "@blockyard/core/providers";
import { workersSchema } from "@blockyard/core/resources";
import * as z from "zod";
import { type HostWiring, hostsFor } from "./hosts.js";
import { type BuiltInProvider, builtInProvider, builtInProviderSchema, isCustomProvider } from "./providers.js";
import { SCHEDULERS } from "./schedulers.js";

/** The name becomes part of block ids, job names and paths. */
const nameSchema = z
  .string()
  .regex(
    /^[A-Za-z0-9][\w-]{0,39}$/,
    "an executor's name is up to 40 letters, digits, dashes and underscores. Rename it",
  );

export const executorSchema = z.strictObject({
  provider: builtInProviderSchema.prefault({ type: "local" }),
  workers: workersSchema.prefault({}),
  scaling: scalingSchema.prefault({}),
});

interface ParsedExecutor extends Omit<z.output<typeof executorSchema>, "provider"> {
  readonly provider: BuiltInProvider | Provider;
}

/** With none, there is one: this machine. */
export function executorsSchema<Output, Input>(
  executor: z.ZodType<Output, Input>,
): z.ZodType<Record<string, Output>, Record<string, Input> | undefined> {
  return z
    .record(nameSchema, executor)
    .refine((executors) => Object.keys(executors).length > 0, "is empty. Add one, or leave it out to use this machine")
    .prefault({ local: {} as Input });
}

/** The keys that run files and `start` have in common. Times parse to milliseconds. */
export const runOptionsFields = {
  executors: executorsSchema(executorSchema),
  lease: positiveDuration.prefault("5m").describe("How long managers carry on without their coordinator"),
  heartbeatTimeout: positiveDuration.prefault("1m").describe("How long a node may be silent before it is given up"),
};

/** Contacts nothing. `parsed` is the value of `runOptionsFields.executors`. */
export function wireExecutors(parsed: Readonly<Record<string, ParsedExecutor>>, wiring: HostWiring = {}): Executor[] {
  const settingsOf = ({ provider }: ParsedExecutor): Partial<BuiltInProvider> =>
    isCustomProvider(provider) ? {} : provider;
  const hosts = hostsFor(new Map(Object.entries(parsed).map(([name, one]) => [name, settingsOf(one)])), wiring);
  return Object.entries(parsed).map(([name, executor]) => {
    const { provider, workers, scaling } = executor;
    const settings = settingsOf(executor);
    return {
      name,
      provider: isCustomProvider(provider) ? provider : builtInProvider(provider, workers, SCHEDULERS),
      isCustom: isCustomProvider(provider),
      host: hosts.get(name) as Executor["host"],
      workers,
      scaling,
      listen: { address: settings.address, interface: settings.interface, ports: settings.ports },
      nodePath: settings.nodePath,
      mpi: settings.mpi,
      schedulers: SCHEDULERS,
    };
  });
}

export function policyOf({ name, provider, workers, scaling, mpi, schedulers, host }: Executor): ExecutorPolicy {
  return { name, layout: provider.layout, workers, scaling, mpi, schedulers, hostName: host.name };
}
