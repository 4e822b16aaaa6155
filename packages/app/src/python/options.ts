// The options of Python's tasks: the library's, spelt in snake_case, and the choice of an interpreter.
import { camelKeys, parseConfig } from "@blockyard/core/config";
import * as z from "zod";
import { OPTIONS } from "../library/templates.js";
import type { ExecOptions } from "../library/types.js";

export interface PythonOptions extends Omit<ExecOptions, "key"> {
  readonly python?: string;
}

/** Where an executor's nodes are, as far as the choice of an interpreter depends on it. */
export interface Place {
  readonly ssh?: unknown;
  readonly workerInit?: unknown;
}

const ONLY_IN_JAVASCRIPT = ["key", "signal", "reservation", "onOutput", "reject"];
const ONLY_FOR_COMMANDS = ["shellOptions", "wrapper"];

function schemaWithout(keys: readonly string[]): z.ZodType {
  const fields = Object.entries((OPTIONS.exec as z.ZodObject).shape).filter(([key]) => !keys.includes(key));
  const python = z.string().regex(/^[^\0]+$/, "is empty, or holds a NUL character");
  return z.strictObject({ ...Object.fromEntries(fields), python: python.optional() });
}

const SCHEMAS = {
  command: schemaWithout(ONLY_IN_JAVASCRIPT),
  function: schemaWithout([...ONLY_IN_JAVASCRIPT, ...ONLY_FOR_COMMANDS]),
};

/** Throws `INVALID_TASK`, in the spelling that was typed. Every option suits a command. */
export function readOptions(typed: unknown, kind: keyof typeof SCHEMAS): PythonOptions {
  parseConfig(SCHEMAS[kind], typed, { keys: "snake", code: "INVALID_TASK", at: ["options"] });
  return camelKeys([SCHEMAS[kind]], typed) as PythonOptions;
}

/**
 * The client's own interpreter, whose environment may never have been activated, unless the nodes do not share its
 * files or something sets up another there. Then it is left to their `python3`.
 */
export function programFor(
  { python, init, executor }: PythonOptions,
  places: Readonly<Record<string, Place>>,
  own: string,
): string | undefined {
  if (python !== undefined || init !== undefined) return python;
  const names = [executor ?? Object.keys(places)].flat();
  return names.some((name) => places[name]?.ssh || places[name]?.workerInit) ? undefined : own || undefined;
}
