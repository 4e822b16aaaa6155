// What `reload` asks of a live run, and which of a run file's settings such a run can take up.

import { basename } from "node:path";
import { isDeepStrictEqual } from "node:util";
import type { Choice, Revision } from "@blockyard/campaign";
import { type BlockyardError, invalidConfig } from "@blockyard/core";
import { isMapping, snakeKeys } from "@blockyard/core/config";
import type { Executor } from "@blockyard/core/engine";
import { checkUploads, SshHost } from "@blockyard/hosts/ssh";
import { type ControlRequest, controlRequest } from "@blockyard/runtime";
import { wireExecutors } from "../config/executors.js";
import { commandFor, type Target } from "../runs/target.js";
import { loadCampaign } from "./campaign.js";
import { loadRunFile, type RunFile } from "./load.js";

export interface ReloadChoice extends Pick<Choice, "rerun" | "accept" | "where"> {
  /** The run file that the user named. Absolute. */
  readonly path: string;
}

export interface Reloaded {
  readonly tasks: Revision;
  /** Keys of the run file, such as `executors.cpu.scaling.max_blocks`, whose new values are in force. */
  readonly applied: readonly string[];
  /** Those that differ from what the run goes on with. */
  readonly needsRestart: readonly string[];
}

/** Its items are notes for the user. Uploads may take any time, and a run that has stopped answering is noticed anyway. */
export const RELOAD: ControlRequest<ReloadChoice, Reloaded, string> = controlRequest("reload", Infinity);

export function notLive(target: Target, ...runFlags: string[]): BlockyardError {
  return invalidConfig(
    `The run is not live. To go on with the file as it is now: ${commandFor("run", target, ...runFlags)}`,
  );
}

type Options = RunFile["options"];
type ExecutorOptions = Options["executors"][string];

/** Reads a live run's file again, with its `--set` and `--executors`. Throws `INVALID_CONFIG`. */
export function rereadRunFile(earlier: RunFile, named: string): { runFile: RunFile } & Omit<Reloaded, "tasks"> {
  const edited = loadRunFile(earlier.path, earlier.flags);
  // Another login node may reach the same file by another path.
  if (named !== earlier.path && basename(named) !== basename(earlier.path)) {
    throw invalidConfig(`The live run is that of ${earlier.path}, not of ${named}. Edit that file, and reload it`);
  }
  const { options, ...settings } = takeUpOptions(earlier.options, edited.options);
  for (const [name, { executor }] of Object.entries(edited.tasks)) {
    const added = [executor ?? []].flat().find((one) => one in edited.options.executors && !(one in options.executors));
    if (added)
      edited.refuseFor(name)(
        ["executor"],
        `${added} is new, and an executor cannot be added to a live run. Cancel the run, and run it again`,
      );
  }
  return { runFile: { ...edited, options }, ...settings };
}

/** The run's `options` with what can change in mid-run taken from the `edited` ones. */
function takeUpOptions(options: Options, edited: Options): { options: Options } & Omit<Reloaded, "tasks"> {
  const executors = Object.entries(options.executors).map(([name, old]): [string, ExecutorOptions] => {
    const { scaling, provider } = edited.executors[name] ?? old;
    if (!old.provider.ssh || !provider.ssh) return [name, { ...old, scaling }];
    const { upload, download, exclude } = provider.ssh;
    const ssh = { ...old.provider.ssh, upload, download, exclude };
    return [name, { ...old, scaling, provider: { ...old.provider, ssh } }];
  });
  const { $schema, maxFailures, limits } = edited;
  const taken = { ...options, $schema, maxFailures, limits, executors: Object.fromEntries(executors) };
  const applied = differingKeys(spelt({ ...options, $schema }), spelt(taken));
  return { options: taken, applied, needsRestart: differingKeys(spelt(taken), spelt(edited)) };
}

/** As a run file spells them, which leaves the names of executors and limits alone. */
function spelt({ executors, limits = {}, ...rest }: Options): object {
  const named = Object.entries(executors).map(([name, executor]) => [name, snakeKeys(executor)]);
  return { ...(snakeKeys(rest) as object), limits, executors: Object.fromEntries(named) };
}

function differingKeys(one: unknown, other: unknown, path: readonly string[] = []): string[] {
  if (!isMapping(one) || !isMapping(other)) return isDeepStrictEqual(one, other) ? [] : [path.join(".")];
  const keys = new Set([...Object.keys(one), ...Object.keys(other)]);
  return [...keys].flatMap((key) => differingKeys(one[key], other[key], [...path, key]));
}

/** Sends what has changed to the SSH hosts among `executors`, by the edited file's lists. */
export async function uploadAgain(
  runFile: RunFile,
  runDir: string,
  executors: readonly Executor[],
  note: (message: string) => void,
): Promise<void> {
  const hosts = new Map<SshHost, SshHost>();
  for (const { name, host: edited } of wireExecutors(runFile.options.executors)) {
    const host = executors.find((executor) => executor.name === name)?.host;
    if (host instanceof SshHost && edited instanceof SshHost) hosts.set(host, edited);
  }
  if (hosts.size === 0) return;
  await checkBeforeUpload(runFile, runDir, executors);
  for (const edited of hosts.values()) await checkUploads(edited.options, runFile.dir);
  for (const [host, { options }] of hosts) {
    if (options.upload.length > 0) note(`Uploading what has changed to ${host.name}`);
    host.renewTransfers(options);
    await host.upload(runFile.dir);
  }
}

/** Refuses what it can of an edit before anything is uploaded. Rows that come from `files` are known only afterwards. */
export async function checkBeforeUpload(
  runFile: RunFile,
  runDir: string,
  executors: readonly Executor[],
): Promise<void> {
  if (Object.values(runFile.tasks).every(({ files }) => files === undefined)) {
    await loadCampaign(runFile, { runDir, executors });
  }
}
