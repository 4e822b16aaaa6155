// The functions of a Python file, as `load` gives them.
import { invalidTask } from "@blockyard/core";
import { parseConfig } from "@blockyard/core/config";
import type { Settled } from "@blockyard/core/engine";
import { isPickle, sharedInPickle, toPickle, type Work, withoutView } from "@blockyard/core/protocol";
import { type Coordinator, pythonFunction, pythonModules, SharedValue } from "@blockyard/runtime";
import * as z from "zod";
import type { Bundle } from "../bundle/bundle.js";
import { isPython, modulesOf } from "../bundle/python-modules.js";
import { Handle } from "./shared.js";
import type { LoadOptions } from "./types.js";

export type PythonFunction = Pick<Work<"python">, "callable" | "interpreter">;

const text = z.string().regex(/^[^\0]+$/, "is empty, or holds a NUL character");
const loadSchema = z.strictObject({ python: text.optional(), init: text.optional() });

/** By its promise, each Python task's value as it was pickled. The program itself gets only a view of it. */
const wholeValues = new WeakMap<object, Uint8Array | SharedValue>();

export function checkLoadOptions(options: unknown = {}, path: string): LoadOptions {
  const checked = parseConfig(loadSchema, options, { keys: "camel", code: "INVALID_TASK", at: ["options"] });
  if (isPython(path) || (checked.python ?? checked.init) === undefined) return checked;
  throw invalidTask("`python` and `init` are for a Python file. Set up the nodes for this one with `workerInit`");
}

export function definePython(
  coordinator: Coordinator,
  bundle: Bundle,
  { python, init }: LoadOptions,
): (name: string) => PythonFunction {
  const modules = modulesOf(bundle);
  const interpreter = { program: python, init, modules: pythonModules(modules) };
  coordinator.hold(interpreter.modules);
  return (name) => {
    const callable = pythonFunction(modules[0], name, false);
    coordinator.hold(callable);
    return { callable, interpreter };
  };
}

export function keepWholeValue(promise: object, { value }: Settled): void {
  if (isPickle(value)) wholeValues.set(promise, value);
}

/** In place of the value of each promise that was a Python task's, that value as Python had it. */
export function withWholeValues(values: readonly unknown[], promises: readonly unknown[]): unknown[] {
  return values.map((value, index) => {
    const promise = promises[index] as object;
    const whole = wholeValues.get(promise);
    if (!whole || whole instanceof SharedValue) return whole ?? value;
    const shared = new SharedValue(withoutView(whole));
    wholeValues.set(promise, shared);
    return shared;
  });
}

export function pythonWork({ callable, interpreter }: PythonFunction, values: readonly unknown[]): Work<"python"> {
  let shared: Record<string, SharedValue> | undefined;
  const args = toPickle([values, null], (value) => {
    const pickle = value instanceof Handle ? value.pickle : value;
    if (!(pickle instanceof SharedValue)) return undefined;
    shared ??= {};
    shared[pickle.id] = pickle;
    return sharedInPickle(pickle.id);
  });
  return { kind: "python", callable, interpreter, args, shared, view: true };
}
