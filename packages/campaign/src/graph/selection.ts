import { invalidConfig, plural } from "@blockyard/core";
import type { Stamp } from "@blockyard/core/protocol";
import type { History } from "@blockyard/journal";
import { checkNamed, isNamed } from "./choice.js";
import { Departed, type Records } from "./departed.js";
import { Fingerprints } from "./identity.js";
import { parameterRemedy } from "./names.js";
import type { Campaign, Group, Join } from "./types.js";
import { isFiltered, type Where, wantedRows } from "./where.js";

/** What the journal knows of earlier runs. */
export interface Outcomes {
  readonly history?: Records & Pick<History, "unseenSuccesses" | "forgetSeen">;
  basis?: History["basis"];
  outcome(key: string): { readonly state: string; readonly fingerprint: string; readonly order: number } | undefined;
}

export const NO_OUTCOMES: Outcomes = { outcome: () => undefined };

export interface Choice {
  /** Groups, or the keys of tasks, to run again even where they are done. */
  readonly rerun?: readonly string[];
  /** Groups, or the keys of tasks, whose successes are to rest on their files as they are now. `true` is all. */
  readonly accept?: readonly string[] | true;
  readonly where?: Where;
  /** The most tasks to run of each group. */
  readonly limit?: number;
  /** The tasks that a live run has chosen already. They pass `where`, and come first within `limit`. */
  readonly kept?: KeysByGroup;
  /** Those that it has left out, and that are to stay so. */
  readonly passedOver?: KeysByGroup;
}

export type KeysByGroup = ReadonlyMap<string, ReadonlySet<string>>;

/** `changed` includes tasks whose upstream tasks have run since, or are to run. */
export type Standing = "done" | "new" | "changed" | "failed";

export interface GroupSelection {
  readonly standings: Readonly<Record<Standing, number>>;
  /** Per row: `DONE`, `CHOSEN` or `LEFT_OUT`. */
  readonly fates: Uint8Array;
  /** The chosen rows that had succeeded or may have a checkpoint, if `rerun` names them. */
  readonly reruns: readonly number[];
  /** The chosen rows that may have a checkpoint, if `accept` names them. */
  readonly accepted: readonly number[];
  /** The chosen rows that were cancelled, by name or with their run. */
  readonly cancelled: readonly number[];
  /** By row, the keys of the successes that stand for rows whose memory or walltime has been edited since. */
  readonly earlierKeys: ReadonlyMap<number, string>;
  /** Per class, the tasks that are chosen. */
  readonly chosen: readonly number[];
}

export interface Selection {
  readonly groups: ReadonlyMap<Group, GroupSelection>;
  readonly counts: { readonly reused: number; readonly chosen: number; readonly leftOut: number };
  /** Stamped with every task that is done. */
  readonly fingerprints: Fingerprints;
  readonly notices: readonly string[];
  /** Files that have just been looked at, by path. A node need not read them again. */
  readonly stamps?: ReadonlyMap<string, Stamp>;
  /** A digest of the source of each `call` group's module, by the group's name. */
  readonly modules?: ReadonlyMap<string, string>;
  isChosen(group: Group, row: number): boolean;
  isDone(group: Group, row: number): boolean;
  /** The key of the task's record, which for a success may date from before its memory or walltime was edited. */
  keyOf(group: Group, row: number): string;
}

/** The rows of each group whose successes no longer count, because of their files. */
type Outdated = ReadonlyMap<Group, ReadonlyMap<number, unknown>>;

/** One pass through the campaign, upstream groups first. */
interface Pass {
  readonly outcomes: Outcomes;
  readonly choice: Choice;
  readonly outdated?: Outdated;
  readonly departed?: Departed;
  /** Absent without `--where`. */
  readonly wanted?: ReadonlyMap<Group, Uint8Array>;
  readonly fingerprints: Fingerprints;
  /** Those decided so far. */
  readonly groups: ReadonlyMap<Group, GroupSelection>;
  readonly counts: Record<keyof Selection["counts"], number>;
}

/** In rising order: the fate of a bucket is the highest of its tasks'. */
const DONE = 0;
const CHOSEN = 1;
const LEFT_OUT = 2;

/** Decides which tasks are to run. It asks `outcomes` about every task, and looks at no file: `assess` does. */
export function select(campaign: Campaign, outcomes: Outcomes, choice: Choice = {}, outdated?: Outdated): Selection {
  checkChoice(campaign, choice);
  const { history } = outcomes;
  if (!history?.size) return decide(campaign, { outcomes, choice, outdated });
  const present = new Uint8Array(history.size);
  const outcome: Outcomes["outcome"] = (key) => {
    const at = history.rowOf(key);
    if (at !== undefined) present[at] = 1;
    return outcomes.outcome(key);
  };
  // Only a whole pass shows which records belong to no task, and most often none of them matters.
  const selection = decide(campaign, { outcomes: { outcome }, choice, outdated });
  const departed = Departed.find(campaign, history, present);
  return departed ? decide(campaign, { outcomes, choice, outdated, departed }) : selection;
}

function decide(campaign: Campaign, given: Pick<Pass, "outcomes" | "choice" | "outdated" | "departed">): Selection {
  const { where, rerun = [] } = given.choice;
  const fingerprints = new Fingerprints(campaign.groups);
  const wanted = where?.size ? wantedRows(campaign, where, rerun) : undefined;
  const groups = new Map<Group, GroupSelection>();
  const counts = { reused: 0, chosen: 0, leftOut: 0 };
  const pass: Pass = { ...given, wanted, fingerprints, groups, counts };
  for (const group of campaign.groups) groups.set(group, decideGroup(group, pass));
  return {
    groups,
    counts,
    fingerprints,
    notices: [...groups]
      .filter(([{ name }, { earlierKeys }]) => earlierKeys.size > 0 && !rerun.includes(name))
      .map(([group, { earlierKeys }]) => resizedNotice(group, earlierKeys.size)),
    isChosen: (group, row) => groups.get(group)?.fates[row] === CHOSEN,
    isDone: (group, row) => groups.get(group)?.fates[row] === DONE,
    keyOf: (group, row) => groups.get(group)?.earlierKeys.get(row) ?? group.keyOf(row),
  };
}

/** Adds to the pass's counts, and stamps its fingerprints with the rows that are done. */
function decideGroup(group: Group, pass: Pass): GroupSelection {
  const { outcomes, choice, departed, fingerprints, counts } = pass;
  const fates = new Uint8Array(group.rows.count);
  const standings = { done: 0, new: 0, changed: 0, failed: 0 };
  const reruns: number[] = [];
  const accepted: number[] = [];
  const cancelled: number[] = [];
  const earlierKeys = new Map<number, string>();
  const chosen = group.classes.map(() => 0);
  const upstreamFateOf = upstreamFates(group, pass.groups);
  const isRerun = isNamed(group, choice.rerun);
  const isAccepted = isNamed(group, choice.accept === true ? [group.name] : choice.accept);
  const mayCarryOn = checkpoints(group) && outcomes !== NO_OUTCOMES;
  const outdated = pass.outdated?.get(group);
  const wants = pass.wanted?.get(group);
  // A group that `--where` says nothing about runs wherever its upstream tasks do.
  const follows = !isFiltered(group, choice.where);
  const kept = choice.kept?.get(group.name);
  const passedOver = choice.passedOver?.get(group.name);
  let room = choice.limit ?? Number.POSITIVE_INFINITY;
  for (let row = 0; kept && choice.limit && row < group.rows.count; row++) if (kept.has(group.keyOf(row))) room--;

  for (let row = 0; row < group.rows.count; row++) {
    const upstream = upstreamFateOf(row);
    // A first run is spared the making of keys.
    const key = outcomes === NO_OUTCOMES ? "" : group.keyOf(row);
    const own = outcomes.outcome(key);
    const earlierKey =
      own || upstream !== DONE ? undefined : departed?.takeResized(group, row, fingerprints.of(group, row));
    if (earlierKey) earlierKeys.set(row, earlierKey);
    const outcome = earlierKey ? outcomes.outcome(earlierKey) : own;
    const succeeded = outcome?.state === "succeeded";
    const intact = succeeded && !outdated?.has(row) && !departed?.overwrote(group, row, earlierKey ?? key);
    const done = intact && upstream === DONE && outcome.fingerprint === fingerprints.of(group, row);
    standings[done ? "done" : standingOf(outcome?.state)]++;

    const rerun = isRerun?.(row, earlierKey ?? key) ?? false;
    const asked = !passedOver?.has(key) && (!wants || wants[row] === 1 || (follows && upstream === CHOSEN));
    const isKept = kept?.has(key) ?? false;
    if (((rerun && asked) || !done) && upstream !== LEFT_OUT && (isKept || (asked && room > 0))) {
      if (!isKept) room--;
      fates[row] = CHOSEN;
      counts.chosen++;
      (chosen[group.classOf(row)] as number)++;
      if (rerun && asked && (succeeded || mayCarryOn)) reruns.push(row);
      else if (mayCarryOn && asked && isAccepted?.(row, key)) accepted.push(row);
      if (outcome?.state === "cancelled") cancelled.push(row);
    } else if (done) {
      counts.reused++;
      fingerprints.stamp(group, row, outcome.order);
    } else {
      fates[row] = LEFT_OUT;
      counts.leftOut++;
    }
  }
  return { standings, fates, reruns, accepted, cancelled, earlierKeys, chosen };
}

export function checkpoints({ classes }: Group): boolean {
  return classes.some(({ options }) => options.needs.checkpoint !== undefined);
}

/** The keys of the rows that pass `test`. */
export function keysWhere({ groups }: Selection, test: (group: Group, row: number) => boolean): KeysByGroup {
  const keysOf = (group: Group): Set<string> => {
    const keys = new Set<string>();
    for (let row = 0; row < group.rows.count; row++) if (test(group, row)) keys.add(group.keyOf(row));
    return keys;
  };
  return new Map([...groups.keys()].map((group) => [group.name, keysOf(group)]));
}

function resizedNotice({ name, sizeNames }: Group, count: number): string {
  const which = `${plural(count, "task")} of ${name} succeeded with another ${sizeNames.join(" or ")}`;
  return `${which}, which counts as done. If the results depend on it, use --rerun.`;
}

function standingOf(state: string | undefined): Standing {
  if (state === "succeeded" || state === "stale") return "changed";
  return state === "failed" ? "failed" : "new";
}

/** Gives the highest fate among the tasks that a row needs. */
function upstreamFates(group: Group, groups: ReadonlyMap<Group, GroupSelection>): (row: number) => number {
  const joins = group.joins.map((join) => ({ buckets: join.downstreamRows, fates: bucketFates(join, groups) }));
  return (row) => {
    let highest = DONE;
    for (const { buckets, fates } of joins) highest = Math.max(highest, fates[buckets.bucketOf(row)] as number);
    return highest;
  };
}

function bucketFates(join: Join, groups: ReadonlyMap<Group, GroupSelection>): Uint8Array {
  const fates = new Uint8Array(join.bucketCount);
  groups.get(join.upstream)?.fates.forEach((fate, row) => {
    const bucket = join.upstreamRows.bucketOf(row);
    fates[bucket] = Math.max(fates[bucket] as number, fate);
  });
  return fates;
}

/** Refuses names that the campaign does not have. */
export function checkChoice(campaign: Campaign, { rerun = [], accept = [], where }: Choice): void {
  checkNamed(campaign, "--rerun", rerun);
  if (accept !== true) checkNamed(campaign, "--accept", accept);
  const names = [...new Set(campaign.groups.flatMap((group) => group.rows.names))];
  for (const name of where?.keys() ?? []) {
    if (names.includes(name)) continue;
    throw invalidConfig(`--where: no parameter is named ${name}. ${parameterRemedy(name, names)}`);
  }
}
