// An output folder that is there may still have lost the very file that a task is about to read.
// This finds what an inventory cannot: the success may have none, or the file may have come after it.
import { isPattern, MISSING } from "@blockyard/core/protocol";
import { findAtOrAbove, tidyPath } from "../graph/declared.js";
import type { Outcomes, Selection } from "../graph/selection.js";
import type { Group, Task } from "../graph/types.js";
import { filesOf } from "../graph/watched.js";
import { stampIn } from "./judge.js";
import type { FileLookup, SurveyOptions } from "./survey.js";

/** A file that has gone from an output folder of a success. */
export interface Hole {
  readonly path: string;
  readonly maker: Task;
  readonly reader: Task;
}

/** Of the files that chosen tasks read. It looks only in the folders of the successes that pass `test`. */
export async function findHoles(
  selection: Selection,
  outcomes: Outcomes,
  options: SurveyOptions,
  test: (maker: Task) => boolean,
): Promise<Hole[]> {
  const questions = new Map<FileLookup, Hole[]>();
  const hosts = new Map<Task, FileLookup | undefined>();
  for (const [group, { chosen }] of selection.counts.reused > 0 ? selection.groups : []) {
    if (!chosen.some(Boolean) || !(group.declare ?? group.watch)) continue;
    const makers = makersFor(group, selection);
    for (let row = 0; row < group.rows.count && makers.size > 0; row++) {
      if (!selection.isChosen(group, row) || group.rows.isPlaceholder(row)) continue;
      const { inputs, watched } = filesOf(group, row);
      for (const path of [...inputs, ...watched]) {
        const folder = findAtOrAbove(path, (part) => makers.has(part));
        const maker = folder === undefined || folder === path ? undefined : makers.get(folder);
        if (!maker || !test(maker)) continue;
        if (!hosts.has(maker)) {
          const ranOn = outcomes.basis?.(selection.keyOf(maker.group, maker.row))?.executor;
          hosts.set(maker, options.filesOf(maker.group, maker.row, ranOn));
        }
        const files = hosts.get(maker);
        if (files && !questions.has(files)) questions.set(files, []);
        if (files) questions.get(files)?.push({ path, maker, reader: { group, row } });
      }
    }
  }

  const holes: Hole[][] = [];
  for (const [files, asked] of questions) {
    const missing = new Set(await files.missing([...new Set(asked.map(({ path }) => path))]));
    holes.push(asked.filter((hole) => missing.has(hole.path) && wasThere(hole, selection, outcomes)));
  }
  return holes.flat();
}

/** By output, the successes among the tasks that the group needs. */
function makersFor({ joins }: Group, selection: Selection): Map<string, Task> {
  const makers = new Map<string, Task>();
  for (const group of new Set(joins.map(({ upstream }) => upstream))) {
    for (let row = 0; row < group.rows.count && group.hasOutputs; row++) {
      if (!selection.isDone(group, row)) continue;
      const maker = { group, row };
      for (const path of group.declare?.(row).outputs ?? []) makers.set(path, maker);
    }
  }
  return makers;
}

/** A mistyped input was never there, and must not cost another attempt of its supposed maker on every run. */
function wasThere({ path, reader: { group, row } }: Hole, selection: Selection, outcomes: Outcomes): boolean {
  if (group.searches && tidyPath(String(group.rows.reader("file")(row))) === path) return true;
  const stamp = stampIn(outcomes.basis?.(selection.keyOf(group, row))?.basis.stamps, path);
  return stamp !== undefined && stamp[2] !== MISSING && !isPattern(path);
}
