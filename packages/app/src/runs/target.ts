import { existsSync, statSync } from "node:fs";
import { basename, dirname, join, resolve } from "node:path";
import { invalidConfig, shellJoin } from "@blockyard/core";
import { journalFiles, type Snapshot } from "@blockyard/journal";

/** A run as the user named it. A library's run has only a run directory. */
export interface Target {
  readonly file?: string;
  readonly runDir?: string;
}

export function runDirOf({ file, runDir }: Target): string {
  if (runDir !== undefined) return resolve(runDir);
  if (file === undefined) throw invalidConfig("Which run? Name its run file, or give --run-dir");
  return resolve(join(dirname(file), ".blockyard", basename(file)));
}

/** The run file itself is not read: a run can be looked at and ended whatever has become of it. */
export function existingRunDir(target: Target): string {
  const runDir = runDirOf(target);
  if (existsSync(journalFiles.journal(runDir))) return runDir;
  const { file } = target;
  const remedy =
    file !== undefined && existsSync(file)
      ? `Start one with: ${commandFor("run", target)}`
      : "Check the name, and give --run-dir if the run was started with it";
  throw invalidConfig(`There is no run in ${runDir}. ${remedy}`);
}

let shownTarget: Target | undefined;

/** On a login node, commands are suggested to someone who names the run as it is on their own machine. */
export function showCommandsAs(target: Target): void {
  shownTarget = target;
}

/** The file itself may be gone, or be on the user's own machine. */
export function namesRunFile(word: string): boolean {
  return word === shownTarget?.file || /\.(ya?ml|json)$/i.test(word) || (existsSync(word) && statSync(word).isFile());
}

/** The words that repeat a run's `--set`. */
export function setFlags(set: Readonly<Record<string, string>> = {}): string[] {
  return Object.entries(set).flatMap(([name, value]) => ["--set", `${name}=${value}`]);
}

/** The words that repeat both that and its `--executors`. */
export function repeatFlags({ set, savedExecutors }: Pick<Snapshot, "set" | "savedExecutors">): string[] {
  return [...setFlags(set), ...(savedExecutors === undefined ? [] : ["--executors", savedExecutors])];
}

/** What to type for `command` on this run. */
export function commandFor(command: string, target: Target, ...args: string[]): string {
  const { file, runDir } = shownTarget ?? target;
  const where = runDir === undefined ? [] : ["--run-dir", runDir];
  return shellJoin(["blockyard", command, ...(file === undefined ? [] : [file]), ...args, ...where]);
}
