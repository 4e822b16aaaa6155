import type { Rows } from "./rows.js";
import type { TaskSpec } from "./spec.js";
import { compileTemplate } from "./template.js";
import type { Definition, KeyPath, Refuse } from "./types.js";

type Expand<T> = (row: number) => T;

/** Checks every template of a task, and gives the function that fills them in for a row. */
export function definitionsOf(spec: TaskSpec, rows: Rows, refuse: Refuse): (row: number) => Definition {
  const compile = (path: KeyPath, text: string): Expand<string> =>
    compileTemplate(text, rows, (message) => refuse(path, message)).expand;
  const path = (key: "cwd" | "stdout" | "stderr"): Expand<string> | undefined => {
    const text = spec[key];
    if (text === undefined) return undefined;
    if (/^~(\/|$)/.test(text)) refuse([key], "~ is not expanded here. Write the whole path, or a relative one");
    if (key !== "cwd" && text.endsWith("/")) refuse([key], "names a folder. Add the name of a file");
    return compile([key], text);
  };
  const list = (key: string, texts: readonly string[]): Expand<string[]> => {
    const words = texts.map((text, index) => compile([key, index], text));
    return (row) => words.map((word) => word(row));
  };

  const variables = Object.entries(spec.env ?? {})
    .sort(([one], [other]) => (one < other ? -1 : 1))
    .map(([name, text]) => {
      const problem = variableProblem(name, rows);
      return { name, expand: problem ? refuse(["env", name], problem) : compile(["env", name], text) };
    });
  const runOf = ({ run, commands }: TaskSpec): Expand<Definition["run"]> => {
    if (Array.isArray(run)) return list("run", run);
    // A script is never expanded: bash reads the parameters from its environment.
    if (commands === undefined) return () => run;
    const line = rows.reader("command");
    return (row) => String(line(row));
  };
  const run = runOf(spec);
  const wrapper = spec.wrapper && list("wrapper", spec.wrapper);
  const [cwd, stdout, stderr] = [path("cwd"), path("stdout"), path("stderr")];
  const params = Object.keys(rows.params.given).length > 0 ? rows.params.given : undefined;

  // Fingerprints are made of this, keys in this order.
  return (row) => ({
    run: run(row),
    call: spec.call,
    init: spec.init,
    wrapper: wrapper?.(row),
    env:
      variables.length > 0 ? Object.fromEntries(variables.map(({ name, expand }) => [name, expand(row)])) : undefined,
    cwd: cwd?.(row),
    stdout: stdout?.(row),
    stderr: stderr?.(row),
    shellOptions: spec.shellOptions,
    params,
    value: spec.value,
    python: spec.python,
  });
}

function variableProblem(name: string, rows: Rows): string | undefined {
  if (!/^[A-Za-z_]\w*$/.test(name)) return "a variable's name takes letters, digits and _. Rename it";
  if (name.startsWith("BLOCKYARD_")) return "Blockyard sets the BLOCKYARD_ variables itself. Use another name";
  return rows.has(name) ? "a parameter already sets this variable. Use another name" : undefined;
}
