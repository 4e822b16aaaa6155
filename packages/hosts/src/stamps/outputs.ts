// Keeps anything but a finished output from having an output's name.

import { randomBytes } from "node:crypto";
import { lstat, mkdir, readdir, readFile, rename, rm, rmdir, unlink, writeFile } from "node:fs/promises";
import { basename, dirname, join } from "node:path";
import { runFiles } from "@blockyard/core/protocol";
import { ASIDE_SUFFIXES, codeOf, contentHash, unlessMissing } from "../files.js";

/** Leaves room for the suffix within the 255 bytes that a name can have. */
const LONGEST_NAME_BYTES = 200;

/** The file that says, while an attempt runs, that it is writing an output. Whoever finds it later can tidy up. */
interface Marker {
  readonly runDir: string;
  readonly owner: string;
  readonly output: string;
  /** Names a task that checkpoints, and will carry on with it. It stays in place, and so does this. */
  readonly keptFor?: string;
}

export function asidePath(path: string, kind: keyof typeof ASIDE_SUFFIXES): string {
  const name = basename(path);
  const short = Buffer.byteLength(name) > LONGEST_NAME_BYTES ? contentHash(name) : name;
  return `${dirname(path)}/.${short}${ASIDE_SUFFIXES[kind]}`;
}

/** A place beside an output that no later attempt uses. */
function keepingPath(path: string): string {
  return asidePath(`${path}.${randomBytes(3).toString("hex")}`, "previous");
}

function markerPath(runDir: string, output: string): string {
  return join(runFiles.writing(runDir), contentHash(output));
}

/** Names the task that is to carry on with an output, unless another has written it since. */
export async function keeperOf(runDir: string, output: string): Promise<string | undefined> {
  return (await readMarker(markerPath(runDir, output)))?.keptFor;
}

/** For a run that goes on in another run directory. */
export async function moveMarkers(from: string, to: string, outputs: readonly string[]): Promise<void> {
  await mkdir(runFiles.writing(to), { recursive: true });
  for (const output of outputs) await unlessMissing(rename(markerPath(from, output), markerPath(to, output)));
}

/** The outputs of one attempt, by their absolute paths. */
export class OutputClaim {
  readonly #runDir: string;
  readonly #owner: string;
  readonly #outputs: readonly string[];
  /** The outputs that have an earlier version set aside. */
  readonly withPrevious: Set<string> = new Set();
  /** By output, where that has gone which someone put under its name after a failed attempt. */
  readonly #interim = new Map<string, string>();
  readonly #keptFor: string | undefined;

  constructor(runDir: string, owner: string, outputs: readonly string[], keptFor?: string) {
    this.#keptFor = keptFor;
    this.#runDir = runDir;
    this.#owner = owner;
    this.#outputs = [...new Set(outputs)];
  }

  /** Makes their folders, and moves what has their names, so that it cannot pass for this attempt's work. */
  async take(): Promise<void> {
    for (const path of this.#outputs) {
      const [hasPrevious, exists] = await Promise.all([isMovable(asidePath(path, "previous")), isMovable(path)]);
      const wasCutShort = !(await this.#mark(path));
      const isWhole = exists && !wasCutShort && !hasPrevious;
      try {
        if (exists && !wasCutShort && hasPrevious) {
          const place = keepingPath(path);
          await unlessMissing(rename(path, place));
          this.#interim.set(path, place);
        } else if (exists) await moveAside(path, isWhole ? "previous" : "failed");
        else if (!hasPrevious) await mkdir(dirname(path), { recursive: true });
      } catch (error) {
        await rm(this.#markerOf(path), { force: true });
        throw error;
      }
      if (hasPrevious || isWhole) this.withPrevious.add(path);
    }
  }

  /** Takes them as an earlier attempt of the same task has left them. */
  async takeOver(): Promise<void> {
    for (const path of this.#outputs) {
      await this.#mark(path);
      await mkdir(dirname(path), { recursive: true });
      if (await isMovable(asidePath(path, "previous"))) this.withPrevious.add(path);
    }
  }

  /** False once another attempt has taken them, as after this node was given up for lost. They are then left alone. */
  async isHeld(): Promise<boolean> {
    const [first] = this.#outputs;
    return first === undefined || (await readMarker(this.#markerOf(first)))?.owner === this.#owner;
  }

  /** Removes what the new outputs replace. Gives the folders that keep files which they do not. */
  async commit(): Promise<string[]> {
    for (const path of this.#outputs) await unlink(this.#markerOf(path));
    const kept: string[] = [];
    for (const path of this.#outputs) {
      await rm(asidePath(path, "failed"), { recursive: true, force: true });
      const interim = this.#interim.get(path);
      if (interim && !(await removeReplaced(interim, path))) kept.push(interim);
      const previous = asidePath(path, "previous");
      if (!this.withPrevious.has(path) || (await removeReplaced(previous, path))) continue;
      kept.push(keepingPath(path));
      await rename(previous, kept.at(-1) as string);
    }
    return kept;
  }

  /** Moves aside what was written, and gives those outputs. */
  async abandon(): Promise<string[]> {
    const moved: string[] = [];
    for (const path of this.#keptFor ? [] : this.#outputs) {
      const marker = this.#markerOf(path);
      if ((await readMarker(marker))?.owner === this.#owner && (await abandon(marker, path))) moved.push(path);
    }
    return moved;
  }

  #markerOf(path: string): string {
    return markerPath(this.#runDir, path);
  }

  /** False if there was a marker already. */
  async #mark(output: string): Promise<boolean> {
    const marker: Marker = { runDir: this.#runDir, owner: this.#owner, output, keptFor: this.#keptFor };
    const write = (flag: string): Promise<void> => writeFile(this.#markerOf(output), JSON.stringify(marker), { flag });
    try {
      await write("wx");
      return true;
    } catch (error) {
      await mkdir(runFiles.writing(this.#runDir), { recursive: true });
      await write("w");
      return codeOf(error) !== "EEXIST";
    }
  }
}

/** Moves aside what attempts left when they were killed. None of those whose owner starts so may still be running. */
export async function abandonOutputs(runDir: string, ownerPrefix = ""): Promise<void> {
  const folder = runFiles.writing(runDir);
  for (const name of (await unlessMissing(readdir(folder))) ?? []) {
    const marker = await readMarker(join(folder, name));
    // A copy of a project has the original's markers, which name the original's files.
    if (marker?.runDir !== runDir || !marker.owner.startsWith(ownerPrefix) || marker.keptFor) continue;
    await abandon(join(folder, name), marker.output).catch(() => {});
  }
}

/** The outputs that attempts are writing, or were when they were killed. */
export async function unfinishedOutputs(runDir: string): Promise<string[]> {
  const folder = runFiles.writing(runDir);
  const outputs: string[] = [];
  for (const name of (await unlessMissing(readdir(folder))) ?? []) {
    const marker = await readMarker(join(folder, name));
    if (marker) outputs.push(marker.output);
  }
  return outputs;
}

/** Whether anything had been written. */
async function abandon(marker: string, output: string): Promise<boolean> {
  const exists = await isMovable(output);
  if (exists) await moveAside(output, "failed");
  await rm(marker, { force: true });
  return exists;
}

async function readMarker(path: string): Promise<Marker | undefined> {
  const text = await unlessMissing(readFile(path, "utf8"));
  try {
    return JSON.parse(text ?? "") as Marker;
  } catch {
    return undefined;
  }
}

/** A device or a pipe is written through, and holds nothing. */
async function isMovable(path: string): Promise<boolean> {
  const stats = await unlessMissing(lstat(path));
  return stats !== undefined && (stats.isFile() || stats.isDirectory() || stats.isSymbolicLink());
}

async function moveAside(path: string, kind: keyof typeof ASIDE_SUFFIXES): Promise<void> {
  if (kind === "failed") await rm(asidePath(path, kind), { recursive: true, force: true });
  await unlessMissing(rename(path, asidePath(path, kind)));
}

/** A folder may hold files that the task never wrote, so only those with a successor go. True if none is left. */
async function removeReplaced(previous: string, current: string): Promise<boolean> {
  const [old, fresh] = await Promise.all([unlessMissing(lstat(previous)), unlessMissing(lstat(current))]);
  if (!old) return true;
  if (!old.isDirectory()) {
    if (fresh) await rm(previous);
    return fresh !== undefined;
  }
  let isEmpty = true;
  for (const name of await readdir(previous)) {
    if (!(await removeReplaced(`${previous}/${name}`, `${current}/${name}`))) isEmpty = false;
  }
  if (isEmpty) await rmdir(previous);
  return isEmpty;
}
