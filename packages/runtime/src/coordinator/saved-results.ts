import { posix } from "node:path";
import { deserialize } from "node:v8";
import { runFiles, type SavedResults } from "@blockyard/core/protocol";
import type { OpenHost } from "./open-hosts.js";

/** A file that cannot be read, because its manager died writing it, holds nothing: its tasks run again. */
export async function readSaved(opened: OpenHost, block: string): Promise<SavedResults[]> {
  const folder = runFiles.saved(opened.paths.runDir, block);
  const saved: SavedResults[] = [];
  for (const name of await opened.host.list(folder)) {
    const bytes = await opened.host.readFile(posix.join(folder, name));
    try {
      if (bytes) saved.push(deserialize(bytes) as SavedResults);
    } catch {}
  }
  return saved;
}

export function removeSaved(opened: OpenHost, block: string): Promise<void> {
  return opened.host.remove(runFiles.saved(opened.paths.runDir, block));
}
