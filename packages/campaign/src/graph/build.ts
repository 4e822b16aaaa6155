import { formatCount } from "@blockyard/core";
import { classesOf } from "./classes.js";
import { checkMpi, checkScript, type Inherited, pointOutBraces } from "./command-checks.js";
import { declarationsOf } from "./declared.js";
import { checkDeclared } from "./declared-checks.js";
import { definitionsOf } from "./definition.js";
import { keysFor } from "./identity.js";
import { joinRows, orderTasks } from "./joins.js";
import { LIMITS } from "./limits.js";
import { parameterRemedy } from "./names.js";
import { checkOutputs } from "./outputs.js";
import { type Params, paramsOf } from "./params.js";
import { Rows, type Source } from "./rows.js";
import { adviseKey, sizeColumns } from "./size-columns.js";
import type { TaskSpec } from "./spec.js";
import type { Campaign, Group, Refuse } from "./types.js";
import { looseNamesOf, watchedOf } from "./watched.js";

interface CampaignInput {
  readonly tasks: Readonly<Record<string, TaskSpec>>;
  /** Each task's own sources, already read. What it takes through `each` is not among them. */
  readonly sources: ReadonlyMap<string, readonly Source[]>;
  /** With `--set` applied. */
  readonly params?: Params;
  readonly workDir: string;
  /** The run file and the files that it names. */
  readonly inputs: readonly string[];
  readonly inherited: Inherited;
  refuseFor(name: string): Refuse;
}

/** Which tasks an entry makes, and the parameters that tell them apart. */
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
    const define = definitionsOf(spec, rows, refuse);
    const group: Group = {
      name,
      rows,
      define,
      watch: watchedOf(spec, rows, define),
      looseNames: looseNamesOf(spec, rows, keyNames),
      declare: declarationsOf(spec, rows, refuse),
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
      ...checkScript(group, spec, input.inherited, refuse),
      ...pointOutBraces(group, spec),
      ...adviseKey(group, spec, keyNames),
    );
    checkMpi(group, spec, refuse);
    groups.set(name, group);
  }
  checkOutputs([...groups.values()], input, refuseFor);
  checkDeclared([...groups.values()], input, refuseFor);
  return { groups: [...groups.values()], notices };
}

function shapesOf({ tasks, sources, params = new Map(), refuseFor }: CampaignInput): Map<string, Shape> {
  const shapes = new Map<string, Shape>();
  let total = 0;
  for (const name of orderTasks(tasks, "each", refuseFor)) {
    const { each, key } = tasks[name] as TaskSpec;
    const refuse = refuseFor(name);
    const taken = each === undefined ? undefined : shapes.get(each);
    const own = sources.get(name) ?? [];
    const all = [...(taken?.rows.sources ?? []), ...own];
    checkNames(all, refuse);
    const rows = new Rows(all, paramsOf(tasks[name] as TaskSpec, all, params, refuse));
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
