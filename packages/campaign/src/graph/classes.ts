import { formatCount, messageOf } from "@blockyard/core";
import { parseConfig, snakeCase } from "@blockyard/core/config";
import { type TaskOptions, tidyUses } from "@blockyard/core/engine";
import { resourcesSchema, withCheckpoint } from "@blockyard/core/resources";
import { LIMITS } from "./limits.js";
import type { Rows } from "./rows.js";
import type { TaskSpec } from "./spec.js";
import { compileTemplate } from "./template.js";
import type { Group, KeyPath, Refuse, TaskClass } from "./types.js";

type Setting = string | number | undefined;

const NUMBER = /^[-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?$/i;

/** Sorts a group's rows by what they ask for. Each different request is checked once, however many rows make it. */
export function classesOf(
  name: string,
  spec: TaskSpec,
  rows: Rows,
  refuse: Refuse,
): Pick<Group, "classes" | "classOf"> {
  // The parameters that the request depends on.
  const used = new Set<string>();
  const compile = (path: KeyPath, typed: Setting): ((row: number) => Setting) => {
    if (typeof typed !== "string") return () => typed;
    const { names, expand } = compileTemplate(typed, rows, (message) => refuse(path, message));
    for (const parameter of names) used.add(parameter);
    // An empty cell means the default, as does a value that is not known yet.
    const isEmpty = (row: number): boolean => names.some((parameter) => rows.reader(parameter)(row) === "");
    return (row) => (isEmpty(row) || rows.lacks(row, names) ? undefined : expand(row));
  };
  const resources = Object.entries(spec.resources ?? {}).map(([key, typed]) => ({
    key: snakeCase(key),
    read: compile(["resources", snakeCase(key)], typed),
  }));
  const executors = [spec.executor ?? []].flat().map((typed) => compile(["executor"], typed));
  const uses = Object.entries(spec.uses ?? {}).map(([key, typed]) => ({ key, read: compile(["uses", key], typed) }));
  const priority = compile(["priority"], spec.priority);
  const retries = compile(["retries"], spec.retries);

  const optionsOf = (row: number): TaskOptions => {
    const refuseRow: Refuse = (path, message) =>
      refuse(path, used.size > 0 ? `for ${rows.describe(row, [...used])}: ${message}` : message);
    const whole = (path: KeyPath, setting: Setting, least: number): number | undefined => {
      if (typeof setting !== "string") return setting;
      const number = numeric(setting);
      if (typeof number === "number" && Number.isSafeInteger(number) && number >= least) return number;
      return refuseRow(path, `expected a whole number, not "${setting}"`);
    };
    const stated = resources
      .map(({ key, read }) => [key, numeric(read(row))])
      .filter(([, value]) => value !== undefined);
    let needs: TaskOptions["needs"];
    try {
      needs = parseConfig(resourcesSchema, Object.fromEntries(stated), { keys: "snake" });
    } catch (error) {
      return refuseRow(["resources"], messageOf(error));
    }
    const named = executors.flatMap((read) => read(row)?.toString() ?? []);
    const amounts = uses.map(({ key, read }) => [key, whole(["uses", key], read(row), 0) ?? 0]);
    return {
      name,
      needs: withCheckpoint(needs, spec.checkpoint),
      executor: named.length > 1 ? named : named[0],
      uses: tidyUses(Object.fromEntries(amounts)),
      priority: whole(["priority"], priority(row), -Infinity),
      retries: whole(["retries"], retries(row), 0),
      maxNodeLosses: spec.maxNodeLosses,
    };
  };

  if (used.size === 0) {
    return { classes: [{ options: optionsOf(0), count: rows.count, firstRow: 0 }], classOf: () => 0 };
  }
  const seen = new Map<string, number>();
  const ids = rows.classify([...used], seen);
  if (seen.size > LIMITS.classes) {
    const problem = `the rows make ${formatCount(seen.size)} different requests, over the limit of ${formatCount(LIMITS.classes)}`;
    refuse(["resources"], `${problem}. Round the values of ${[...used].join(", ")}`);
  }
  const classes: (TaskClass & { count: number })[] = [];
  ids.forEach((id, row) => {
    classes[id] ??= { options: optionsOf(row), count: 0, firstRow: row };
    classes[id].count++;
  });
  return { classes, classOf: (row) => ids[row] as number };
}

function numeric(setting: Setting): Setting {
  return typeof setting === "string" && NUMBER.test(setting) ? Number(setting) : setting;
}
