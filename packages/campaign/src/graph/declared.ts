import { escapePattern, isPattern } from "@blockyard/core/protocol";
import type { Rows } from "./rows.js";
import type { TaskSpec } from "./spec.js";
import { compileTemplate } from "./template.js";
import type { Group, Refuse } from "./types.js";

const IS_UNTIDY = /(?:^|\/)\.\/|\/\/|\/\.?$/;

/** One spelling for one path. `..` stays, since it may follow a link. */
export function tidyPath(path: string): string {
  if (!IS_UNTIDY.test(path)) return path;
  const parts = path.split("/").filter((part) => part !== "" && part !== ".");
  return path.startsWith("/") ? `/${parts.join("/")}` : parts.join("/") || ".";
}

/** The nearest of the path and the folders above it that passes the test. */
export function findAtOrAbove(path: string, test: (path: string) => boolean): string | undefined {
  for (let end = path.length; end > 0; end = path.lastIndexOf("/", end - 1)) {
    const part = path.slice(0, end);
    if (test(part)) return part;
  }
  return undefined;
}

/** Checks a task's `inputs` and `outputs`, and gives the function that fills them in for a row. */
export function declarationsOf(spec: TaskSpec, rows: Rows, refuse: Refuse): Group["declare"] {
  if (!spec.inputs?.length && !spec.outputs?.length) return undefined;
  const list = (key: "inputs" | "outputs"): ((row: number) => string[]) => {
    const templates = (spec[key] ?? []).map((text, index) => {
      const refusePath = (message: string): never => refuse([key, index], message);
      if (/^~(\/|$)/.test(text)) refusePath("~ is not expanded here. Write the whole path, or a relative one");
      const braced = /(?<!\$)\{(\w+)\}/.exec(text)?.[1];
      if (braced) refusePath(`{${braced}} is not filled in here. For a parameter, write \${${braced}}`);
      if (key === "outputs" && /[*?]/.test(text)) {
        refusePath("an output is a file or a folder, not a pattern. Name each file, or a folder of the task's own");
      }
      const quote = key === "inputs" && isPattern(text) ? escapePattern : undefined;
      return compileTemplate(text, rows, refusePath, quote).expand;
    });
    return (row) => {
      // A path that is only an empty cell is one that this row does not have.
      const paths = templates.map((expand) => tidyPath(expand(row))).filter((path) => path !== "");
      return paths.length > 1 ? [...new Set(paths)] : paths;
    };
  };
  const [inputs, outputs] = [list("inputs"), list("outputs")];
  return (row, only) => ({
    inputs: only === "outputs" ? [] : inputs(row),
    outputs: only === "inputs" ? [] : outputs(row),
  });
}
