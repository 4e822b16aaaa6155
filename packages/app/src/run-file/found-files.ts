// Makes the searches of patterns that wait for `needs`, where their tasks run.
import { join } from "node:path";
import {
  assignPaths,
  type Campaign,
  findAtOrAbove,
  type Group,
  type Matches,
  type Outcomes,
  overNeeded,
  type Recall,
  type Search,
  type Searches,
  searchesOf,
  tidyPath,
} from "@blockyard/campaign";
import { plural } from "@blockyard/core";
import type { Executor } from "@blockyard/core/engine";
import { SshHost } from "@blockyard/hosts/ssh";
import { nowMs } from "@blockyard/hosts/system";
import type { RunFile } from "./load.js";
import { executorsFor, readSaved, save } from "./match-files.js";

/** How long after a task's end its files may still be out of sight from another machine, as on NFS. */
const VISIBLE_AFTER_MS = 30_000;
/** File systems keep times coarsely, and a result takes a moment to arrive. */
const TIME_SLACK_MS = 1000;

interface FoundFilesOptions {
  readonly runFile: RunFile;
  readonly runDir: string;
  readonly executors: readonly Executor[];
  readonly outcomes: Outcomes;
}

/** By search: what stood for the records of the tasks that it needed, and the paths that it found. */
type Saved = Record<string, readonly [basis: string, paths: readonly string[]]>;

function savedPathIn(runDir: string): string {
  return join(runDir, "matches", "found.json");
}

/** The mean number of files that an entry's searches found in the last run. */
export function meanMatches(runDir: string, name: string): number | undefined {
  const ours = Object.entries(readSaved<Saved>(savedPathIn(runDir)) ?? {}).filter(([id]) => JSON.parse(id)[0] === name);
  return ours.length > 0 ? ours.reduce((sum, [, [, paths]]) => sum + paths.length, 0) / ours.length : undefined;
}

export class FoundFiles {
  readonly #options: FoundFilesOptions;
  readonly #savedPath: string;

  constructor(options: FoundFilesOptions) {
    this.#options = options;
    this.#savedPath = savedPathIn(options.runDir);
  }

  /**
   * A match among the `outputs` of a task that has not run since is an intermediate file, and counts though it has been
   * deleted. Without `contact`, so does any match on an SSH host.
   */
  recall(contact: boolean): Recall {
    let saved: Saved | undefined;
    return (group, searches, due) => {
      saved ??= readSaved<Saved>(this.#savedPath) ?? {};
      const isUnseen = !contact && this.#executorsOf(group)[0]?.host instanceof SshHost;
      const basisOf = this.#bases(searches);
      const outputsOf = overNeeded(
        searches,
        (upstream, rows) => new Set([...rows].flatMap((row) => upstream.declare?.(row).outputs ?? [])),
      );
      return due.flatMap((search) => {
        const [basis, paths = []] = saved?.[search.id] ?? [];
        if (basis !== basisOf(search)) return [];
        const outputs = outputsOf(search);
        const isOutput = (path: string): boolean => outputs.some((some) => some.has(path));
        return paths.filter((path) => isUnseen || findAtOrAbove(tidyPath(path), isOutput) !== undefined);
      });
    };
  }

  /** For a run that is starting: saves the campaign's matches, and gives what is doubtful in them. */
  async review(campaign: Campaign): Promise<string[]> {
    this.save(campaign);
    const notices: string[] = [];
    for (const [group] of searchesOf(campaign)) notices.push(...(await this.doubts(group, campaign.matches)).values());
    return notices;
  }

  /** Keeps the campaign's matches for `recall`. */
  save(campaign: Campaign): void {
    const entries = searchesOf(campaign).flatMap(([, searches]) => {
      const basisOf = this.#bases(searches);
      return searches.list.flatMap((search) => {
        const paths = campaign.matches.get(search.id)?.map(([path]) => path);
        return paths ? [[search.id, [basisOf(search), paths]]] : [];
      });
    });
    if (searchesOf(campaign).length > 0) save(this.#savedPath, Object.fromEntries(entries));
  }

  /** Leaves out a search that has found nothing while its files may still come into sight. */
  async match(group: Group, due: readonly Search[]): Promise<Matches> {
    const searches = group.searches as Searches;
    const { pattern, list } = searches;
    const globs = [...new Set(due.map(({ fixed }) => pattern.globFor(fixed)))];
    const matches = assignPaths(pattern, list, due, (await this.#filesOf(group).match(globs)).flat());
    if (this.#options.executors.every(({ provider }) => provider.layout.onHost)) return matches;
    const spanOf = this.#spans(searches);
    for (const search of due) {
      const isEarly = matches.get(search.id)?.length === 0 && nowMs() < spanOf(search).endMs + VISIBLE_AFTER_MS;
      if (isEarly) matches.delete(search.id);
    }
    return matches;
  }

  /** What is doubtful in the entry's `matches`, by kind. */
  async doubts(group: Group, matches: Matches): Promise<Map<string, string>> {
    const searches = group.searches as Searches;
    const { pattern, list, joins } = searches;
    const made = list.filter(({ id }) => matches.has(id));
    const needed = [...new Set(joins.map(({ upstream }) => upstream.name))].join(" and ");
    const doubts = new Map<string, string>();

    const empty = made.find(({ id, isOptional }) => isOptional && matches.get(id)?.length === 0);
    if (empty) {
      const problem = `No file matches ${pattern.show(empty.fixed)}, though ${needed} has such a task`;
      doubts.set(`${group.name} empty`, `${problem}. ${group.name} has no task for it, nor for any other like it.`);
    }

    // Only a file that was there as the run began can be left over.
    const earlier = new Set(searches.paths);
    const pathsOf = ({ id }: Search): string[] => matches.get(id)?.map(([path]) => path) ?? [];
    const suspects = made.filter(
      (search) => pathsOf(search).length > 1 && pathsOf(search).some((one) => earlier.has(one)),
    );
    const paths = [...new Set(suspects.flatMap(pathsOf))];
    const ages = paths.length > 0 ? await this.#filesOf(group).ages(paths) : [];
    const askedAtMs = nowMs();
    const writtenAt = new Map(paths.map((path, at) => [path, askedAtMs - (ages[at] ?? Number.NaN)]));
    const spanOf = this.#spans(searches);
    const leftOver = suspects.flatMap((search) => {
      const { startMs, endMs } = spanOf(search);
      const isOld = (path: string): boolean => (writtenAt.get(path) as number) < startMs - TIME_SLACK_MS;
      const isTheirs = (path: string): boolean =>
        !isOld(path) && (writtenAt.get(path) as number) < endMs + TIME_SLACK_MS;
      // If they wrote none of the files, then the files are not theirs to write.
      return pathsOf(search).some(isTheirs) ? pathsOf(search).filter(isOld) : [];
    });
    if (leftOver.length > 0) {
      const which = `${leftOver[0]}${leftOver.length > 1 ? ` and ${plural(leftOver.length - 1, "other file")}` : ""}`;
      const problem = `Task ${group.name} takes in ${which}, from before ${needed} last ran, beside files that it wrote then`;
      const remedy = `Delete what is left over. To have that done each time, name the folder in the \`outputs\` of ${needed}`;
      doubts.set(`${group.name} left over`, `${problem}. ${remedy}.`);
    }
    return doubts;
  }

  #executorsOf({ name }: Group): readonly Executor[] {
    return executorsFor(this.#options.runFile, name, this.#options.executors);
  }

  #filesOf(group: Group): ReturnType<Executor["host"]["files"]> {
    return (this.#executorsOf(group)[0] as Executor).host.files(this.#options.runFile.dir);
  }

  #bases(searches: Searches): (search: Search) => string {
    const { outcomes } = this.#options;
    const sums = overNeeded(searches, (upstream, rows) =>
      rows.reduce<number>((sum, row) => sum + (outcomes.outcome(upstream.keyOf(row))?.order ?? 0), 0),
    );
    return (search) => sums(search).join();
  }

  /** From the first start to the last end of the tasks that a search needs. */
  #spans(searches: Searches): (search: Search) => { startMs: number; endMs: number } {
    const { history } = this.#options.outcomes;
    const spans = overNeeded(searches, (upstream, rows) => {
      const span = { startMs: Number.POSITIVE_INFINITY, endMs: Number.NEGATIVE_INFINITY };
      for (const row of rows) {
        const at = history?.rowOf(upstream.keyOf(row));
        const entry = at === undefined ? undefined : history?.entry(at, false);
        if (!entry) continue;
        span.startMs = Math.min(span.startMs, entry.endedAtMs - entry.ms);
        span.endMs = Math.max(span.endMs, entry.endedAtMs);
      }
      return span;
    });
    return (search) => ({
      startMs: Math.min(...spans(search).map(({ startMs }) => startMs)),
      endMs: Math.max(...spans(search).map(({ endMs }) => endMs)),
    });
  }
}
