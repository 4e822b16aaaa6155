// What a task that checkpoints keeps between attempts. It is in the run directory, so that it outlives any node.

import { isUtf8 } from "node:buffer";
import { hash } from "node:crypto";
import { mkdir, open, readdir, readFile, rename, rm, stat, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { type Output, runFiles, type Spent, STREAMS, type Stamp, type StreamName } from "@blockyard/core/protocol";
import { MAX_OUTPUT_BYTES, textOfEnd, textOfStart } from "../workers/capture.js";

/** The files by which the manager and the task speak. Each attempt starts with none. */
const FLAGS = ["warned", "finished", "unfinished"] as const;

type Flag = (typeof FLAGS)[number];

/** A later release must read this too. While an attempt runs, it says what holds if nothing more is heard of it. */
export interface CheckpointLedger extends Spent {
  /** The run and the task's fingerprint. */
  readonly definition: string;
  readonly submission: string;
  /** The attempt that wrote this. */
  readonly owner: string;
  readonly attempts: number;
  readonly ended: "stopped" | "failed" | "succeeded";
  /** Of its inputs, as its first attempt started. */
  readonly stamps?: readonly Stamp[];
  /** Its attempt has not been seen to end. */
  readonly isOpen?: boolean;
  /** The `--rerun` that it last started anew for. */
  readonly rerun?: string;
  /** Where the markers of its outputs are. */
  readonly runDir?: string;
  /** The outputs that it holds, and those of them that it has begun to write. */
  readonly outputs?: readonly string[];
  readonly written?: readonly string[];
}

export class CheckpointFolder {
  readonly name: string;
  readonly path: string;
  /** The part that is the task's own. */
  readonly own: string;

  constructor(runDir: string, run: string, key: string) {
    this.name = hash("sha256", key).slice(0, 20);
    this.path = join(runFiles.checkpoints(runDir, run), this.name);
    this.own = join(this.path, "files");
  }

  async read(): Promise<CheckpointLedger | undefined> {
    try {
      return JSON.parse(await readFile(join(this.path, "ledger.json"), "utf8"));
    } catch (error) {
      if ((error as NodeJS.ErrnoException).code === "ENOENT") return undefined;
      throw error;
    }
  }

  async write(ledger: CheckpointLedger): Promise<void> {
    const partial = join(this.path, `${ledger.owner}.part`);
    await writeFile(partial, JSON.stringify(ledger), { flush: true });
    await rename(partial, join(this.path, "ledger.json"));
  }

  /** Keeps the state of an unfinished task that starts anew, in place of any that was kept before. Gives where. */
  async setAside(): Promise<string> {
    const place = `${this.path}.previous`;
    await rm(place, { recursive: true, force: true });
    await rename(this.path, place);
    return place;
  }

  async prepare(carriesOn: boolean): Promise<void> {
    if (!carriesOn) await rm(this.path, { recursive: true, force: true });
    await mkdir(this.own, { recursive: true, mode: 0o700 });
    await Promise.all(FLAGS.map((flag) => rm(join(this.own, flag), { recursive: true, force: true })));
  }

  raise(flag: Flag): Promise<void> {
    return writeFile(join(this.own, flag), "");
  }

  /** By listing: NFS may say for a minute that a name is missing which a rank on another node has just made. */
  async raised(): Promise<Set<Flag>> {
    const names = await readdir(this.own).catch((error: NodeJS.ErrnoException): string[] => {
      // Nothing is taken for finished that cannot be seen to be.
      return error.code === "ENOENT" ? [] : ["unfinished"];
    });
    return new Set(FLAGS.filter((flag) => names.includes(flag)));
  }

  /** Takes a stream for which the task names no file. */
  fileFor(stream: StreamName): string {
    return join(this.path, stream);
  }

  /** Gives what went to this folder as if it had been captured, over all attempts. */
  async asCaptured(output: Output, isExact: boolean): Promise<Output> {
    let captured = output;
    for (const stream of STREAMS) {
      const path = this.fileFor(stream);
      const size = output[`${stream}File`] === path ? await sizeOf(path) : undefined;
      if (size === undefined) continue;
      const length = Math.min(size, MAX_OUTPUT_BYTES);
      const bytes = await readPart(path, stream === "stdout" ? 0 : size - length, length);
      const isWhole = length === size && (!isExact || isUtf8(bytes));
      const text = isWhole ? bytes.toString() : stream === "stdout" ? textOfStart(bytes) : textOfEnd(bytes);
      const { [`${stream}File` as const]: _, ...withoutFile } = captured;
      captured = { ...(isWhole ? (withoutFile as Output) : captured), [stream]: text };
    }
    return captured;
  }
}

export async function sizeOf(path: string): Promise<number | undefined> {
  return (await stat(path).catch(() => undefined))?.size;
}

async function readPart(path: string, offset: number, length: number): Promise<Buffer> {
  const file = await open(path);
  try {
    const { buffer, bytesRead } = await file.read(Buffer.alloc(length), 0, length, offset);
    return buffer.subarray(0, bytesRead);
  } finally {
    await file.close();
  }
}
