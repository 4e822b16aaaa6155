import type { Campaign, Group } from "@blockyard/campaign";
import type { Describe } from "@blockyard/journal";

/** Finds tasks by key. Only a run that collects a crashed one's results asks, so each group is indexed on first use. */
export function describeByKey(campaign: () => Campaign): Describe {
  const indexes = new WeakMap<Group, Map<string, number>>();
  const indexOf = (group: Group): Map<string, number> => {
    const index = indexes.get(group) ?? new Map<string, number>();
    for (let row = index.size; row < group.rows.count; row++) index.set(group.keyOf(row), row);
    indexes.set(group, index);
    return index;
  };
  return (key) => {
    for (const group of campaign().groups.filter(({ name }) => key.startsWith(name))) {
      const { name, rows } = group;
      const row = indexOf(group).get(key);
      if (row !== undefined) return { name, parameters: rows.parameters(row), position: rows.positionOf(row) };
    }
    return undefined;
  };
}
