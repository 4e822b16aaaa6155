import type { Provider } from "@blockyard/core/providers";
import type { Workers } from "@blockyard/core/resources";
import { pbsProvider, pbsSchema } from "@blockyard/providers-pbs";
import { slurmProvider, slurmSchema } from "@blockyard/providers-slurm";
import { localProvider, localSchema } from "@blockyard/runtime";
import * as z from "zod";
import { allocationProvider, allocationSchema } from "../allocation/provider.js";

const METHODS = ["render", "submit", "status", "find", "cancel"] as const;

export const builtInProviderSchema = z.discriminatedUnion("type", [
  localSchema,
  slurmSchema,
  pbsSchema,
  allocationSchema,
]);

export type BuiltInProvider = z.output<typeof builtInProviderSchema>;

/** Settings are plain data, so anything with one of a provider's methods is meant as a provider. */
export function isCustomProvider(value: unknown): value is Provider {
  return METHODS.some((method) => typeof (value as Partial<Provider> | undefined)?.[method] === "function");
}

export const customProviderSchema: z.ZodType<Provider, Provider> = z
  .custom<Provider>(isCustomProvider, { params: { expected: "a Provider object" } })
  .superRefine((provider, context) => {
    const lacks = (path: string[], what: string): void =>
      context.addIssue({ code: "custom", path, message: `a Provider needs ${what} here` });
    for (const method of METHODS) if (typeof provider[method] !== "function") lacks([method], "a method");
    if (typeof provider.type !== "string") lacks(["type"], "a name");
    if (!provider.layout?.hints || !(provider.layout.nodes >= 1)) lacks(["layout"], "at least { nodes: 1, hints: {} }");
  });

export function builtInProvider(options: BuiltInProvider, workers: Workers): Provider {
  switch (options.type) {
    case "local":
      return localProvider(options, workers);
    case "slurm":
      return slurmProvider(options, workers);
    case "pbs":
      return pbsProvider(options, workers);
    case "allocation":
      return allocationProvider(options, workers);
  }
}
