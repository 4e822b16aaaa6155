// The run file's `params`. An entry is given exactly those that are in its fingerprint, so none can make it stale.
import { shorten } from "@blockyard/core";
import { parameterRemedy } from "./names.js";
import { type EntryParams, NO_PARAMS, type Source } from "./rows.js";
import type { TaskSpec } from "./spec.js";
import { namesReadBy } from "./template.js";
import type { Group, Refuse } from "./types.js";

export type Params = ReadonlyMap<string, string>;

// Fingerprints depend on these patterns: a change to one runs some users' tasks again.

/** A variable, or a word that is no part of a path, an option or a format, as in `printenv name`. */
const NAME = /(?<=\$\{?#?)\w+|(?<![\w./%\\-])\w+(?![\w./-])/g;
/** Signs of code that is not in the run file, and that may read any variable. */
const OTHER_CODE = [
  // An interpreter, or a program that passes the whole environment on.
  /(?<![\w.-])(?:python[\d.]*|pypy\d?|ipython|jupyter|papermill|torchrun|accelerate|uv|pixi|poetry|R|Rscript|quarto)(?![\w./-])/,
  /(?<![\w.-])(?:julia|node|deno|bun|npm|npx|perl|ruby|php|lua|tclsh|java|matlab|octave|gnuplot|(?:ba|z|k|da|t?c)?sh)(?![\w./-])/,
  /(?<![\w.-])(?:make|snakemake|nextflow|apptainer|singularity|source|eval|env|printenv|envsubst|ENVIRON|PATH)(?![\w./-])/,
  // A script, by its ending.
  /\.(?:py|sh|bash|[rR]|jl|pl|rb|[cm]?[jt]s|m|awk|tcl|lua|exe|x)(?![\w./-])/,
  // A command that is a path, a variable or the dot.
  /(?:^|[;&|{`]|(?<!\()\(|\b(?:then|do|else|if|while|time|exec|nice|nohup)\s)[ \t]*(?:\w+=\S{0,200}[ \t]+)*["']?(?:\$|\.\s|[\w.~-]*\/)/m,
  // A launcher, or a path from here, anywhere.
  /(?<![\w.-])(?:srun|mpirun|mpiexec|timeout|xargs|parallel)\s|(?:^|[\s"'])\.\/|\$\{!/,
];

/** `sources` are those of the entry's rows. */
export function paramsOf(spec: TaskSpec, sources: readonly Source[], all: Params, refuse: Refuse): EntryParams {
  const names = [...all.keys()].sort();
  const unknown = spec.params?.find((name) => !all.has(name));
  if (unknown) refuse(["params"], `the file's \`params\` has no ${unknown}. ${paramsRemedy(unknown, names)}`);
  if (all.size === 0) return NO_PARAMS;
  for (const { label, names: own } of sources) {
    const clash = own.find((name) => all.has(name));
    if (clash) refuse([], `both \`params\` and ${label} give the parameter ${clash}. Rename one`);
  }

  // A program whose files are named after a parameter has to know it.
  const paths = [spec.inputs, spec.outputs, spec.stdout, spec.stderr, spec.cwd].join();
  const named = new Set([...(spec.params ?? []), ...namesReadBy(paths)]);
  let hasOtherCode = spec.call !== undefined;
  for (const script of scriptsOf(spec, sources)) {
    // In arithmetic, `a/b-c` is three variables.
    for (const word of script.match(script.includes("((") ? /\w+/g : NAME) ?? []) if (all.has(word)) named.add(word);
    hasOtherCode ||= OTHER_CODE.some((pattern) => pattern.test(script.replaceAll("\\\n", " ")));
  }
  const unnamed = hasOtherCode && !spec.params ? names.filter((name) => !named.has(name)) : [];
  const given = names.filter((name) => named.has(name) || unnamed.includes(name));
  return { all, given: Object.fromEntries(given.map((name) => [name, all.get(name) as string])), unnamed };
}

function* scriptsOf({ run, init, wrapper, commands }: TaskSpec, sources: readonly Source[]): Generator<string> {
  for (const text of [run, init, wrapper]) if (text) yield typeof text === "string" ? text : text.join(" ");
  const lines = commands === undefined ? undefined : sources.findLast(({ ownName }) => ownName === "command");
  for (let index = 0; lines && index < lines.count; index++) yield String(lines.value(index, 0));
}

export function paramsRemedy(name: string, names: readonly string[]): string {
  return names.length > 0 ? parameterRemedy(name, names) : "Add it at the top of the file: params: { NAME: VALUE }";
}

/** Said before the first run, since giving an entry fewer parameters changes it too. `read`: every `$name` in the file. */
export function adviseParams(groups: readonly Group[], read: ReadonlySet<string>): string[] {
  const wide = groups.filter(({ rows }) => rows.params.unnamed.length > 0 && rows.params.all.size > 1);
  const notices: string[] = [];
  if (wide.length > 0) {
    const tasks = shorten(wide.map(({ name }) => name).join(", "), 200);
    const names = shorten([...new Set(wide.flatMap(({ rows }) => rows.params.unnamed))].join(" or "), 200);
    notices.push(
      `The code of ${tasks} may read any of \`params\`, so changing ${names} runs it again. To avoid that, ` +
        "list under the task those that it reads, before the first run: params: [NAME, ...]",
    );
  }
  for (const name of groups[0]?.rows.params.all.keys() ?? []) {
    if (read.has(name) || groups.some(({ rows }) => Object.hasOwn(rows.params.given, name))) continue;
    notices.push(`No task is given ${name}. If a program reads it as a variable, add params: [${name}] to its task.`);
  }
  return notices;
}
