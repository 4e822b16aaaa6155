import { hasCode, messageOf } from "@blockyard/core";
import { codeOf } from "../files.js";
import { forEachLimited } from "./for-each-limited.js";
import { type CopyHistory, decideCopy, type Side } from "./history.js";
import { type FileSelection, filterOf } from "./selection.js";
import type { FileInfo, FileStamp, FileTree } from "./tree.js";

/** Enough to hide the round trip that each file costs, and within a laptop's limit on open files. */
const FILES_AT_ONCE = 64;

export interface CopyReport {
  readonly files: number;
  readonly bytes: number;
  readonly unchanged: number;
  /** Left alone, because they have changed only at the target. */
  readonly kept: readonly string[];
  readonly unmatched: readonly string[];
  readonly problems: readonly string[];
}

export interface CopyOptions {
  readonly trees: Record<Side, FileTree>;
  readonly from: Side;
  readonly selection: FileSelection;
  /** Updated as each file arrives. */
  readonly history: CopyHistory;
  /** Where a target that no copy put there is saved before it is replaced. Without it, nothing is saved. */
  readonly backUps?: { readonly folder: string; onSaved(path: string): void };
  onStart(files: number, bytes: number): void;
}

/** Copies what is new or changed, and deletes nothing. One bad file does not stop the others; a lost link does. */
export async function copyChanged(options: CopyOptions): Promise<CopyReport> {
  const { trees, from, selection, history, backUps, onStart } = options;
  const to: Side = from === "local" ? "remote" : "local";
  const scan = await trees[from].scan(selection);
  // The other machine does not get to choose where files land here.
  const isWanted = filterOf(selection);
  const entries = scan.files.filter(({ path }) => isWanted(path));
  const targets = await trees[to].stamps(entries.map(({ path }) => path));
  const record = ({ path, size, mtimeMs }: FileInfo, target: FileStamp): void => {
    const source = { size, mtimeMs };
    history.set(path, from === "local" ? { local: source, remote: target } : { local: target, remote: source });
  };

  const report = { files: 0, bytes: 0, unchanged: 0, kept: [] as string[], problems: [...scan.problems] };
  const changed: FileInfo[] = [];
  const displacing = new Set<FileInfo>();
  for (const [i, entry] of entries.entries()) {
    const last = history.get(entry.path);
    const target = targets[i] ?? null;
    const decision = decideCopy(entry, target, last && { source: last[from], target: last[to] });
    if (decision === "copy" || decision === "displace") changed.push(entry);
    else if (decision === "keep") report.kept.push(entry.path);
    else report.unchanged++;
    if (decision === "displace") displacing.add(entry);
    if (decision === "same") record(entry, target as FileStamp);
  }

  const note = (what: string, error: unknown): void => {
    if (hasCode(error, "HOST_UNREACHABLE")) throw error;
    report.problems.push(`${what}: ${messageOf(error)}`);
  };
  const bytes = changed.reduce((sum, { size }) => sum + size, 0);
  if (changed.length > 0) onStart(changed.length, bytes);
  await trees[to].makeFolders(scan.emptyFolders.filter(isWanted)).catch((error: unknown) => note("folders", error));
  await forEachLimited(changed, FILES_AT_ONCE, async (entry) => {
    const content = trees[from].read(entry.path).on("error", () => {});
    try {
      if (backUps && displacing.has(entry)) {
        await trees[to].backUp(entry.path, backUps.folder);
        backUps.onSaved(entry.path);
      }
      record(entry, await trees[to].write(entry, content));
      report.files++;
      report.bytes += entry.size;
    } catch (error) {
      // Running tasks remove their scratch files.
      const vanished = codeOf(content.errored) === "ENOENT";
      if (!vanished) note(entry.path, error);
    } finally {
      content.destroy();
    }
  });
  return { ...report, unmatched: scan.unmatched };
}
