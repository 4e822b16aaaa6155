// Finds the commands that would fail on every row, before any block is paid for.
import { messageOf } from "@blockyard/core";
import { checkMpiCommand } from "@blockyard/core/providers";
import { nameOfHeading } from "./names.js";
import { loadsVariables, unsetNames } from "./script-names.js";
import type { TaskSpec } from "./spec.js";
import { unknownNameRemedy } from "./template.js";
import type { Group, Refuse } from "./types.js";

/** Where else a task's variables may come from. */
export interface Inherited {
  /** Every `worker_init`. */
  readonly setUp: string;
  /** The coordinator's own variables. */
  readonly names: readonly string[];
}

/** A misspelt parameter in a script is refused, or only pointed out where something else could set the variable. */
export function checkScript({ name, rows }: Group, spec: TaskSpec, inherited: Inherited, refuse: Refuse): string[] {
  const { run, init = "", env = {}, wrapper } = spec;
  const early = unsetNames(init, inherited.setUp).find((variable) => rows.has(variable));
  if (early) refuse(["init"], `runs once for many tasks, so $${early} is not set there. Use it in \`run\``);
  if (typeof run !== "string") return [];

  const setUp = `${inherited.setUp}\n${init}`;
  const names = [...rows.names, ...rows.params.all.keys()];
  const known = new Set([...names, ...Object.keys(env), ...inherited.names]);
  const allowsUnset = /\+\w*(u|o nounset)/.test(spec.shellOptions ?? "");
  const mayBeSet = wrapper !== undefined || allowsUnset || loadsVariables(`${setUp}\n${run}`);
  const notices: string[] = [];
  for (const variable of unsetNames(run, setUp).filter((one) => !known.has(one))) {
    // Capitals are the environment's, unless they spell a parameter as its heading does.
    const isCapital = /^[A-Z]/.test(variable);
    const meant = nameOfHeading(variable);
    if (isCapital && !rows.has(meant)) continue;
    const remedy = isCapital ? `Names are lower case: write $${meant}` : unknownNameRemedy(variable, names);
    const problem = `no parameter is named ${variable}. ${remedy}`;
    if (!mayBeSet && variable !== variable.toUpperCase()) {
      refuse(["run"], `${problem}. For a variable that is set elsewhere, write \${${variable}?}`);
    }
    notices.push(`Task ${name} reads $${variable}, but ${problem}.`);
  }
  return notices;
}

/** The variable is set only where there is something that it could list. */
export function checkNeededFiles({ joins }: Group, { run }: TaskSpec, refuse: Refuse): void {
  if (typeof run !== "string" || !/\$\{?BLOCKYARD_NEEDED_FILES\b(?!:?[-+])/.test(run)) return;
  const needed = joins.filter(({ orderOnly }) => !orderOnly).map(({ upstream }) => upstream);
  if (needed.some(({ hasOutputs }) => hasOutputs)) return;
  const remedy = needed[0] ? `Add \`outputs\` to ${needed[0].name}` : "Add `needs`, without `order_only`";
  refuse(["run"], `$BLOCKYARD_NEEDED_FILES lists the \`outputs\` of the needed tasks, and there are none. ${remedy}`);
}

/** `files` and other tools write a parameter as `{name}`. Only a note, since awk and Python have such braces too. */
export function pointOutBraces({ name, rows }: Group, { run, cwd, env }: TaskSpec): string[] {
  const braced = JSON.stringify([run, cwd, env]).match(/(?<=(?<!\$)\{)\w+(?=\})/g);
  const parameter = braced?.find((word) => rows.has(word));
  if (!parameter) return [];
  return [`Task ${name} has {${parameter}}, which stays as it is. For the value, write \${${parameter}}.`];
}

/** Each line of `commands` is a script of its own. Otherwise one row stands for its class. */
export function checkMpi({ rows, classes, classOf, define }: Group, { commands }: TaskSpec, refuse: Refuse): void {
  if (rows.count === 0 || classes.every(({ options }) => !options.needs.mpi)) return;
  for (const row of commands === undefined ? classes.map(({ firstRow }) => firstRow) : Array(rows.count).keys()) {
    const mpi = classes[classOf(row)]?.options.needs.mpi;
    try {
      if (mpi) checkMpiCommand(define(row).run ?? "", mpi.manual);
    } catch (error) {
      if (commands === undefined) refuse(["run"], messageOf(error));
      refuse(["commands"], `${rows.describe(row, [])}: ${messageOf(error)}`);
    }
  }
}
