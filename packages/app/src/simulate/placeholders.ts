// How many tasks a placeholder is taken to stand for, where nothing has run that would tell.
import { type Campaign, type Group, LIMITS, searchesOf, type TaskSpec } from "@blockyard/campaign";
import { formatCount, invalidConfig, plural } from "@blockyard/core";

export interface Guess {
  sizeOf(group: Group, row: number): number;
  readonly tasks: number;
  readonly notes: readonly string[];
}

/** `stated` is by the entry's name, with "" for all. `earlier` is the mean number of matches in the last run. */
export function guessMatches(
  campaign: Campaign,
  specs: Readonly<Record<string, TaskSpec>>,
  stated: ReadonlyMap<string, number>,
  earlier: (name: string) => number | undefined,
): Guess {
  const searching = searchesOf(campaign);
  const unknown = [...stated.keys()].find((name) => name !== "" && !searching.some(([group]) => group.name === name));
  if (unknown !== undefined)
    throw invalidConfig(`--matches: no task named ${unknown} has both \`files\` and \`needs\``);

  const matches = new Map<string, number>();
  const notes: string[] = [];
  for (const [{ name }, { pattern }] of searching) {
    const [given, last] = [stated.get(name) ?? stated.get(""), earlier(name)];
    const count = given ?? Math.max(1, Math.round(last ?? 1));
    matches.set(name, count);
    const basis = last === undefined ? "" : ", as in the last run";
    const guess = `${pattern.typed} is taken to match ${plural(count, "file")} each time${basis}`;
    if (given === undefined) notes.push(`${guess}. Say how many with --matches ${name}=N`);
  }
  const perPlaceholder = (name: string | undefined): number =>
    name === undefined ? 1 : (matches.get(name) ?? 1) * perPlaceholder(specs[name]?.each);

  const sizeOf: Guess["sizeOf"] = ({ name, rows }, row) => (rows.isPlaceholder(row) ? perPlaceholder(name) : 1);
  let tasks = 0;
  for (const { name, rows } of campaign.groups) {
    tasks += rows.count + [...rows.placeholders()].length * (perPlaceholder(name) - 1);
  }
  if (tasks <= LIMITS.tasks) return { sizeOf, tasks, notes };
  throw invalidConfig(`--matches: this makes more than the limit of ${formatCount(LIMITS.tasks)} tasks. Give fewer`);
}
