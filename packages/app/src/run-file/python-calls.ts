import type { PythonCode } from "@blockyard/campaign";
import { likelyName } from "@blockyard/core/config";
import { type Coordinator, pythonFunction, pythonModules, type SharedValue } from "@blockyard/runtime";
import type { Bundle } from "../bundle/bundle.js";
import { isPython, modulesOf } from "../bundle/python-modules.js";
import type { Call } from "./calls.js";

/** A function can be made in too many ways to list, so only a name that the file never mentions is refused. */
export function pythonCallProblem(module: string, bundle: Bundle, name: string | undefined): string | undefined {
  const [{ source }] = modulesOf(bundle);
  const words: readonly string[] = source.match(/\p{ID_Continue}+/gu) ?? [];
  if (name !== undefined && (words.includes(name) || /\bimport\s*\*/.test(source))) return undefined;
  const defined = [...source.matchAll(/^(?:async +)?def +(\p{ID_Continue}+)/gmu)].map(([, word = ""]) => word);
  const likely = (name && likelyName(name, defined)) ?? (defined.length === 1 ? defined[0] : undefined);
  const listed = defined.length > 0 ? `It defines ${defined.join(", ")}` : "Define one, or start a script with `run`";
  const problem = name === undefined ? "add the function's name after a #" : `${module} has no function named ${name}`;
  return `${problem}. ${likely ? `Did you mean ${module}#${likely}?` : listed}`;
}

/**
 * By task name. Each is shipped with the modules of all the others, under its own where names clash. So a value whose
 * class another task's file defines can be read, and tasks share their workers.
 */
export function definePythonCalls(calls: ReadonlyMap<string, Call>, coordinator: Coordinator): Map<string, PythonCode> {
  const inPython = [...calls].filter(([, { module }]) => isPython(module));
  const bundles = new Map(inPython.map(([, { bundle }]) => [bundle.text, modulesOf(bundle)]));
  const all = [...bundles.values()].flat();
  const shipped = new Map<string, SharedValue>();
  const byId = new Map<string, SharedValue>();
  for (const [text, own] of bundles) {
    const modules = pythonModules([...new Map([...all, ...own].map((module) => [module.name, module])).values()]);
    if (!byId.has(modules.id)) byId.set(modules.id, modules);
    shipped.set(text, byId.get(modules.id) ?? modules);
  }
  for (const modules of byId.values()) coordinator.hold(modules);
  return new Map(
    inPython.map(([name, { bundle, exportName }]) => {
      const callable = pythonFunction(modulesOf(bundle)[0], exportName, true);
      coordinator.hold(callable);
      return [name, { callable, modules: shipped.get(bundle.text) as SharedValue }];
    }),
  );
}
