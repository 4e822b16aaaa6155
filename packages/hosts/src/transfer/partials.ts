// Files that are still arriving. Each is written beside its target, under a hidden name. When a large one is cut short
// it is moved into `.blockyard/partial/`, where a note says what it was to be, and the next transfer carries on with it.
import { randomUUID } from "node:crypto";
import { renameSync, rmSync, type Stats } from "node:fs";
import { chmod, mkdir, open, readdir, readFile, rename, rm, rmdir, stat, truncate, writeFile } from "node:fs/promises";
import { basename, dirname, join } from "node:path";
import { onExit } from "../exit.js";
import { codeOf, PARTIAL_SUFFIX, unlessMissing } from "../files.js";
import { type Disk, THREADED } from "./disk.js";
import { hashOfStart } from "./parcel.js";
import { type FileStamp, type Item, LARGE_BYTES, PERMISSION_BITS, type Resume, TAKEN } from "./tree.js";

const NOTE = ".note";
/** One that has not grown for this long has no transfer. */
const IDLE_MS = 60_000;

const folderOf = (root: string): string => join(root, ".blockyard", "partial");
const newId = (): string => randomUUID().slice(-12);

function placesOf(root: string, path: string, id: string): Record<"beside" | "parked" | "note", string> {
  const parked = join(folderOf(root), id);
  return { beside: join(root, dirname(path), `.${id}${PARTIAL_SUFFIX}`), parked, note: parked + NOTE };
}

async function listNotes(root: string): Promise<{ id: string; path: string }[]> {
  const names = (await readdir(folderOf(root)).catch(() => [])).filter((name) => name.endsWith(NOTE));
  const read = (name: string): Promise<string> => readFile(join(folderOf(root), name), "utf8").catch(() => "");
  return Promise.all(names.map(async (name) => ({ id: basename(name, NOTE), path: await read(name) })));
}

/** For each path, the longest start that an earlier transfer left of it. */
export async function findResumes(root: string, paths: readonly string[]): Promise<(Resume | null)[]> {
  const found = new Map<string, Resume>();
  for (const { id, path } of (await listNotes(root)).filter(({ path }) => paths.includes(path))) {
    const { beside, parked } = placesOf(root, path, id);
    // In this order, since its last writer may be just now moving it.
    const file = await open(beside).catch(() => open(parked).catch(() => undefined));
    if (!file) continue;
    try {
      const { size: length } = await file.stat();
      if (length >= (found.get(path)?.length ?? 0))
        found.set(path, { id, length, hash: await hashOfStart(file.fd, length) });
    } finally {
      await file.close();
    }
  }
  return paths.map((path) => found.get(path) ?? null);
}

/** Removes what no transfer is writing. */
export async function sweepPartials(root: string): Promise<void> {
  for (const { id, path } of await listNotes(root)) {
    const places = placesOf(root, path, id);
    const stats = await stat(places.beside).catch(() => undefined);
    if (stats && Date.now() - stats.ctimeMs < IDLE_MS) continue;
    for (const place of Object.values(places)) await rm(place, { force: true }).catch(() => {});
  }
  await rmdir(folderOf(root)).catch(() => {});
}

/** One file on its way in. Every one must be finished, discarded or set down. */
export class PartialFile {
  readonly #root: string;
  readonly #item: Item;
  readonly #places: ReturnType<typeof placesOf>;
  readonly #withdraw = onExit(() => this.#putAway());
  readonly #disk: Disk;
  #fd: number | undefined;
  #isNoted = false;
  #length = 0;

  constructor(root: string, item: Item, forSmall: Disk) {
    this.#disk = item.size < LARGE_BYTES ? forSmall : THREADED;
    this.#root = root;
    this.#item = item;
    this.#places = placesOf(root, item.path, newId());
  }

  /** With `resumed`, the sender has found that the item's earlier start is true to the source. */
  async open(resumed: boolean): Promise<void> {
    const { path, size, mode, resume } = this.#item;
    const { beside, note } = this.#places;
    if (size >= LARGE_BYTES) {
      // Where this cannot be written, the file can still arrive in one go.
      this.#isNoted = await mkdir(dirname(note), { recursive: true, mode: 0o700 })
        .then(() => writeFile(note, path))
        .then(
          () => true,
          () => false,
        );
    }
    const isTaken = resume && (await this.#takeOver(resume.id));
    if (resumed && !isTaken) throw taken();
    if (isTaken && !resumed) await rm(beside);
    // Its owner must be able to write to it again after a cut.
    this.#fd = await this.#disk.open(
      beside,
      resumed ? "r+" : "wx",
      (mode & PERMISSION_BITS) | (this.#isNoted ? 0o600 : 0),
    );
    if (resumed && resume) this.#length = resume.length;
  }

  async write(pieces: Buffer[]): Promise<void> {
    const fd = this.#fd as number;
    // After a cut link the old gateway may still be fed, and must not write into a file that the new one has finished.
    if (this.#isNoted && !(await unlessMissing(stat(this.#places.beside)))) throw taken();
    const bytes = pieces.length === 1 ? (pieces[0] as Buffer) : Buffer.concat(pieces);
    for (let at = 0; at < bytes.length; ) {
      at += await this.#disk.write(fd, bytes, at, bytes.length - at, this.#length + at);
    }
    this.#length += bytes.length;
  }

  /** Gives it its name. */
  async finish(): Promise<FileStamp> {
    const { path, mode, mtimeMs, resume } = this.#item;
    const [disk, fd, { beside }] = [this.#disk, this.#fd as number, this.#places];
    let stats: Stats;
    try {
      if (resume) await truncate(beside, this.#length);
      await disk.futimes(fd, Date.now() / 1000, mtimeMs / 1000);
      stats = await disk.fstat(fd);
      if (this.#isNoted && stats.mode & ~mode & PERMISSION_BITS)
        await chmod(beside, stats.mode & mode & PERMISSION_BITS);
      await this.#close();
      await disk.rename(beside, join(this.#root, path));
    } catch (error) {
      throw codeOf(error) === "ENOENT" ? taken() : error;
    }
    this.#withdraw();
    if (this.#isNoted) await rm(this.#places.note, { force: true });
    return { size: stats.size, mtimeMs: stats.mtimeMs };
  }

  async discard(): Promise<void> {
    this.#withdraw();
    await this.#close().catch(() => {});
    for (const place of [this.#places.beside, this.#places.note]) await rm(place, { force: true }).catch(() => {});
  }

  /** Keeps it for the next transfer, if it is large. */
  async setDown(): Promise<void> {
    this.#withdraw();
    await this.#close().catch(() => {});
    this.#putAway();
  }

  async #close(): Promise<void> {
    const fd = this.#fd;
    this.#fd = undefined;
    if (fd !== undefined) await this.#disk.close(fd);
  }

  /** Messages name the file that the user knows. */
  explain(message: string): string {
    return message.replace(basename(this.#places.beside), basename(this.#item.path));
  }

  #putAway(): void {
    const { beside, parked } = this.#places;
    try {
      if (this.#isNoted) renameSync(beside, parked);
      else rmSync(beside, { force: true });
    } catch {
      // It is on another disk than its note, which finds it where it is.
    }
  }

  /** The new name is what tells an earlier writer to stop. */
  async #takeOver(id: string): Promise<boolean> {
    const { beside, parked, note } = placesOf(this.#root, this.#item.path, id);
    const move = (from: string): Promise<void> => rename(from, this.#places.beside);
    const moved = await move(beside)
      .catch(() => move(parked))
      .then(
        () => true,
        () => false,
      );
    await rm(note, { force: true });
    return moved;
  }
}

function taken(): Error {
  return Object.assign(new Error("another transfer is writing it"), { code: TAKEN });
}
