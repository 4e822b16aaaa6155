import type { Campaign, Group } from "@blockyard/campaign";
import type { Describe } from "@blockyard/journal";

/** Finds tasks by key. Only a run that collects a crashed one's results asks, so each group is indexed on first use. */
export function describeByKey({ groups }: Campaign): Describe {
  const indexes = new Map<Group, Map<string, number>>();
  const indexOf = (group: Group): Map<string, number> => {
    const index = indexes.get(group) ?? new Map<string, number>();
    for (let row = index.size; row < group.rows.count; row++) index.set(group.keyOf(row), row);
    indexes.set(group, index);
    return index;
  };
  return (key) => {
    for (const group of groups.filter(({ name }) => key.startsWith(name))) {
      const position = indexOf(group).get(key);
      if (position !== undefined) return { name: group.name, parameters: group.rows.parameters(position), position };
    }
    return undefined;
  };
}
