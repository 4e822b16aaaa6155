import { invalidTask } from "@blockyard/core";
import { count, parseConfig, shellOptions } from "@blockyard/core/config";
import { type Prepared, type Reservation, usesSchema } from "@blockyard/core/engine";
import type { CommandWork } from "@blockyard/core/protocol";
import { checkpointSchema, parseNeeds, resourcesSchema, withCheckpoint } from "@blockyard/core/resources";
import type { Coordinator } from "@blockyard/runtime";
import * as z from "zod";
import { abortSignalSchema } from "../config/abort-signal.js";
import { executorNames, reservationOf } from "../scheduling/yard.js";
import type { Callee } from "./callees.js";
import type { ExecOptions } from "./types.js";

/** A callee with its options checked: all of a task but its arguments or its command. */
export interface Template extends Pick<CommandWork, "surroundings" | "init" | "wrapper"> {
  readonly shellOptions?: string;
  readonly callee: Callee;
  readonly prepared: Prepared;
  readonly signal?: AbortSignal;
  readonly onOutput?: ExecOptions["onOutput"];
  readonly reservation?: Reservation;
}

export type Method = "submit" | "map" | "exec";

const MOST_CACHED = 1000;

const text = z.string().refine((value) => !value.includes("\0"), "holds a NUL character, which no program can take");
const filled = text.min(1);
/** Missing folders are made, and one named `~` is dangerous to remove. */
export const path: z.ZodString = filled.refine(
  (value) => !/^~(\/|$)/.test(value),
  "~ is not expanded here. Write the whole path, or a relative one",
);
const variableName = z
  .string()
  .regex(
    /^[A-Za-z_]\w*$/,
    "is no variable name. Use letters, digits and underscores, and give only what to add to the job's environment",
  );
const common = {
  name: filled.optional(),
  resources: resourcesSchema.optional(),
  executor: executorNames.optional(),
  uses: usesSchema.optional(),
  priority: z.number().optional(),
  retries: count.optional(),
  maxNodeLosses: count.optional(),
  checkpoint: checkpointSchema.optional(),
  signal: abortSignalSchema.optional(),
  reservation: z.unknown().optional(),
  cwd: path.optional(),
  // `process.env` is no plain object.
  env: z.preprocess((env) => (env === process.env ? { ...env } : env), z.record(variableName, text)).optional(),
};
const onOutput = z.custom((listener) => typeof listener === "function", "expected a function").optional();
const single = { ...common, key: filled.optional(), stdout: path.optional(), stderr: path.optional(), onOutput };
const keyFunction = z.custom((key) => typeof key === "function", "expected a function from an item to its key");

export const OPTIONS: Readonly<Record<Method, z.ZodType>> = {
  submit: z.strictObject(single),
  map: z.strictObject({ ...common, ordered: z.boolean().optional(), key: keyFunction.optional() }),
  exec: z.strictObject({
    ...single,
    reject: z.boolean().optional(),
    init: text.optional(),
    shellOptions: shellOptions.optional(),
    wrapper: z.array(text).min(1).optional(),
  }),
};

/** Checks and prepares options once for each callee, however many tasks repeat them. */
export class Templates {
  readonly #coordinator: Coordinator;
  readonly #plain = new Map<Callee, Template>();
  readonly #checked = new Map<string, Template>();
  readonly #prepared = new Map<string, Prepared>();

  constructor(coordinator: Coordinator) {
    this.#coordinator = coordinator;
  }

  /** Throws `INVALID_TASK` or `NEVER_FITS`. */
  of(method: Method, callee: Callee, options: Omit<ExecOptions, "key"> & { key?: unknown } = NO_OPTIONS): Template {
    if (options === NO_OPTIONS) {
      return this.#plain.get(callee) ?? remember(this.#plain, callee, this.#make(method, callee, options));
    }
    if (typeof options !== "object" || options === null || Array.isArray(options)) check(method, options);
    const { signal, key, reservation, onOutput, ...shared } = options;
    const usual = (signal === undefined || signal instanceof AbortSignal) && (key === undefined || isKey(key, method));
    if (!usual || onOutput !== undefined) check(method, options);

    const id = `${method} ${callee.name} ${spelling(shared)}`;
    const template = this.#checked.get(id) ?? remember(this.#checked, id, this.#make(method, callee, shared));
    if (signal === undefined && reservation === undefined && onOutput === undefined) return template;
    const { needs } = template.prepared.options;
    if (reservation !== undefined && options.uses !== undefined) {
      throw invalidTask("A task with `uses` could leave its reservation idle while it waits. Remove one of the two");
    }
    const held = reservation === undefined ? undefined : reservationOf(reservation, needs, this.#coordinator);
    return { ...template, signal, onOutput, reservation: held };
  }

  #make(method: Method, callee: Callee, options: Omit<ExecOptions, "key">): Template {
    check(method, options);
    const { resources, priority, retries, maxNodeLosses, cwd, env, stdout, stderr, init, wrapper } = options;
    const surrounded = (cwd ?? env ?? stdout ?? stderr) !== undefined;
    const surroundings = surrounded ? { cwd, env: env && { ...env }, stdout, stderr } : undefined;

    const { name = callee.name } = options;
    const [executor, uses] = [options.executor?.slice(), options.uses && { ...options.uses }];
    const id = JSON.stringify([name, resources, executor, uses, priority, retries, maxNodeLosses, options.checkpoint]);
    let prepared = this.#prepared.get(id);
    if (!prepared) {
      const needs = withCheckpoint(parseNeeds(resources ?? {}), checkpointSchema.parse(options.checkpoint ?? false));
      prepared = this.#coordinator.prepare({ name, needs, executor, uses, priority, retries, maxNodeLosses });
      remember(this.#prepared, id, prepared);
    }
    return { callee, prepared, surroundings, init, wrapper: wrapper?.slice(), shellOptions: options.shellOptions };
  }
}

const NO_OPTIONS = {};

function check(method: Method, options: unknown): void {
  parseConfig(OPTIONS[method], options, { keys: "camel", code: "INVALID_TASK", at: ["options"] });
}

function isKey(key: unknown, method: Method): boolean {
  return method === "map" ? typeof key === "function" : typeof key === "string" && key !== "";
}

/** Options that JSON cannot spell are not valid either, and go on to be told why. */
function spelling(options: object): string {
  try {
    return JSON.stringify(options);
  } catch {
    return "";
  }
}

/** Options that differ from task to task must not pile up. */
function remember<Key, Value>(cache: Map<Key, Value>, key: Key, value: Value): Value {
  if (cache.size >= MOST_CACHED) cache.clear();
  cache.set(key, value);
  return value;
}
