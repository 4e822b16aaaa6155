import type { TaskOptions } from "@blockyard/core/engine";
import type { Rows, Source } from "./rows.js";

export type KeyPath = readonly (string | number)[];

/** Throws the error for a key of one task, given as typed. */
export type Refuse = (path: KeyPath, message: string) => never;

/** Throws the error for the value in hand, whose key the caller knows. */
export type RefuseValue = (message: string) => never;

/** What one task does, with its parameters filled in. A task has changed when this has. */
export interface Definition {
  readonly run?: string | readonly string[];
  readonly call?: string;
  readonly init?: string;
  readonly wrapper?: readonly string[];
  readonly env?: Readonly<Record<string, string>>;
  readonly cwd?: string;
  readonly stdout?: string;
  readonly stderr?: string;
  readonly shellOptions?: string;
  /** Those of the file's `params` that it is given. */
  readonly params?: Readonly<Record<string, string>>;
  readonly value?: "json";
  readonly python?: string;
}

/** A task's `inputs` and `outputs`, with its parameters filled in and each path in its plainest form. */
export interface Declared {
  readonly inputs: readonly string[];
  readonly outputs: readonly string[];
}

/** The tasks of a group that ask for the same. */
export interface TaskClass {
  readonly options: TaskOptions;
  readonly count: number;
  readonly firstRow: number;
}

/** Rows sorted into numbered buckets. */
export interface Buckets {
  bucketOf(row: number): number;
  rowsIn(bucket: number): Int32Array;
}

/** One entry of `needs`. A task waits for the upstream tasks in its own bucket. */
export interface Join {
  readonly upstream: Group;
  /** The parameters that must agree. With none, there is one bucket. */
  readonly on: readonly string[];
  /** The task waits, but is not given the upstream results. */
  readonly orderOnly: boolean;
  /** Only holds the task back while an upstream placeholder may yet turn out to agree with it. */
  readonly isProvisional?: boolean;
  readonly bucketCount: number;
  readonly upstreamRows: Buckets;
  readonly downstreamRows: Buckets;
}

/** A path, and then what each `{name}` of the pattern takes from it. */
export type Match = readonly [file: string, ...captures: string[]];

/** A glob in which `{name}` matches within one path segment and becomes a parameter. */
export interface FilePattern {
  readonly typed: string;
  /** Those of a `Match`. */
  readonly names: readonly string[];
  /** Finds at least every match that has these values. */
  globFor(fixed?: ReadonlyMap<string, string>): string;
  /** For messages: the pattern with these values filled in. */
  show(fixed: ReadonlyMap<string, string>): string;
  /** The ways to read a path: first with each `{name}` taking all that it can, then as little. */
  readings(path: string): Iterable<Match>;
  sourceOf(paths: readonly string[]): Source;
}

/** One matching of a pattern, for the rows that wait for the same tasks and narrow it alike. */
export interface Search {
  /** Stays the same as other searches are made, and between runs. */
  readonly id: string;
  /** Its row in the `joins` of its `Searches`. */
  readonly row: number;
  /** The values that narrow the pattern. */
  readonly fixed: ReadonlyMap<string, string>;
  /** Its own parameters wait for another entry's search. */
  readonly isBlocked: boolean;
  /** It is there for an upstream task and not for a row of the entry's own, so it may find nothing. */
  readonly isOptional: boolean;
}

/** What the searches that are made have found, by id. */
export type Matches = ReadonlyMap<string, readonly Match[]>;

/** A `files` pattern that waits for the entry's `needs`. */
export interface Searches {
  readonly pattern: FilePattern;
  /** What it matched as the run began. */
  readonly paths: readonly string[];
  /** Where it is matched, for messages. */
  readonly place?: string;
  readonly list: readonly Search[];
  readonly joins: readonly Join[];
  /** The search that a row of the entry comes from, or stands for. */
  searchAt(row: number): Search;
}

/** One entry under `tasks`: a task for each of its rows. */
export interface Group {
  readonly name: string;
  readonly rows: Rows;
  readonly classes: readonly TaskClass[];
  readonly joins: readonly Join[];
  readonly searches?: Searches;
  readonly hasOutputs: boolean;
  readonly allowFailedNeeds: boolean;
  /** The columns that only set memory or walltime. A success outlasts an edit of them. */
  readonly sizeNames: readonly string[];
  /** A position in `classes`. */
  classOf(row: number): number;
  keyOf(row: number): string;
  define(row: number): Definition;
  /** Absent if the entry has neither `inputs` nor `outputs`. They are no part of its fingerprint. */
  declare?(row: number, only?: keyof Declared): Declared;
  /** The files that are known to bear on a task, though not declared. Absent if no row has any. */
  watch?(row: number): readonly string[];
  /** The parameters that a task may read, and that are no part of its key. */
  readonly looseNames: readonly string[];
}

export interface Task {
  readonly group: Group;
  readonly row: number;
}

export interface Campaign {
  /** Each comes after those that it needs. */
  readonly groups: readonly Group[];
  readonly notices: readonly string[];
  readonly matches: Matches;
  /** The same run file, with other searches made. Throws `INVALID_CONFIG` if the rows that they give are refused. */
  withMatches(matches: Matches): Campaign;
}
