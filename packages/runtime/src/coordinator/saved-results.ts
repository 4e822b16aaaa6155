// Reads the results that managers left on disk, whichever release they belonged to.

import { posix } from "node:path";
import { deserialize } from "node:v8";
import { hasCode, messageOf } from "@blockyard/core";
import { encodeValue, PROTOCOL_VERSION, type Result, type SavedResults } from "@blockyard/core/protocol";
import type { Host } from "@blockyard/core/providers";

/** The first release's. `parse` converts the results of each version since. */
const OLDEST_VERSION = 2;
/** Before this, a value that was a string was never JSON text. */
const FIRST_WITH_JSON_TEXT = 4;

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
  return saved.version < FIRST_WITH_JSON_TEXT ? { ...saved, results: saved.results.map(withTextEncoded) } : saved;
}

function withTextEncoded(result: Result): Result {
  return typeof result.value === "string" ? { ...result, value: encodeValue(result.value) } : result;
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
