// Puts an edited run file's plan in place of the one that a feed is working through, and says what that changed.
import { isDeepStrictEqual } from "node:util";
import type { TaskOptions } from "@blockyard/core/engine";
import { isNamed } from "./choice.js";
import type { Feed, FeedPlan } from "./feed.js";
import { type Choice, checkpoints } from "./selection.js";
import type { Group, Task } from "./types.js";
import { isFiltered, wantedBy } from "./where.js";

const KEYS_NAMED = 5;

/**
 * `outdated` had succeeded, and runs again for its files or for a task that it needs. `updated` had not started, and
 * will do so with another request, module or list of files. `leftOut` is not done, and is not to run.
 */
export type RevisionKind =
  | "added"
  | "changed"
  | "outdated"
  | "retried"
  | "rerun"
  | "updated"
  | "removed"
  | "stopped"
  | "stillCancelled"
  | "leftOut";

/** How many tasks there are of each kind, with the keys of the first few. */
export type Revision = Record<RevisionKind, { count: number; readonly keys: string[] }>;

export interface RevisionOptions extends Pick<Choice, "rerun" | "where"> {
  readonly running: ReadonlySet<string>;
  /** The successes that their files have put out of date, by row. */
  readonly outdated: ReadonlyMap<Group, ReadonlyMap<number, unknown>>;
  /** A success is not to count any more. */
  markStale(key: string): void;
  /** A running task's `uses` have been edited. */
  setUses(key: string, uses: TaskOptions["uses"]): void;
  /** A task's failure stands. */
  onFailed(key: string): void;
}

export function revise(feed: Feed, plan: FeedPlan, options: RevisionOptions): Revision {
  const { rerun = [], where, running, outdated, markStale, onFailed } = options;
  const { selection } = plan;
  const earlier = feed.plan;
  const revision = emptyRevision();
  const note = (kind: RevisionKind, key: string): void => {
    if (revision[kind].count++ < KEYS_NAMED) revision[kind].keys.push(key);
  };
  const before = new Map<string, Task>();
  for (const task of tasksOf(earlier)) before.set(earlier.selection.keyOf(task.group, task.row), task);
  const isWanted = wantedBy(plan.campaign, where, rerun);
  const rerunsOf = new Map(plan.campaign.groups.map((group) => [group, isNamed(group, rerun)]));

  /** Why a chosen task is to start, if not for what was planned already. */
  const kindOf = (now: Task, was: Task | undefined, key: string): RevisionKind | undefined => {
    const { group, row } = now;
    const isAsked = isWanted(group, row) || !isFiltered(group, where);
    const fate = feed.fateOf(key);
    const wasDone = was !== undefined && earlier.selection.isDone(was.group, was.row);
    if (!was || !(wasDone || earlier.selection.isChosen(was.group, was.row))) return "added";
    if (!isDeepStrictEqual(was.group.define(was.row), group.define(row))) return "changed";
    const hasBegun = wasDone || running.has(key) || (fate !== undefined && fate !== "submitted");
    if (isAsked && rerunsOf.get(group)?.(row, key) && (hasBegun || checkpoints(group))) return "rerun";
    if (fate === "cancelled") return "stillCancelled";
    if (fate === "failed") return isAsked ? "retried" : undefined;
    if (wasDone || fate === "succeeded") return "outdated";
    return running.has(key) || isDeepStrictEqual(settingsOf(earlier, was), settingsOf(plan, now))
      ? undefined
      : "updated";
  };

  const kinds = new Map<Task, RevisionKind | undefined>();
  for (const now of tasksOf(plan)) {
    const { group, row } = now;
    const key = selection.keyOf(group, row);
    const was = before.get(key);
    before.delete(key);
    if (!selection.isChosen(group, row)) {
      if (!selection.isDone(group, row)) note("leftOut", key);
      continue;
    }
    const kind = kindOf(now, was, key);
    if (was && running.has(key) && !isDeepStrictEqual(optionsOf(was)?.uses, optionsOf(now)?.uses))
      options.setUses(key, optionsOf(now)?.uses);
    if (kind === "rerun" || outdated.get(group)?.has(row)) markStale(key);
    if (kind !== undefined && kind !== "stillCancelled") feed.forget(key);
    if (kind !== undefined || feed.fateOf(key) === "failed") kinds.set(now, kind);
  }
  for (const key of before.keys()) note("removed", key);

  feed.forgetFaults();
  for (const key of feed.replace(plan)) if (running.has(key)) note("stopped", key);
  for (const [{ group, row }, kind] of kinds) {
    const key = selection.keyOf(group, row);
    const isAhead = feed.isAhead(group, row);
    if (kind === undefined && !isAhead) onFailed(key);
    // One that ended while the file was being read is chosen, though it is not to run again.
    else if (kind !== "outdated" || isAhead) note(kind ?? "retried", key);
  }
  return revision;
}

function emptyRevision(): Revision {
  const none = (): Revision[RevisionKind] => ({ count: 0, keys: [] });
  const toRun = { added: none(), changed: none(), outdated: none(), retried: none(), rerun: none(), updated: none() };
  return { ...toRun, removed: none(), stopped: none(), stillCancelled: none(), leftOut: none() };
}

function* tasksOf({ campaign }: FeedPlan): Generator<Task> {
  for (const group of campaign.groups) for (let row = 0; row < group.rows.count; row++) yield { group, row };
}

function optionsOf({ group, row }: Task): TaskOptions | undefined {
  return group.classes[group.classOf(row)]?.options;
}

/** What a task is started with, beyond the definition that its fingerprint covers. */
function settingsOf({ selection }: FeedPlan, { group, row }: Task): unknown[] {
  return [
    optionsOf({ group, row }),
    selection.modules?.get(group.name),
    group.rows.parameters(row),
    group.declare?.(row),
  ];
}
