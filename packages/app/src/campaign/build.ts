import { formatCount } from "@blockyard/core/config/units";
import { messageOf } from "@blockyard/core/errors";
import { checkMpiCommand } from "@blockyard/core/mpi/command";
import { classesOf } from "./classes.js";
import { definitionsOf } from "./definition.js";
import { keysFor } from "./identity.js";
import { joinRows, orderTasks } from "./joins.js";
import { LIMITS } from "./limits.js";
import { nameOfHeading, parameterRemedy } from "./names.js";
import { checkOutputs } from "./outputs.js";
import { Rows, type Source } from "./rows.js";
import { loadsVariables, unsetNames } from "./script-names.js";
import { adviseKey, sizeColumns } from "./size-columns.js";
import type { TaskSpec } from "./spec.js";
import { unknownNameRemedy } from "./template.js";
import type { Campaign, Group, Refuse } from "./types.js";

export interface CampaignInput {
  readonly tasks: Readonly<Record<string, TaskSpec>>;
  /** Each task's own sources, already read. What it takes through `each` is not among them. */
  readonly sources: ReadonlyMap<string, readonly Source[]>;
  readonly workDir: string;
  /** The run file and the files that it names. */
  readonly inputs: readonly string[];
  /** What tasks may inherit: every `worker_init`, and the names of the coordinator's variables. */
  readonly inherited: { readonly setUp: string; readonly names: readonly string[] };
  refuseFor(name: string): Refuse;
}

interface Shape {
  readonly rows: Rows;
  readonly keyNames: readonly string[];
}

/** Makes every check that needs no executor. Beyond its sources, a campaign holds only a few numbers per task. */
export function buildCampaign(input: CampaignInput): Campaign {
  const { tasks, refuseFor } = input;
  const order = orderTasks(tasks, "needs", refuseFor);
  const shapes = shapesOf(input);
  const sizesOf = sizeColumns(Object.values(tasks));
  const groups = new Map<string, Group>();
  const notices: string[] = [];
  for (const name of order) {
    const spec = tasks[name] as TaskSpec;
    const { rows, keyNames } = shapes.get(name) as Shape;
    const refuse = refuseFor(name);
    const needs = spec.needs ?? [];
    const group: Group = {
      name,
      rows,
      define: definitionsOf(spec, rows, refuse),
      ...classesOf(name, spec, rows, refuse),
      keyOf: keysFor(name, rows, keyNames),
      sizeNames: sizesOf(spec, rows),
      allowFailedNeeds: spec.allowFailedNeeds ?? false,
      joins: needs.map((need, index) => {
        const refuseNeed = (message: string): never => refuse(["needs", index], message);
        if (needs.findIndex(({ task }) => task === need.task) < index) refuseNeed("is listed twice. Remove one");
        return joinRows(rows, groups.get(need.task) as Group, need, refuseNeed);
      }),
    };
    notices.push(
      ...checkScript(name, spec, rows, input),
      ...pointOutBraces(name, spec, rows),
      ...adviseKey(name, spec, { ...group, keyNames }),
    );
    checkMpi(group, spec, refuse);
    groups.set(name, group);
  }
  checkOutputs([...groups.values()], input, refuseFor);
  return { groups: [...groups.values()], notices };
}

function shapesOf({ tasks, sources, refuseFor }: CampaignInput): Map<string, Shape> {
  const shapes = new Map<string, Shape>();
  let total = 0;
  for (const name of orderTasks(tasks, "each", refuseFor)) {
    const { each, key } = tasks[name] as TaskSpec;
    const refuse = refuseFor(name);
    const taken = each === undefined ? undefined : shapes.get(each);
    const own = sources.get(name) ?? [];
    const all = [...(taken?.rows.sources ?? []), ...own];
    checkNames(all, refuse);
    const rows = new Rows(all);
    total += rows.count;
    if (total > LIMITS.tasks) {
      const count = total < 1e15 ? formatCount(total) : "far too many";
      refuse(
        [],
        `this makes ${count} tasks, over the limit of ${formatCount(LIMITS.tasks)}. Split them over several run files`,
      );
    }
    const unknown = key?.find((column) => !rows.has(column));
    if (unknown) refuse(["key"], `no parameter is named ${unknown}. ${parameterRemedy(unknown, rows.names)}`);
    const keyNames = key ?? [...(taken?.keyNames ?? []), ...own.flatMap((source) => source.names)];
    shapes.set(name, { rows, keyNames: [...new Set(keyNames)] });
  }
  return shapes;
}

function checkNames(sources: readonly Source[], refuse: Refuse): void {
  const givers = new Map<string, string>();
  for (const { names, label } of sources) {
    for (const name of names) {
      if (givers.has(name)) refuse([], `both ${givers.get(name)} and ${label} give the parameter ${name}. Rename one`);
      givers.set(name, label);
    }
  }
  if (givers.size > LIMITS.parameters) {
    refuse(
      [],
      `has ${formatCount(givers.size)} parameters, over the limit of ${formatCount(LIMITS.parameters)}. Remove some`,
    );
  }
}

/** A misspelt parameter in a script is refused, or only pointed out where something else could set the variable. */
function checkScript(name: string, spec: TaskSpec, rows: Rows, { inherited, refuseFor }: CampaignInput): string[] {
  const early = unsetNames(spec.init ?? "", inherited.setUp).find((variable) => rows.has(variable));
  if (early) refuseFor(name)(["init"], `runs once for many tasks, so $${early} is not set there. Use it in \`run\``);
  if (typeof spec.run !== "string") return [];
  const setUp = `${inherited.setUp}\n${spec.init ?? ""}`;
  const known = new Set([...rows.names, ...Object.keys(spec.env ?? {}), ...inherited.names]);
  const unsure = spec.wrapper !== undefined || loadsVariables(`${setUp}\n${spec.run}`);
  return unsetNames(spec.run, setUp)
    .filter((variable) => !known.has(variable))
    .flatMap((variable) => {
      // Capitals are the environment's, unless they spell a parameter as its heading does.
      const capital = /^[A-Z]/.test(variable);
      const meant = nameOfHeading(variable);
      if (capital && !rows.has(meant)) return [];
      const remedy = capital ? `Names are lower case: write $${meant}` : unknownNameRemedy(variable, rows.names);
      const problem = `no parameter is named ${variable}. ${remedy}`;
      if (unsure || variable === variable.toUpperCase()) return `Task ${name} reads $${variable}, but ${problem}.`;
      return refuseFor(name)(["run"], `${problem}. For a variable that is set elsewhere, write \${${variable}?}`);
    });
}

/** `files` and other tools write a parameter as `{name}`. Only a note, since awk and Python have such braces too. */
function pointOutBraces(name: string, { run, cwd, env }: TaskSpec, rows: Rows): string[] {
  const braced = JSON.stringify([run, cwd, env]).match(/(?<=(?<!\$)\{)\w+(?=\})/g);
  const parameter = braced?.find((word) => rows.has(word));
  return parameter
    ? [`Task ${name} has {${parameter}}, which stays as it is. For the value, write \${${parameter}}.`]
    : [];
}

function checkMpi({ rows, classes, classOf, define }: Group, spec: TaskSpec, refuse: Refuse): void {
  const perRow = spec.commands !== undefined;
  if (rows.count === 0 || classes.every(({ options }) => !options.needs.mpi)) return;
  for (const row of perRow ? Array(rows.count).keys() : classes.map(({ firstRow }) => firstRow)) {
    const mpi = classes[classOf(row)]?.options.needs.mpi;
    try {
      if (mpi) checkMpiCommand(define(row).run ?? "", mpi.manual);
    } catch (error) {
      refuse([perRow ? "commands" : "run"], `${perRow ? `${rows.describe(row, [])}: ` : ""}${messageOf(error)}`);
    }
  }
}
