import { dirname, resolve } from "node:path";
import { LIMITS, readBytes, readText } from "@blockyard/campaign";
import { invalidConfig } from "@blockyard/core";
import * as z from "zod";
import { type Bundle, bundleModule } from "../bundle/bundle.js";

/** The local files that a run file names, by their paths as typed. */
export interface Inputs {
  text(path: string): string;
  bundle(path: string): Promise<Bundle>;
}

export const PACK_SUFFIX = ".pack.json";
const MOST_PACK_BYTES = 500 * 2 ** 20;

const packSchema = z.object({
  name: z.string(),
  text: z.string(),
  /** As they were found where it was packed. */
  executors: z.unknown().optional(),
  texts: z.record(z.string(), z.string()),
  bundles: z.record(
    z.string(),
    z.object({ text: z.string(), digest: z.string(), exports: z.array(z.string()).readonly().optional() }),
  ),
});

/** A run file with its inputs, for a coordinator on a machine that has neither them nor a bundler. */
export type Pack = z.output<typeof packSchema>;

export function diskInputs(dir: string): Inputs {
  const bundles = new Map<string, Promise<Bundle>>();
  return {
    text: (path) => readText(resolve(dir, path), path, LIMITS.inputFileBytes),
    bundle: (path) => {
      const bundle = bundles.get(path) ?? bundleModule(resolve(dir, path));
      bundles.set(path, bundle);
      return bundle;
    },
  };
}

export function readPack(path: string): Pick<Pack, "name" | "text" | "executors"> & { inputs: Inputs } {
  const damaged = (): never => {
    throw invalidConfig(`${path} is not a whole pack. The ending ${PACK_SUFFIX} is kept for \`run --detach\``);
  };
  const json = readBytes(path, path, MOST_PACK_BYTES).toString();
  let pack: Pack;
  try {
    pack = packSchema.parse(JSON.parse(json));
  } catch {
    return damaged();
  }
  const inputs: Inputs = {
    text: (input) => pack.texts[input] ?? damaged(),
    bundle: async (input) => ({ ...(pack.bundles[input] ?? damaged()), resolveFrom: dirname(path) }),
  };
  return { name: pack.name, text: pack.text, executors: pack.executors, inputs };
}
