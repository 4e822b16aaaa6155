import { join } from "node:path";
import { BlockyardError, invalidConfig, plural } from "@blockyard/core";
import type { SshOptions } from "@blockyard/core/providers";
import { contentHash } from "../files.js";
import { type CopyReport, copyChanged } from "../transfer/copy.js";
import { Folder } from "../transfer/folder.js";
import { readHistory, type Side, writeHistory } from "../transfer/history.js";
import { selectionOf } from "../transfer/selection.js";
import type { FileTree } from "../transfer/tree.js";

const NAMED_IN_MESSAGES = 3;

export interface Transfer {
  readonly options: SshOptions;
  readonly localDir: string;
  readonly workDir: string;
  readonly remote: FileTree;
  notify(message: string): void;
}

/** Finds a mistyped input before anyone is asked for a password. */
export async function checkUploads({ upload, exclude }: SshOptions, localDir: string): Promise<void> {
  const { unmatched } = await new Folder(localDir).scan(selectionOf(upload, exclude));
  if (unmatched.length === 0) return;
  const problem = `\`upload\` names ${some(unmatched)}, but nothing in ${localDir} matches, or it is excluded`;
  throw invalidConfig(`${problem}. Correct the entry, or remove it`);
}

export async function upload(transfer: Transfer): Promise<CopyReport> {
  const { host } = transfer.options;
  const report = await copy(transfer, "local");
  if (report.kept.length > 0) {
    const remedy = "To send a file again, touch it here";
    transfer.notify(`Changed on ${host} but not here, and so not uploaded: ${some(report.kept)}. ${remedy}`);
  }
  if (report.problems.length === 0) return report;
  const problem = `Could not upload ${plural(report.problems.length, "file")} to ${host}: ${some(report.problems)}`;
  throw new BlockyardError("STAGING_FAILED", `${problem}. Check permissions and your disk quota, or \`exclude\` them`);
}

export async function download(transfer: Transfer): Promise<CopyReport> {
  const { options, workDir, notify } = transfer;
  const report = await copy(transfer, "remote");
  if (report.unmatched.length > 0) notify(`Nothing in ${options.host}:${workDir} matches ${some(report.unmatched)}`);
  if (report.kept.length > 0) {
    const remedy = "To fetch a file again, remove it here";
    notify(`Changed here but not on ${options.host}, and so not downloaded: ${some(report.kept)}. ${remedy}`);
  }
  if (report.problems.length === 0) return report;
  const problem = `Could not download ${plural(report.problems.length, "file")}: ${some(report.problems)}`;
  throw new BlockyardError("STAGING_FAILED", `${problem}. ${stillThere(options.host, workDir)}`);
}

export function stillThere(host: string, workDir: string): string {
  return `The results are still in ${host}:${workDir}, and \`blockyard download\` fetches what is missing`;
}

export function formatBytes(bytes: number): string {
  const power = Math.min(4, Math.floor(Math.log10(Math.max(1, bytes)) / 3));
  return `${Number((bytes / 1000 ** power).toFixed(1))} ${["B", "kB", "MB", "GB", "TB"][power]}`;
}

async function copy({ options, localDir, workDir, remote, notify }: Transfer, from: Side): Promise<CopyReport> {
  const historyPath = join(localDir, ".blockyard", `copied-${contentHash(`${options.host}:${workDir}`)}.json`);
  const history = await readHistory(historyPath);
  const [entries, verb, way] =
    from === "local" ? [options.upload, "Uploading", "to"] : [options.download, "Downloading", "from"];
  const folder = `.blockyard/replaced/${new Date().toISOString().replaceAll(":", "")}`;
  const saved: string[] = [];
  try {
    return await copyChanged({
      trees: { local: new Folder(localDir), remote },
      from,
      selection: selectionOf(entries, options.exclude),
      history,
      backUps: { folder, onSaved: (path) => saved.push(path) },
      onStart: (files, bytes) =>
        notify(`${verb} ${plural(files, "file")} (${formatBytes(bytes)}) ${way} ${options.host}:${workDir}`),
    });
  } finally {
    if (saved.length > 0) {
      const where = from === "local" ? `${options.host}:${workDir}/${folder}` : join(localDir, folder);
      notify(`${verb} replaced other versions of ${some(saved)}. They are saved in ${where}`);
    }
    // Inputs may lie in a folder that cannot be written to.
    if (history.size > 0) await writeHistory(historyPath, history).catch(() => {});
  }
}

function some(items: readonly string[]): string {
  const rest = items.length - NAMED_IN_MESSAGES;
  return items.slice(0, NAMED_IN_MESSAGES).join(", ") + (rest > 0 ? ` and ${rest} more` : "");
}
