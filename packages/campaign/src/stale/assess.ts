import type { Basis } from "@blockyard/journal";
import { isNamed } from "../graph/choice.js";
import { type Choice, type Outcomes, type Selection, select } from "../graph/selection.js";
import type { Campaign, Group, Task } from "../graph/types.js";
import { wantedBy } from "../graph/where.js";
import { findDisplaced } from "./displaced.js";
import { findHoles } from "./holes.js";
import type { Verdict } from "./judge.js";
import { findOutdated, type Outdated } from "./outdated.js";
import { type SurveyOptions, survey } from "./survey.js";
import { warningsOf } from "./warnings.js";

/** A selection that has taken files into account. Its notices include what has changed under successes that stand. */
export interface Assessment extends Selection {
  readonly outdated: ReadonlyMap<Group, ReadonlyMap<number, Outdated>>;
  /** By key, what a run is to record of successes: new times, files that were not watched yet, and what is accepted. */
  readonly bases: ReadonlyMap<string, Basis>;
  /** The keys of successes that a run is to mark stale before it starts. */
  readonly displaced: readonly string[];
}

/** Decides which tasks are to run, looking at the files of those that are otherwise done. It changes nothing. */
export async function assess(
  campaign: Campaign,
  outcomes: Outcomes,
  choice: Choice,
  options: SurveyOptions,
): Promise<Assessment> {
  const { where, rerun, accept } = choice;
  const first = select(campaign, outcomes, choice);
  const isWanted = wantedBy(campaign, where, rerun);
  const accepts = new Map(
    campaign.groups.map((group) => [group, isNamed(group, accept === true ? [group.name] : accept)]),
  );
  const isAccepted = (group: Group, row: number, key: string): boolean =>
    accepts.get(group)?.(row, key) === true && isWanted(group, row);

  const { modules, memo } = options;
  // These stay as they were judged, since the run's own tasks may have used up their files since.
  const judgedEarlier = new Set(memo?.keys());
  const { bases, stamps, ...surveyed } = await survey(first, outcomes, options, isAccepted);
  const verdicts = new Map([...surveyed.verdicts].map(([group, ours]) => [group, new Map(ours)]));
  const isOpen = ({ group, row }: Task): boolean =>
    !verdicts.get(group)?.get(row)?.lacks && (judgedEarlier.size === 0 || !judgedEarlier.has(first.keyOf(group, row)));

  // A task that is to fill a hole may itself read a file that has gone.
  for (;;) {
    const outdated = findOutdated(first, verdicts, isWanted);
    // A success that stood for a resized row in the first pass may no longer do so.
    if (outdated.size > 0) outcomes.history?.forgetSeen();
    const selection = outdated.size > 0 ? select(campaign, outcomes, choice, outdated) : first;
    const holes = await findHoles(selection, outcomes, options, isOpen);
    if (holes.length === 0) {
      const notices = [...selection.notices, ...warningsOf(selection, verdicts)];
      return { ...selection, notices, stamps, modules, outdated, bases, displaced: findDisplaced(selection, outcomes) };
    }
    for (const { path, maker } of holes) {
      if (!isOpen(maker)) continue;
      const ours = verdicts.get(maker.group) ?? new Map<number, Verdict>();
      const verdict: Verdict = { warnings: [], ...ours.get(maker.row), lacks: { kind: "output-missing", what: path } };
      verdicts.set(maker.group, ours.set(maker.row, verdict));
      memo?.set(first.keyOf(maker.group, maker.row), verdict);
    }
  }
}
