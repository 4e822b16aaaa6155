import type { Provider, Scheduler } from "@blockyard/core/providers";
import type { Workers } from "@blockyard/core/resources";
import { allocationProvider, allocationSchema, localProvider, localSchema } from "@blockyard/runtime";
import * as z from "zod";
import { SCHEDULERS } from "./schedulers.js";

const METHODS = ["render", "submit", "status", "find", "cancel"] as const;

type SchemasOf<List extends readonly Scheduler[]> = { -readonly [At in keyof List]: List[At]["schema"] };

export function providerSchemaWith<const List extends readonly Scheduler[]>(
  schedulers: List,
): z.ZodDiscriminatedUnion<[typeof localSchema, ...SchemasOf<List>, ReturnType<typeof allocationSchema>], "type"> {
  const schemas = schedulers.map(({ schema }) => schema) as SchemasOf<List>;
  return z.discriminatedUnion("type", [localSchema, ...schemas, allocationSchema(schedulers)]);
}

export const builtInProviderSchema = providerSchemaWith(SCHEDULERS);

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
    const { nodes, minNodes } = provider.layout ?? {};
    if (minNodes !== undefined && !(Number.isInteger(minNodes) && minNodes >= 1 && minNodes <= nodes)) {
      lacks(["layout", "minNodes"], `a whole number from 1 to ${nodes}`);
    }
  });

export function builtInProvider(
  options: BuiltInProvider,
  workers: Workers,
  schedulers: readonly Scheduler[],
): Provider {
  if (options.type === "local") return localProvider(options, workers);
  if (options.type === "allocation") return allocationProvider(options, workers, schedulers);
  return (schedulers.find(({ type }) => type === options.type) as Scheduler).provider(options, workers);
}
