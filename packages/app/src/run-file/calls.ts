import { messageOf } from "@blockyard/core";
import { likelyName } from "@blockyard/core/config";
import type { Bundle } from "../bundle/bundle.js";
import { isPython } from "../bundle/python-modules.js";
import type { RunFile } from "./load.js";
import { pythonCallProblem } from "./python-calls.js";

export interface Call {
  /** As typed. */
  readonly module: string;
  readonly bundle: Bundle;
  readonly exportName: string;
}

/** Bundles the function of each `call` task, by the task's name. Throws `INVALID_CONFIG`. */
export async function bundleCalls({ tasks, inputs, refuseFor }: RunFile): Promise<Map<string, Call>> {
  const calls = new Map<string, Call>();
  for (const [name, { call }] of Object.entries(tasks)) {
    if (call === undefined) continue;
    const refuse = (message: string): never => refuseFor(name)(["call"], message);
    const [, module = call, named] = /^(.+)#([^#/]+)$/.exec(call) ?? [];
    const exportName = named ?? "default";
    if (/\.(?:ipynb|sh|r|jl|m)$/i.test(module)) {
      refuse("is for Python, JavaScript and TypeScript. Start other programs with `run`");
    }
    const bundle = await inputs.bundle(module).catch((error) => refuse(messageOf(error)));
    const problem = isPython(module) && pythonCallProblem(module, bundle, named);
    if (problem) refuse(problem);
    const { exports } = bundle;
    if (exports && !exports.includes(exportName)) {
      const likely = likelyName(exportName, exports) ?? (exports.length === 1 ? exports[0] : undefined);
      const listed = exports.length > 0 ? `It exports ${exports.join(", ")}` : "Export the function";
      refuse(`${module} has no export named ${exportName}. ${likely ? `Did you mean ${module}#${likely}?` : listed}`);
    }
    calls.set(name, { module, bundle, exportName });
  }
  return calls;
}
