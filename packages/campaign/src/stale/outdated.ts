import type { Selection } from "../graph/selection.js";
import type { Group, Join, Task } from "../graph/types.js";
import type { Change, Verdict } from "./judge.js";

/** Why a success is to run again. */
export interface Outdated extends Change {
  /** The dependant for which a missing file is made again. */
  readonly neededBy?: Task;
}

/** One of a group's joins, with the buckets that have been followed each way. */
interface Edge {
  readonly group: Group;
  readonly join: Join;
  readonly followedUp: Uint8Array;
  readonly followedDown: Uint8Array;
}

/**
 * Finds the successes that their files put out of date. A missing file is made again for a dependant that is to run.
 * It need not come out the same, so its other dependants run too, and their missing files are then wanted in turn.
 * Each bucket is followed once each way, so this is linear in the tasks.
 */
export function findOutdated(
  selection: Selection,
  verdicts: ReadonlyMap<Group, ReadonlyMap<number, Verdict>>,
  isWanted: (group: Group, row: number) => boolean,
): Map<Group, Map<number, Outdated>> {
  const groups = [...selection.groups.keys()];
  const edges = groups.flatMap((group) =>
    group.joins.map((join): Edge => {
      const [followedUp, followedDown] = [new Uint8Array(join.bucketCount), new Uint8Array(join.bucketCount)];
      return { group, join, followedUp, followedDown };
    }),
  );
  const nodes = new Map(
    groups.map((group) => {
      const [ups, downs] = [edges.filter((e) => e.group === group), edges.filter((e) => e.join.upstream === group)];
      return [group, { ups, downs, toRun: new Uint8Array(group.rows.count), found: new Map<number, Outdated>() }];
    }),
  );
  const nodeOf = (group: Group) => nodes.get(group) as NonNullable<ReturnType<typeof nodes.get>>;

  let isAnyLacking = false;
  for (const [group, ours] of verdicts) {
    const { downs, found } = nodeOf(group);
    const isNeeded = (row: number): boolean =>
      downs.some(({ join }) => join.downstreamRows.rowsIn(join.upstreamRows.bucketOf(row)).length > 0);
    for (const [row, { outdated, lost, lacks }] of ours) {
      const change = outdated ?? (lost && !isNeeded(row) ? lost : undefined);
      if (change) found.set(row, change);
      else if (lacks) isAnyLacking = true;
    }
  }

  const pending: Task[] = [];
  const reach = (group: Group, row: number): void => {
    const { toRun } = nodeOf(group);
    if (!toRun[row]) pending.push({ group, row });
    toRun[row] = 1;
  };
  const followDown = ({ group, row }: Task): void => {
    for (const { group: dependant, join, followedDown } of nodeOf(group).downs) {
      const bucket = join.upstreamRows.bucketOf(row);
      if (followedDown[bucket]) continue;
      followedDown[bucket] = 1;
      for (const other of join.downstreamRows.rowsIn(bucket)) reach(dependant, other);
    }
  };
  const followUp = (task: Task): void => {
    for (const { join, followedUp } of nodeOf(task.group).ups) {
      const bucket = join.downstreamRows.bucketOf(task.row);
      if (followedUp[bucket]) continue;
      followedUp[bucket] = 1;
      const { toRun, found } = nodeOf(join.upstream);
      for (const other of join.upstreamRows.rowsIn(bucket)) {
        const lacks = verdicts.get(join.upstream)?.get(other)?.lacks;
        if (!lacks || toRun[other]) continue;
        if (!found.has(other)) found.set(other, { ...lacks, neededBy: task });
        reach(join.upstream, other);
      }
    }
  };
  for (const group of isAnyLacking ? groups : []) {
    for (let row = 0; row < group.rows.count; row++) {
      const isDue = !selection.isDone(group, row) || nodeOf(group).found.has(row);
      if (isDue && (selection.isChosen(group, row) || isWanted(group, row))) reach(group, row);
    }
  }
  for (const task of pending) {
    followDown(task);
    followUp(task);
  }
  return new Map([...nodes].filter(([, { found }]) => found.size > 0).map(([group, { found }]) => [group, found]));
}
