// Reads the results that managers left on disk, whichever release they belonged to.

import { posix } from "node:path";
import { deserialize } from "node:v8";
import { hasCode, messageOf } from "@blockyard/core";
import { PROTOCOL_VERSION, type SavedResults } from "@blockyard/core/protocol";
import type { Host } from "@blockyard/core/providers";

/** The first release's. Every version since reads its results as they are; one that cannot converts them in `parse`. */
const OLDEST_VERSION = 2;

export interface SavedFiles {
  /** By path. */
  readonly saved: Map<string, SavedResults>;
  /** A notice for each file that could not be used. */
  readonly problems: string[];
}

function parse(bytes: Uint8Array): SavedResults {
  const saved: SavedResults | undefined = deserialize(bytes);
  if (saved && saved.version > PROTOCOL_VERSION) throw new Error("a newer release of Blockyard wrote them");
  if (!(saved && saved.version >= OLDEST_VERSION && Array.isArray(saved.results))) throw new Error("unknown format");
  return saved;
}

/** Rejects only if the host cannot be reached. */
export async function readSaved(host: Pick<Host, "list" | "readFile">, folder: string): Promise<SavedFiles> {
  const files: SavedFiles = { saved: new Map(), problems: [] };
  const report = (path: string, error: unknown): [] => {
    if (hasCode(error, "HOST_UNREACHABLE")) throw error;
    files.problems.push(
      `Could not read the results saved in ${path} (${messageOf(error)}). They are left there, and their tasks run again`,
    );
    return [];
  };
  for (const name of await host.list(folder).catch((error: unknown) => report(folder, error))) {
    const path = posix.join(folder, name);
    try {
      const bytes = await host.readFile(path);
      if (bytes) files.saved.set(path, parse(bytes));
    } catch (error) {
      report(path, error);
    }
  }
  return files;
}
