// Compares what one success rested on with what is there now.
import { MISSING, type Stamp } from "@blockyard/core/protocol";
import type { Basis } from "@blockyard/journal";

/** Something that is no longer as it was, and the file, module or parameter that it concerns. */
export interface Change {
  readonly kind:
    | "input"
    /** It changed while the task ran. */
    | "input-in-use"
    /** It changed during two attempts, so the task is taken to be what changes it. */
    | "input-rewritten"
    | "input-missing"
    /** A cell outside `key` now names another declared file. */
    | "path"
    | "output-missing"
    /** An output folder has lost files. */
    | "output-depleted"
    | "stdout-missing"
    | "watched"
    | "module"
    | "cell";
  readonly what: string;
}

/** A success as it is now. */
export interface Present {
  readonly inputs: readonly Stamp[];
  readonly watched: readonly Stamp[];
  readonly outputs: readonly string[];
  /** Of its outputs and its `stdout` file. */
  readonly missing: readonly string[];
  /** Folders that count as missing only because they have lost files. */
  readonly depleted?: ReadonlySet<string>;
  readonly module?: string;
  /** Those outside `key`. */
  readonly cells: Readonly<Record<string, unknown>>;
}

export interface Context {
  /** Whether a task that this one needs makes the path. */
  isMade(path: string): boolean;
  /** Whether some task's attempt left the file like this. */
  isLeftByTask(stamp: Stamp): boolean;
  /** As typed. */
  readonly moduleName: string;
}

export interface Verdict {
  /** Why the task is to run again. */
  readonly outdated?: Change;
  /** A file to make again before a dependant runs. */
  readonly lacks?: Change;
  /** An output to make again if no task needs this one. */
  readonly lost?: Change;
  readonly warnings: readonly Change[];
  /** What to record in place of the basis, where that has become incomplete or its times are old. */
  readonly basis?: Basis;
}

export function stampIn(stamps: readonly Stamp[] | undefined, path: string): Stamp | undefined {
  if (!stamps || stamps.length < 16) return stamps?.find((stamp) => stamp[0] === path);
  const index = indexes.get(stamps) ?? new Map(stamps.map((stamp) => [stamp[0], stamp]));
  indexes.set(stamps, index);
  return index.get(path);
}

const indexes = new WeakMap<readonly Stamp[], Map<string, Stamp>>();

/** The last that was seen of a path. */
export function latestStamp({ stamps, after }: Basis, path: string): Stamp | undefined {
  return stampIn(after, path) ?? stampIn(stamps, path);
}

export function judge(basis: Basis, present: Present, context: Context): Verdict {
  const warnings: Change[] = [];
  /** By path, the stamps to record. */
  let fresh: Map<string, Stamp> | undefined;
  const record = (stamp: Stamp): void => {
    fresh = (fresh ?? new Map()).set(stamp[0], stamp);
  };

  const edited = Object.keys(present.cells).filter((name) => {
    const recorded = basis.parameters?.[name];
    return recorded !== undefined && String(recorded) !== String(present.cells[name]);
  });
  const moved = edited.length > 0 ? movedPath(basis, present, edited) : undefined;
  if (moved !== undefined) return { outdated: { kind: "path", what: moved }, warnings };
  for (const name of edited) warnings.push({ kind: "cell", what: name });

  for (const now of present.inputs) {
    const [what, times, contents] = now;
    const last = latestStamp(basis, what);
    const changedInUse = stampIn(basis.after, what) !== undefined;
    if (contents === MISSING) {
      // Running it could only fail. A task that moves or compresses its input left it missing itself.
      if (last?.[2] !== MISSING && !context.isMade(what)) warnings.push({ kind: "input-missing", what });
    } else if (!last) record(now);
    else if (changedInUse && !basis.rewritten?.includes(what)) {
      return { outdated: { kind: "input-in-use", what }, warnings };
    } else if (contents !== last[2] && !(changedInUse && context.isLeftByTask(now))) {
      return { outdated: { kind: "input", what }, warnings };
    } else {
      if (changedInUse) warnings.push({ kind: "input-rewritten", what });
      if (contents === last[2] && times !== last[1]) record(now);
    }
  }

  for (const now of present.watched) {
    const [what, times, contents] = now;
    const last = stampIn(basis.stamps, what);
    if (contents === MISSING) continue;
    if (last && last[2] !== MISSING && last[2] !== contents) warnings.push({ kind: "watched", what });
    else if (last?.[1] !== times || last[2] !== contents) record(now);
  }

  const module = basis.module ?? present.module;
  if (present.module !== undefined && module !== present.module) {
    warnings.push({ kind: "module", what: context.moduleName });
  }
  const unaccepted = present.missing.filter((path) => !basis.gone?.includes(path)).map((path) => lack(path, present));
  const lost = unaccepted.find(({ kind }) => kind !== "stdout-missing");
  warnings.push(...unaccepted.filter(({ kind }) => kind === "stdout-missing"));

  const outputs = present.outputs.length > 0 ? present.outputs : basis.outputs;
  const gone = basis.gone?.filter((path) => present.missing.includes(path));
  const isCurrent = !fresh && module === basis.module && isSame(outputs, basis.outputs) && isSame(gone, basis.gone);
  return {
    lacks: firstLack(present),
    lost,
    warnings,
    basis: isCurrent ? undefined : { ...basis, ...withStamps(basis, fresh), module, outputs, gone },
  };
}

/** Takes the success to rest on what is there now. */
export function accept(basis: Basis, present: Present, context: Context): Verdict {
  // A deleted intermediate file keeps its stamp, so that a copy which is put back is judged against it.
  const stamps = [...present.inputs, ...present.watched].map((now) =>
    now[2] === MISSING && context.isMade(now[0]) ? (latestStamp(basis, now[0]) ?? now) : now,
  );
  const some = <T>(list: readonly T[]): readonly T[] | undefined => (list.length > 0 ? list : undefined);
  return {
    lacks: firstLack(present),
    warnings: [],
    basis: {
      stamps: some(stamps),
      rewritten: basis.rewritten,
      outputs: some(present.outputs),
      folders: basis.folders,
      gone: some(present.missing),
      module: present.module,
      parameters: { ...basis.parameters, ...present.cells },
    },
  };
}

function lack(what: string, { outputs, depleted }: Present): Change {
  if (depleted?.has(what)) return { kind: "output-depleted", what };
  return { kind: outputs.includes(what) ? "output-missing" : "stdout-missing", what };
}

function firstLack(present: Present): Change | undefined {
  const [path] = present.missing;
  return path === undefined ? undefined : lack(path, present);
}

/** A declared path that holds an edited cell and is new to the record. With no record, nothing is known to have moved. */
function movedPath(basis: Basis, { inputs, outputs, cells }: Present, edited: readonly string[]): string | undefined {
  if (!basis.stamps && !basis.outputs) return undefined;
  const values = edited.map((name) => String(cells[name]).replace(/^(\.\/)+|\/+$/g, "")).filter(Boolean);
  const unknown = [
    ...inputs.map(([path]) => path).filter((path) => !stampIn(basis.stamps, path)),
    ...outputs.filter((path) => !basis.outputs?.includes(path)),
  ];
  return unknown.find((path) => values.some((value) => path.includes(value)));
}

function withStamps(basis: Basis, fresh: ReadonlyMap<string, Stamp> | undefined): Pick<Basis, "stamps" | "after"> {
  const { stamps = [], after } = basis;
  if (!fresh) return {};
  const kept = stamps.filter(([path]) => !fresh.has(path));
  return { stamps: [...kept, ...fresh.values()], after: after?.map((stamp) => fresh.get(stamp[0]) ?? stamp) };
}

function isSame(one: readonly string[] = [], other: readonly string[] = []): boolean {
  return one.length === other.length && one.every((path, index) => path === other[index]);
}
