import { basename } from "node:path";
import { fileURLToPath } from "node:url";
import { BlockyardError, invalidTask } from "@blockyard/core";
import type { Coordinator } from "@blockyard/runtime";
import { bundleModule } from "../bundle/bundle.js";
import { isPython } from "../bundle/python-modules.js";
import { checkLoadOptions, definePython, type PythonFunction } from "./python.js";

/** What a task runs, as far as many tasks have it in common. */
export interface Callee {
  /** Unique in a yard, since tasks of one name are taken to be of similar length. */
  readonly name: string;
  /** The `code` of its `CallWork`. Commands and Python functions have none. */
  readonly code?: number;
  readonly python?: PythonFunction;
  /** A keyed task runs again once this differs. */
  readonly definition: string;
}

type Remote = (...args: unknown[]) => Promise<unknown>;

/** The functions that `load` has given out, in any yard. */
const loaded = new WeakMap<object, { readonly owner: Callees; readonly callee: Callee }>();

/** Names the functions and programs of one yard, and makes each function known to the coordinator once. */
export class Callees {
  readonly #coordinator: Coordinator;
  readonly #bySource = new Map<string, Callee>();
  readonly #byProgram = new Map<string, Callee>();
  readonly #byOrigin = new Map<string, Callee>();
  readonly #uses = new Map<string, number>();
  #last: { readonly fn: unknown; readonly callee: Callee } | undefined;

  constructor(coordinator: Coordinator) {
    this.#coordinator = coordinator;
  }

  ofFunction(fn: unknown): Callee {
    if (!this.#last || this.#last.fn !== fn) this.#last = { fn, callee: this.#lookUp(fn) };
    return this.#last.callee;
  }

  ofCommand(command: string | readonly string[]): Callee {
    const program = programOf(command);
    const known = this.#byProgram.get(program);
    if (known) return known;
    const callee = { name: this.#distinct(program), definition: "" };
    this.#byProgram.set(program, callee);
    return callee;
  }

  /** A function that a Python client pickles. It keeps its name however the variables that it carries change. */
  ofPython(name: string, origin: string): Callee {
    const id = `${name} ${origin}`;
    const callee = this.#byOrigin.get(id) ?? { name: this.#distinct(name), definition: "" };
    this.#byOrigin.set(id, callee);
    return callee;
  }

  /** Gives a function for each export, which `submit` and `map` know again. Calling one calls `submit`. */
  async load(
    module: string | URL,
    options: unknown,
    submit: (fn: Remote, args: unknown[]) => Promise<unknown>,
  ): Promise<object> {
    const path = pathOf(module);
    const environment = checkLoadOptions(options, path);
    const bundle = await bundleModule(path);
    const pythonOf = isPython(path) ? definePython(this.#coordinator, bundle, environment) : undefined;
    const codeOf = pythonOf ? undefined : await this.#coordinator.defineModule(bundle.text, bundle.resolveFrom);
    const functions: Record<string, Remote> = {};
    const define = (name: string): Remote => {
      const remote: Remote = (...args) => submit(remote, args);
      const definition = `${basename(path)}#${name}`;
      const callee = { name: this.#distinct(name), code: codeOf?.(name), python: pythonOf?.(name), definition };
      loaded.set(remote, { owner: this, callee });
      functions[name] = Object.defineProperty(remote, "name", { value: name });
      return remote;
    };
    // An export named `then` would be called by the `await` on `load`.
    const isExport = (name: string | symbol): name is string => typeof name === "string" && name !== "then";
    for (const name of bundle.exports?.filter(isExport) ?? []) define(name);
    if (bundle.exports) return functions;
    return new Proxy(functions, {
      get: (_, name) => Reflect.get(functions, name) ?? (isExport(name) ? define(name) : undefined),
    });
  }

  #lookUp(fn: unknown): Callee {
    if (typeof fn !== "function") {
      throw invalidTask(`Expected a function to call, not ${notAFunction(fn)}`);
    }
    const shipped = loaded.get(fn);
    if (shipped?.owner === this) return shipped.callee;
    if (shipped) throw invalidTask(`${fn.name} was loaded by another yard. Load its module with this one`);

    const source = Function.prototype.toString.call(fn);
    const known = this.#bySource.get(source);
    if (known) return known;
    if (/\{\s*\[native code\]\s*\}$/.test(source)) {
      const remedy = "Wrap it, as in (x) => Math.sqrt(x), or export it from a module and `load` that";
      throw invalidTask(`${fn.name || "The function"} is built in or bound, so it has no source to send. ${remedy}`);
    }
    const code = this.#coordinator.defineFunction(source);
    const callee = { name: this.#distinct(fn.name || "anonymous"), code, definition: source };
    this.#bySource.set(source, callee);
    return callee;
  }

  #distinct(name: string): string {
    const uses = (this.#uses.get(name) ?? 0) + 1;
    this.#uses.set(name, uses);
    return uses === 1 ? name : `${name}#${uses}`;
  }
}

function notAFunction(value: unknown): string {
  if (value === undefined) return "undefined. If it comes from `load`, await that, and check the export's name";
  if (typeof value === "string") return "a string. For a command, use `exec`";
  if (Array.isArray(value)) return "a list. The function comes first; for a command, use `exec`";
  return `${typeof value}. Pass the function itself and not its result, as in submit(fn, [a, b])`;
}

/** Only a name, so shell text is read roughly: its first word that is no assignment. */
function programOf(command: string | readonly string[]): string {
  const word =
    typeof command === "string"
      ? /^(?:\s*\w+=\S*\s)*[\s("']*([\w./+-]+)/.exec(command.slice(0, 1000))?.[1]
      : command[0];
  return basename(word ?? "") || "bash";
}

function pathOf(module: string | URL): string {
  if (typeof module === "string" && !module.startsWith("file:")) return module;
  if (String(module).startsWith("file:")) return fileURLToPath(module);
  const example = 'new URL("./tasks.ts", import.meta.url)';
  throw new BlockyardError("LOAD_FAILED", `\`load\` takes the path or file URL of a module, such as ${example}`);
}
