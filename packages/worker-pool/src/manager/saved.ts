import { mkdir, rename, rm, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { serialize } from "node:v8";
import { PROTOCOL_VERSION, type Result, runFiles, type SavedResults } from "@blockyard/core/protocol";

export interface Saver {
  readonly runDir: string;
  readonly block: string;
  readonly manager: string;
  readonly node: string;
  /** No coordinator has told the manager to go, so the next one needs to know when it left, results or none. */
  readonly isUnattended: boolean;
}

/** Leaves results for the next coordinator, in place of any that this manager left before. Gives their number. */
export async function saveResults(
  { runDir, block, manager, node, isUnattended }: Saver,
  unacknowledged: readonly Result[],
): Promise<number> {
  // An attempt that was cut short says nothing about its task, which should simply run again.
  const results = unacknowledged.filter(
    ({ identity, failure }) => identity && failure?.code !== "CANCELLED" && failure?.code !== "NODE_LOST",
  );
  const folder = runFiles.saved(runDir, block);
  if (results.length === 0 && !isUnattended) {
    await rm(join(folder, manager), { force: true });
    return 0;
  }
  const saved: SavedResults = { version: PROTOCOL_VERSION, node, results, leftAtMs: Date.now() };
  // Written outside the folder, so that a reader never finds half a file.
  const partial = join(runFiles.block(runDir, block), `${manager}.saving`);
  await mkdir(folder, { recursive: true });
  await writeFile(partial, serialize(saved), { flush: true });
  await rename(partial, join(folder, manager));
  return results.length;
}
