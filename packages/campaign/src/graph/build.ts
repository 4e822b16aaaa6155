import { classesOf } from "./classes.js";
import { checkMpi, checkNeededFiles, checkScript, type Inherited, pointOutBraces } from "./command-checks.js";
import { declarationsOf } from "./declared.js";
import { checkDeclared } from "./declared-checks.js";
import { definitionsOf } from "./definition.js";
import { adviseGrouping, keysFor } from "./identity.js";
import { joinRows, orderTasks } from "./joins.js";
import { checkOutputs } from "./outputs.js";
import type { Rows } from "./rows.js";
import { type Shape, type ShapeInput, shapesOf } from "./shapes.js";
import { adviseKey, sizeColumns } from "./size-columns.js";
import type { TaskSpec } from "./spec.js";
import type { Campaign, Group, Join, Matches } from "./types.js";
import { looseNamesOf, watchedOf } from "./watched.js";

interface CampaignInput extends ShapeInput {
  readonly workDir: string;
  /** The run file and the files that it names. */
  readonly inputs: readonly string[];
  readonly inherited: Inherited;
}

/** Makes every check that needs no executor. Beyond its sources, a campaign holds only a few numbers per task. */
export function buildCampaign(input: CampaignInput, matches: Matches = new Map()): Campaign {
  const { tasks, refuseFor } = input;
  const order = orderTasks(tasks, "needs", refuseFor);
  const shapes = shapesOf(input, matches);
  const sizesOf = sizeColumns(Object.values(tasks));
  const groups = new Map<string, Group>();
  const notices: string[] = [];
  for (const name of order) {
    const spec = tasks[name] as TaskSpec;
    const { rows, keyNames, searches } = shapes.get(name) as Shape;
    const refuse = refuseFor(name);
    const needs = spec.needs ?? [];
    const define = definitionsOf(spec, rows, refuse);
    const joinsOf = (ours: Rows): Join[] =>
      needs.flatMap((need, index) => {
        const refuseNeed = (message: string): never => refuse(["needs", index], message);
        if (needs.findIndex(({ task }) => task === need.task) < index) refuseNeed("is listed twice. Remove one");
        return joinRows(ours, groups.get(need.task) as Group, need, refuseNeed);
      });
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
      hasOutputs: Boolean(spec.outputs?.length),
      allowFailedNeeds: spec.allowFailedNeeds ?? false,
      joins: joinsOf(rows),
      searches: searches && { ...searches, joins: joinsOf(searches.rows) },
    };
    notices.push(
      ...checkScript(group, spec, input.inherited, refuse),
      ...pointOutBraces(group, spec),
      ...adviseKey(group, spec, keyNames),
      ...adviseGrouping(group, spec, shapes.get(spec.each ?? "")?.keyNames),
    );
    checkMpi(group, spec, refuse);
    checkNeededFiles(group, spec, refuse);
    groups.set(name, group);
  }
  checkOutputs([...groups.values()], input, refuseFor);
  checkDeclared([...groups.values()], input, refuseFor);
  return { groups: [...groups.values()], notices, matches, withMatches: (others) => buildCampaign(input, others) };
}
