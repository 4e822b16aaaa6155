// Which searches count as made when a run starts: those whose needed tasks are done and are not to run again.

import type { Basis } from "@blockyard/journal";
import { assignPaths } from "./searches.js";
import type { Outcomes, Selection } from "./selection.js";
import type { Campaign, Group, Match, Search, Searches } from "./types.js";

export interface Chosen<S extends Selection = Selection> {
  readonly campaign: Campaign;
  readonly selection: S;
}

/** Gives paths that count as matches of the `due` searches, beside those that are there now. */
export type Recall = (group: Group, searches: Searches, due: readonly Search[]) => readonly string[];

/** `unmatched` has no search made. `choose` is asked again whenever its answer reopens one. */
export async function chooseWithMatches<S extends Selection & { readonly bases?: ReadonlyMap<string, Basis> }>(
  unmatched: Campaign,
  outcomes: Outcomes,
  choose: (campaign: Campaign) => Promise<S> | S,
  recall: Recall = () => [],
): Promise<Chosen<S>> {
  const succeeded = (group: Group, row: number): boolean => outcomes.outcome(group.keyOf(row))?.state === "succeeded";
  // A match may give rows to another entry's pattern, so this goes on for as many rounds as patterns follow each other.
  let campaign = unmatched;
  for (let size = -1; size < campaign.matches.size; ) {
    size = campaign.matches.size;
    const matches = new Map(campaign.matches);
    for (const [group, searches] of searchesOf(campaign)) {
      const waits = needsAny(searches, (upstream, row) => !succeeded(upstream, row));
      const due = searches.list.filter((search) => !search.isBlocked && !matches.has(search.id) && !waits(search));
      if (due.length === 0) continue;
      const paths = [...searches.paths, ...recall(group, searches, due)];
      for (const [id, found] of assignPaths(searches.pattern, searches.list, due, paths)) matches.set(id, found);
    }
    if (matches.size > size) campaign = campaign.withMatches(matches);
  }

  // A success is judged in one round alone, so what is to be recorded of it has to outlast that round.
  const bases = new Map<string, Basis>();
  for (;;) {
    if (campaign !== unmatched) outcomes.history?.forgetSeen();
    const selection = await choose(campaign);
    const standing = new Map<string, readonly Match[]>();
    for (const [, searches] of searchesOf(campaign)) {
      const waits = needsAny(searches, selection.isChosen);
      for (const search of searches.list) {
        const found = campaign.matches.get(search.id);
        if (found && !waits(search)) standing.set(search.id, found);
      }
    }
    const isSettled = standing.size === campaign.matches.size;
    if (isSettled && bases.size === 0) return { campaign, selection };
    for (const [key, basis] of selection.bases ?? []) bases.set(key, basis);
    if (isSettled) return { campaign, selection: { ...selection, bases } };
    campaign = campaign.withMatches(standing);
  }
}

/** Of the chosen rows. */
export function countPlaceholders({ groups, isChosen }: Selection): number {
  return [...groups.keys()].flatMap((group) => [...group.rows.placeholders()].filter((row) => isChosen(group, row)))
    .length;
}

export function searchesOf({ groups }: Campaign): [Group, Searches][] {
  return groups.flatMap((group) => (group.searches ? [[group, group.searches]] : []));
}

/** Sums up the tasks that a search waits for, with one value for each join. Searches that share them share the work. */
export function overNeeded<T>(
  { joins }: Searches,
  sumUp: (upstream: Group, rows: Int32Array) => T,
): (search: Search) => T[] {
  const sums = joins.map(() => new Map<number, T>());
  return ({ row }) =>
    joins.map(({ upstream, upstreamRows, downstreamRows }, at) => {
      const [known, bucket] = [sums[at] as Map<number, T>, downstreamRows.bucketOf(row)];
      if (!known.has(bucket)) known.set(bucket, sumUp(upstream, upstreamRows.rowsIn(bucket)));
      return known.get(bucket) as T;
    });
}

function needsAny(searches: Searches, test: (group: Group, row: number) => boolean): (search: Search) => boolean {
  const answers = overNeeded(searches, (upstream, rows) => rows.some((row) => test(upstream, row)));
  return (search) => answers(search).includes(true);
}
