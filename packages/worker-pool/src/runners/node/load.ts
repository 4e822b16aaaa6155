import { existsSync, readFileSync } from "node:fs";
import Module, { createRequire, isBuiltin, register } from "node:module";
import { basename, join } from "node:path";
import { fileURLToPath, pathToFileURL } from "node:url";
import type { Code } from "@blockyard/core/protocol";

export type Callable = (...args: unknown[]) => unknown;

/** Code that is ready to call, or what was thrown in loading it. */
export type Loaded =
  | { readonly code: Code; readonly call: Callable }
  | { readonly code: Code; readonly call?: undefined; readonly error: unknown };

/** Compilers put these into the text of a function: esbuild and tsx the first, and Vitest the second. */
const HELPERS = [
  'const __name = (target, value) => Object.defineProperty(target, "name", { value, configurable: true });',
  "const __vite_ssr_dynamic_import__ = (name) => import(name);",
].join(" ");

interface Compilable extends Module {
  _compile(source: string, filename: string): void;
}

/** The function is compiled as if it stood in a file of the working directory, which is where it imports from. */
export function loadFunction(source: string, workDir: string): Loaded {
  const code = { type: "inline", source } as const;
  const compile = (expression: string): Callable => {
    const filename = join(workDir, "[function]");
    const module = new Module(filename) as Compilable;
    Object.assign(module, { filename, paths: createRequire(filename).resolve.paths("package") });
    module._compile(`"use strict"; ${HELPERS} module.exports = ${expression};`, filename);
    return module.exports;
  };
  try {
    return { code, call: compile(`(${source}\n)`) };
  } catch (error) {
    try {
      // The text of a method, such as `add(a, b) {}`, makes sense only inside an object.
      return { code, call: compile(`Object.values({ ${source}\n})[0]`) };
    } catch {
      return { code, error };
    }
  }
}

export async function loadModule(code: Code & { type: "module" }, workDir: string): Promise<Loaded> {
  // It is staged beside this program, which a node may reach by another path than the coordinator does.
  const path = existsSync(code.path) ? code.path : fileURLToPath(new URL(basename(code.path), import.meta.url));
  const url = pathToFileURL(path).href;
  const bases = [code.resolveFrom, workDir].map((folder) => pathToFileURL(join(folder, "[module]")).href);
  try {
    process.setSourceMapsEnabled(true);
    if (importsPackages(readFileSync(path, "utf8"))) register(RESOLVE_HOOK, { data: { url, bases } });
    // A bundle takes hold of this as it starts, for the CommonJS that is in it.
    Reflect.set(globalThis, "require", requireFrom(bases));
    const exports = await import(url);
    const call: unknown = exports[code.exportName] ?? exports.default?.[code.exportName];
    if (typeof call === "function") return { code, call: call as Callable };
    return { code, error: new Error(`The module exports no function named "${code.exportName}"`) };
  } catch (error) {
    return { code, error };
  } finally {
    Reflect.deleteProperty(globalThis, "require");
  }
}

/** A hook costs a thread, so it is registered only where it may be needed. */
function importsPackages(bundle: string): boolean {
  const imports = bundle.matchAll(/\b(?:from|import)\s*\(?\s*"([^"\n]+)"|\bimport\((?!")/g);
  return [...imports].some(([, name = ""]) => !isBuiltin(name));
}

const RESOLVE_HOOK = `data:text/javascript,${encodeURIComponent(`
  const basesOf = new Map();
  export const initialize = ({ url, bases }) => void basesOf.set(url, bases);
  export async function resolve(name, context, next) {
    const [first, second] = basesOf.get(context.parentURL) ?? [];
    if (!first) return next(name, context);
    const from = async (parentURL) => next(name, { ...context, parentURL });
    return from(first).catch(() => from(second));
  }`)}`;

function requireFrom(bases: readonly string[]): NodeJS.Require {
  const [first, second] = bases.map((base) => createRequire(base)) as [NodeJS.Require, NodeJS.Require];
  const owner = (name: string): NodeJS.Require => {
    try {
      first.resolve(name);
      return first;
    } catch {
      return second;
    }
  };
  const resolve = (name: string): string => owner(name).resolve(name);
  return Object.assign((name: string): unknown => owner(name)(name), first, { resolve }) as NodeJS.Require;
}
