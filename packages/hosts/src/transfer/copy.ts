import { posix } from "node:path";
import { Readable } from "node:stream";
import { hasCode, messageOf } from "@blockyard/core";
import { forEachLimited } from "./for-each-limited.js";
import { type CopyHistory, decideCopy, type Side, type SourceState } from "./history.js";
import { TransferMeter } from "./meter.js";
import { type FileSelection, filterOf } from "./selection.js";
import {
  type Arrival,
  CHANGED,
  type FileInfo,
  type FileStamp,
  type FileTree,
  type Item,
  LARGE_BYTES,
  TAKEN,
} from "./tree.js";

/** Enough to hide the round trip of a parcel and a file server's delay, and within a laptop's limit on open files. */
const PARCELS_AT_ONCE = 16;
const PARCEL_FILES = 256;
const PARCEL_BYTES = 4 * 2 ** 20;
/** Where a failed task's version of a file goes, in place of replacing the good one. */
export const FAILED_FOLDER = ".blockyard/failed";
/** For a target that no copy put there. */
const UNKNOWN: FileStamp = { size: -1, mtimeMs: 0 };

export interface CopyReport {
  readonly files: number;
  readonly bytes: number;
  readonly unchanged: number;
  /** Left alone, because they have changed only at the target. */
  readonly kept: readonly string[];
  /** Put in `FAILED_FOLDER`. */
  readonly diverted: readonly string[];
  /** Outputs that a task has begun and not finished. */
  readonly unfinished: readonly string[];
  readonly unmatched: readonly string[];
  readonly problems: readonly string[];
}

export interface CopyOptions {
  readonly trees: Record<Side, FileTree>;
  readonly from: Side;
  readonly selection: FileSelection;
  /** Updated as files arrive. */
  readonly history: CopyHistory;
  /** Where a target that may be worth more than its source is saved before it is replaced. Without it, none is. */
  readonly backUps?: { readonly folder: string; onSaved(path: string): void };
  /** By default every source is good. */
  readonly stateOf?: (path: string) => SourceState;
  /** When the run began that is writing the sources, or has just ended. */
  readonly liveSinceMs?: number;
  readonly meter?: TransferMeter;
  /** Told what is left to send. */
  onStart?(files: number, bytes: number): void;
}

interface Move extends FileInfo {
  readonly how: "copy" | "displace" | "divert";
  readonly state: SourceState;
}

export interface CopyPlan extends Omit<CopyReport, "files" | "bytes" | "diverted"> {
  readonly moves: readonly Move[];
  readonly emptyFolders: readonly string[];
}

const otherSide = (side: Side): Side => (side === "local" ? "remote" : "local");

export function bytesIn(files: readonly FileStamp[]): number {
  return files.reduce((sum, { size }) => sum + size, 0);
}

/** Compares the two sides, and changes neither. */
export async function planCopy(options: CopyOptions): Promise<CopyPlan> {
  const { trees, from, selection, history, stateOf, liveSinceMs } = options;
  const to = otherSide(from);
  const { files, emptyFolders, unfinished = [], ...scan } = await trees[from].scan(selection);
  // The other machine does not get to choose where files land here.
  const isWanted = filterOf(selection);
  const offered = files.filter(({ path }) => isWanted(path));
  const clashes = from === "remote" ? await findClashes(offered, options) : new Map<string, string>();
  const entries = offered.filter(({ path }) => !clashes.has(path));
  const targets = entries.length > 0 ? await trees[to].stamps(entries.map(({ path }) => path)) : [];

  const plan = { moves: [] as Move[], kept: [] as string[], unchanged: 0 };
  for (const [i, entry] of entries.entries()) {
    const last = history.get(entry.path);
    const target = targets[i] ?? null;
    const isOfThisRun = liveSinceMs !== undefined && last?.liveSinceMs === liveSinceMs;
    const written = stateOf?.(entry.path) ?? "good";
    // A glimpse from earlier in the same run is to be saved, but not to stand for how the run ended.
    const state = written === "failed" && isOfThisRun ? "unsure" : written;
    const isDiverted = from === "remote" && last?.isDiverted;
    const isDraft = last?.isDraft || (isOfThisRun && state === "running");
    const before = last && { source: last[from], target: last[to], isDraft, isDiverted };
    const how = decideCopy(entry, target, before, state);
    if (how === "keep") plan.kept.push(entry.path);
    else if (how !== "same") plan.moves.push({ ...entry, how, state });
    else {
      plan.unchanged++;
      record(options, entry, target as FileStamp, {
        isDraft: last?.isDraft && (from === "local" || state === "failed" || state === "running"),
        liveSinceMs: last?.liveSinceMs,
        isDiverted: last?.isDiverted && target?.mtimeMs === last[to].mtimeMs && entry.mtimeMs === last[from].mtimeMs,
      });
    }
  }
  const clashing = [...clashes].map(
    ([path, other]) => `${path}: this disk takes it for ${other}. Rename one, or use a disk that tells them apart`,
  );
  const problems = [...scan.problems, ...clashing];
  return { ...plan, ...scan, unfinished, problems, emptyFolders: emptyFolders.filter(isWanted) };
}

/** Copies what is new or changed, and deletes nothing. One bad file does not stop the others; a lost link does. */
export async function copyChanged(options: CopyOptions): Promise<CopyReport> {
  const { trees, from, history, backUps, onStart, meter = new TransferMeter("") } = options;
  const to = otherSide(from);
  const { moves, emptyFolders, ...plan } = await planCopy(options);
  const report = { ...plan, files: 0, bytes: 0, diverted: [] as string[], problems: [...plan.problems] };
  const note = (what: string, error: unknown): void => {
    meter.signal.throwIfAborted();
    if (hasCode(error, "HOST_UNREACHABLE")) throw error;
    report.problems.push(`${what}: ${messageOf(error)}`);
  };
  meter.signal.throwIfAborted();
  if (emptyFolders.length > 0) await trees[to].makeFolders(emptyFolders).catch((error) => note("folders", error));
  if (moves.length === 0) return report;

  const large = moves.filter(({ size }) => size >= LARGE_BYTES).map(targetOf);
  const found = large.length > 0 ? await trees[to].resumes(large) : [];
  const resumes = new Map(large.map((path, i) => [path, found[i] ?? undefined]));
  const resumed = found.reduce((sum, resume) => sum + (resume?.length ?? 0), 0);
  onStart?.(moves.length, Math.max(0, bytesIn(moves) - resumed));
  meter.begin({ files: moves.length, bytes: bytesIn(moves) });
  meter.skip(resumed);

  const send = async (parcel: readonly Move[], isFirstTry: boolean): Promise<void> => {
    const items = parcel.map((move): Item => {
      const { path, size, mtimeMs, mode } = move;
      if (!isFirstTry || size < LARGE_BYTES) return { path, size, mtimeMs, mode };
      // A file that never rests, such as a log, is taken as it is found the second time.
      return { path, size, mtimeMs, mode, resume: resumes.get(targetOf(move)), mustRest: move.state !== "running" };
    });
    const targets = items.map((item, i) => ({ ...item, path: targetOf(parcel[i] as Move) }));
    const arrivals = await carry(items, trees[from].read(items), (content) => trees[to].write(targets, content), meter);
    for (const [i, move] of parcel.entries()) {
      const arrival = arrivals[i] as Arrival;
      if (!("problem" in arrival)) arrive(move, arrival);
      else if (isFirstTry && (arrival.code === TAKEN || arrival.code === CHANGED)) await send([move], false);
      // Running tasks remove their scratch files.
      else if (!(arrival.atSource && arrival.code === "ENOENT")) note(move.path, arrival.problem);
    }
  };
  const arrive = (move: Move, stamp: FileStamp): void => {
    if (move.how === "divert") report.diverted.push(move.path);
    if (move.how === "divert") record(options, move, history.get(move.path)?.[to] ?? UNKNOWN, { isDiverted: true });
    else if (move.state === "running") record(options, move, stamp, { liveSinceMs: options.liveSinceMs });
    else record(options, move, stamp, { isDraft: move.state === "failed" });
    report.files++;
    report.bytes += move.size;
  };
  const isSaved = async ({ path, how }: Move): Promise<boolean> => {
    if (!backUps || how !== "displace") return true;
    try {
      await trees[to].backUp(path, backUps.folder);
      backUps.onSaved(path);
      return true;
    } catch (error) {
      note(path, error);
      return false;
    }
  };
  await forEachLimited(parcelsOf(moves), PARCELS_AT_ONCE, async (parcel) => {
    meter.signal.throwIfAborted();
    const ready: Move[] = [];
    await forEachLimited(parcel, 4, async (move) => void ((await isSaved(move)) && ready.push(move)));
    if (ready.length === 0) return;
    await send(ready, true).catch((error: unknown) => note(ready.map(({ path }) => path).join(", "), error));
  });
  return report;
}

/** Passes a parcel from one side to the other, counting its bytes. */
async function carry(
  items: readonly Item[],
  source: Readable,
  write: (content: Readable) => Promise<Arrival[]>,
  meter: TransferMeter,
): Promise<Arrival[]> {
  // How the files have fared is known only at the end, so until then they are counted by their sizes.
  let [passed, surplus] = [0, 0];
  async function* counted(): AsyncGenerator<Buffer> {
    for await (const chunk of source) {
      meter.add(chunk.length);
      surplus += chunk.length;
      for (; passed < items.length - 1 && surplus >= (items[passed] as Item).size; meter.addFile()) {
        surplus -= (items[passed++] as Item).size;
      }
      yield chunk;
    }
  }
  const content = Readable.from(counted(), { objectMode: false }).on("error", () => {});
  const stop = (): void => {
    source.destroy();
    content.destroy(meter.signal.reason);
  };
  source.on("error", () => {});
  meter.signal.addEventListener("abort", stop);
  try {
    meter.signal.throwIfAborted();
    const arrivals = await write(content);
    for (; passed < items.length; passed++) meter.addFile();
    return arrivals;
  } finally {
    meter.signal.removeEventListener("abort", stop);
    stop();
  }
}

function targetOf({ path, how }: Move): string {
  return how === "divert" ? posix.join(FAILED_FOLDER, path) : path;
}

function record(
  { from, history }: CopyOptions,
  { path, size, mtimeMs }: FileInfo,
  target: FileStamp,
  { isDraft, isDiverted, liveSinceMs }: { isDraft?: boolean; isDiverted?: boolean; liveSinceMs?: number },
): void {
  const source = { size, mtimeMs };
  const stamps = from === "local" ? { local: source, remote: target } : { local: target, remote: source };
  history.set(path, {
    ...stamps,
    isDraft: isDraft || undefined,
    isDiverted: isDiverted || undefined,
    liveSinceMs,
    seenAtMs: from === "remote" ? Date.now() : (history.get(path)?.seenAtMs ?? 0),
  });
}

/** Small files go together, spread over all the parcels that are under way at once. A large one goes alone, and last. */
function parcelsOf(moves: readonly Move[]): Move[][] {
  const small = moves.filter(({ size }) => size < LARGE_BYTES);
  const most = Math.min(PARCEL_FILES, Math.ceil(small.length / PARCELS_AT_ONCE));
  const parcels: Move[][] = [];
  let bytes = 0;
  for (const move of small) {
    const last = parcels.at(-1);
    const fits = last !== undefined && last.length < most && bytes < PARCEL_BYTES;
    if (fits) last.push(move);
    else parcels.push([move]);
    bytes = (fits ? bytes : 0) + move.size;
  }
  return [...parcels, ...moves.filter(({ size }) => size >= LARGE_BYTES).map((move) => [move])];
}

/** The files that would overwrite another, now or from an earlier download, on a disk that ignores case as a Mac's does. */
async function findClashes(files: readonly FileInfo[], { trees, history }: CopyOptions): Promise<Map<string, string>> {
  const fold = (path: string): string => path.normalize().toLowerCase();
  const owners = new Map([...history.keys()].map((path) => [fold(path), path]));
  const clashes = new Map<string, string>();
  for (const path of files.map(({ path }) => path).sort()) {
    const owner = owners.get(fold(path)) ?? path;
    if (owner === path) owners.set(fold(path), path);
    else clashes.set(path, owner);
  }
  if (clashes.size === 0 || !(await trees.local.ignoresCase?.())) return new Map();
  // A file that has only been renamed there has no rival.
  const rivals = await trees.remote.stamps([...clashes.values()]);
  return new Map([...clashes].filter((_, i) => rivals[i]));
}
