// Looks at the files of the tasks that count as done.
import { setImmediate as nextTurn } from "node:timers/promises";
import { type Inventory, pathOf, type Stamp, type StampRequest } from "@blockyard/core/protocol";
import type { HostFiles } from "@blockyard/core/providers";
import type { Basis } from "@blockyard/journal";
import { findAtOrAbove } from "../graph/declared.js";
import { isDevice } from "../graph/outputs.js";
import type { Outcomes, Selection } from "../graph/selection.js";
import type { Group } from "../graph/types.js";
import { filesOf } from "../graph/watched.js";
import { accept, type Context, judge, latestStamp, type Present, stampIn, type Verdict } from "./judge.js";

/** A large batch makes a question worth its round trip. A small one is gone before the garbage collector must copy it. */
const BATCH_ROWS = { remote: 5000, local: 300 };
/** With several questions out, neither the host nor this thread waits for the other's every pause. */
const BATCHES_AHEAD = 4;
const MOST_STAMPS_KEPT = 20_000;

export type FileLookup = Pick<HostFiles, "stamp" | "missing" | "depleted">;

export interface SurveyOptions {
  /** Where a task's files are, given the executor that it ran on. Nothing where they cannot be looked at. */
  filesOf(group: Group, row: number, executor: string | undefined): FileLookup | undefined;
  /** Whether some of the files are behind a network connection. */
  readonly isRemote?: boolean;
  /** A digest of the source of each `call` group's module, by the group's name. */
  readonly modules?: ReadonlyMap<string, string>;
  /** By key, the successes that have been judged. Pass the same again, and those are not looked at twice. */
  readonly memo?: Map<string, Verdict>;
}

export interface Survey {
  /** By row, of the successes that are not simply as they were. */
  readonly verdicts: ReadonlyMap<Group, ReadonlyMap<number, Verdict>>;
  /** By key, what is to be recorded. */
  readonly bases: ReadonlyMap<string, Basis>;
  /** Some of what was seen, by path, which spares the nodes from reading it again. */
  readonly stamps: ReadonlyMap<string, Stamp>;
}

/**
 * One success, and where its part of a host's answers begins. It is a class because V8, having seen one batch of
 * object literals outlive a collection, would make all the rest among the old objects, which keeps their records alive.
 */
class Subject {
  constructor(
    readonly row: number,
    readonly key: string,
    readonly basis: Basis,
    readonly inputs: readonly string[],
    readonly outputs: readonly string[],
    readonly watched: readonly string[],
    /** Its outputs and its `stdout` file. */
    readonly made: readonly string[],
    readonly question: Question | undefined,
    readonly firstStamp: number,
  ) {}
}

/** What one batch asks of one host. */
class Question {
  readonly requests: StampRequest[] = [];
  readonly made: string[] = [];
  readonly folders: Inventory[] = [];
  stamps: readonly Stamp[] = [];
  /** With the folders that have lost files. */
  missing: ReadonlySet<string> = new Set();
  depleted: ReadonlySet<string> = new Set();

  async ask(files: FileLookup): Promise<void> {
    // Many tasks name one reference, and they mostly recorded it alike.
    const places = new Map<string, number>();
    const distinct: StampRequest[] = [];
    const order = this.requests.map((request) => {
      const place = places.get(pathOf(request));
      if (place !== undefined && String(distinct[place]) === String(request)) return place;
      places.set(pathOf(request), distinct.length);
      return distinct.push(request) - 1;
    });
    const [stamps, missing] = await Promise.all([
      distinct.length > 0 ? files.stamp(distinct) : [],
      this.made.length > 0 ? files.missing(this.made) : [],
    ]);
    this.stamps = order.map((place) => stamps[place] as Stamp);
    this.missing = new Set(missing);
    const folders = this.folders.filter(([path]) => !this.missing.has(path));
    if (folders.length === 0) return;
    this.depleted = new Set(await files.depleted(folders));
    this.missing = new Set([...this.missing, ...this.depleted]);
  }
}

export async function survey(
  selection: Selection,
  outcomes: Outcomes,
  options: SurveyOptions,
  isAccepted: (group: Group, row: number, key: string) => boolean,
): Promise<Survey> {
  const { modules, memo } = options;
  const batchRows = BATCH_ROWS[options.isRemote ? "remote" : "local"];
  const verdicts = new Map<Group, Map<number, Verdict>>();
  const bases = new Map<string, Basis>();
  const stamps = new Map<string, Stamp>();
  const leftByTasks = new Set<string>();
  /** Judged last, once all that tasks have left behind is known. */
  const deferred: (() => void)[] = [];

  for (const group of selection.groups.keys()) {
    if (group.rows.count === 0) continue;
    const module = modules?.get(group.name);
    const { stdout, call = "" } = group.define(0);
    const hasFiles = Boolean(group.declare ?? group.watch ?? stdout);
    if (!hasFiles && module === undefined && group.looseNames.length === 0) continue;
    const ours = new Map<number, Verdict>();
    verdicts.set(group, ours);
    const context: Context = {
      isMade: madeUpstream(group),
      isLeftByTask: ([path, , contents]) => leftByTasks.has(`${path}\0${contents}`),
      moduleName: call.replace(/#[^#/]+$/, ""),
    };
    const keep = (row: number, verdict: Verdict): void => {
      if (verdict.outdated ?? verdict.lacks ?? verdict.warnings[0]) ours.set(row, verdict);
    };
    const conclude = ({ row, key, basis }: Subject, present: Present, isWhole: boolean): void => {
      const judging = isWhole && isAccepted(group, row, key) ? accept : judge;
      const verdict = judging(basis, present, context);
      if (verdict.basis) bases.set(key, verdict.basis);
      memo?.set(key, verdict);
      keep(row, verdict);
    };

    const judgeBatch = (questions: ReadonlyMap<FileLookup, Question>, subjects: readonly Subject[]): void => {
      for (const question of questions.values()) {
        for (const stamp of question.stamps)
          if (stamp[1] && stamps.size < MOST_STAMPS_KEPT) stamps.set(stamp[0], stamp);
      }
      for (const subject of subjects) {
        const present = presentOf(subject, group, module);
        const isWhole = subject.question !== undefined || subject.inputs.length + subject.watched.length === 0;
        if (subject.basis.after) deferred.push(() => conclude(subject, present, isWhole));
        else conclude(subject, present, isWhole);
      }
    };

    const judging: Promise<void>[] = [];
    for (let from = 0; from < group.rows.count; from += batchRows) {
      const questions = new Map<FileLookup, Question>();
      const subjects: Subject[] = [];
      for (let row = from; row < Math.min(from + batchRows, group.rows.count); row++) {
        if (!selection.isDone(group, row)) continue;
        const { inputs, outputs, watched } = filesOf(group, row);
        const file = stdout === undefined ? undefined : group.define(row).stdout;
        const made = file === undefined || isDevice(file) || outputs.includes(file) ? outputs : [...outputs, file];
        const isAsked = inputs.length + watched.length + made.length > 0;
        if (!isAsked && module === undefined && group.looseNames.length === 0) continue;
        const key = selection.keyOf(group, row);
        const judged = memo?.get(key);
        if (judged) keep(row, judged);
        const recorded = judged ? undefined : outcomes.basis?.(key);
        if (!recorded) continue;
        const { basis, executor } = recorded;
        for (const [path, , contents] of basis.after ?? []) leftByTasks.add(`${path}\0${contents}`);
        const files = isAsked ? options.filesOf(group, row, executor) : undefined;
        if (files && !questions.has(files)) questions.set(files, new Question());
        const question = files && questions.get(files);
        const firstStamp = question?.requests.length ?? 0;
        for (const path of inputs) question?.requests.push(latestStamp(basis, path) ?? path);
        for (const path of watched) question?.requests.push(stampIn(basis.stamps, path) ?? path);
        for (const path of made) question?.made.push(path);
        for (const folder of basis.folders ?? []) if (outputs.includes(folder[0])) question?.folders.push(folder);
        subjects.push(new Subject(row, key, basis, inputs, outputs, watched, made, question, firstStamp));
      }
      if (judging.length >= BATCHES_AHEAD) await judging.shift();
      const answers = [...questions].map(([files, question]) => question.ask(files));
      const judged = Promise.all([judging.at(-1), ...answers]).then(() => judgeBatch(questions, subjects));
      judging.push(judged);
      // Once the question has gone, the next batch's records are read while the host looks.
      await Promise.race([judged, nextTurn()]);
    }
    await judging.at(-1);
  }
  for (const conclude of deferred) conclude();
  return { verdicts, bases, stamps };
}

function presentOf(subject: Subject, { rows, looseNames }: Group, module: string | undefined): Present {
  const { row, inputs, watched, outputs, made, question, firstStamp } = subject;
  const split = firstStamp + inputs.length;
  const cells: Record<string, unknown> = {};
  for (const name of looseNames) cells[name] = rows.reader(name)(row);
  return {
    inputs: question?.stamps.slice(firstStamp, split) ?? [],
    watched: question?.stamps.slice(split, split + watched.length) ?? [],
    missing: question?.missing.size ? made.filter((path) => question.missing.has(path)) : [],
    depleted: question?.depleted,
    outputs,
    module,
    cells,
  };
}

/** Only a missing input is asked about, so the paths are gathered on first use. */
function madeUpstream({ joins }: Group): (path: string) => boolean {
  let made: Set<string | undefined> | undefined;
  const gather = (): Set<string | undefined> => {
    const paths = new Set<string | undefined>();
    for (const { upstream } of joins) {
      for (let row = 0; row < upstream.rows.count; row++) {
        for (const path of upstream.declare?.(row).outputs ?? []) paths.add(path);
        paths.add(upstream.define(row).stdout?.replace(/^(\.\/)+/, ""));
      }
    }
    return paths;
  };
  return (path) => {
    made ??= gather();
    return findAtOrAbove(path, (part) => made?.has(part) === true) !== undefined;
  };
}
