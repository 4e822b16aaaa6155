import { rmSync } from "node:fs";
import { basename, posix } from "node:path";
import { plural } from "@blockyard/core/config/units";
import type { Executor } from "@blockyard/core/coordinator/executor";
import { BlockyardError } from "@blockyard/core/errors";
import { stateDir } from "@blockyard/core/hosts/ssh/bootstrap";
import { SshHost } from "@blockyard/core/hosts/ssh/host";
import { checkUploads } from "@blockyard/core/hosts/ssh/transfers";
import { journalFiles } from "@blockyard/core/journal/files";
import { isLocked, RunLock } from "@blockyard/core/journal/lock";
import { EXIT } from "../cli/exit.js";
import { PACK_SUFFIX } from "../run-file/inputs.js";
import type { RunFile } from "../run-file/load.js";
import { packRunFile } from "../run-file/pack.js";
import { openRun } from "../runs/open.js";
import { commandFor, runDirOf, type Target } from "../runs/target.js";
import { renderSteps } from "../view/summary.js";
import { type Pointer, readPointer, removePointer, writePointer } from "./pointer.js";
import { hostOf, RemoteRun, say } from "./remote-run.js";

// A run has one journal, here or on the host. It changes sides only while it has no coordinator and no jobs.

interface Detachment {
  readonly runFile: RunFile;
  readonly target: Target;
  readonly host: SshHost;
  /** As typed, from `run` on. */
  readonly args: readonly string[];
  readonly fresh?: boolean;
}

/** Leaves the coordinator on the host. Gives the exit code. */
export async function detachRemotely({ runFile, target, host, args, fresh }: Detachment): Promise<number> {
  const pack = await packRunFile(runFile);
  await checkUploads(host.options, runFile.dir);
  const nodePath = Object.values(runFile.options.executors).find(({ provider }) => provider.nodePath)?.provider
    .nodePath;
  const place = { ssh: host.options, nodePath, localDir: runFile.dir };
  const runDir = runDirOf(target);

  let earlier = readPointer(runDir);
  if (earlier && !isSamePlace(earlier, place)) {
    await bringHome(earlier, target, runFile.dir);
    earlier = undefined;
  }
  const run = earlier
    ? new RemoteRun(host, { ...place, runDir: earlier.runDir })
    : await sendAway(host, place, target, fresh);
  // Asked here so that the inputs of a live run are not replaced under it.
  if (earlier && (await run.inspect())?.live) throw stillGoing(run.host.name, target);
  await writePointer(runDir, run.pointer);

  await host.upload(runFile.dir);
  // A pack's folder is the tasks' working directory.
  const packPath = posix.join((await host.connect(runFile.dir)).workDir, `.${basename(runFile.path)}${PACK_SUFFIX}`);
  await host.writeFile(packPath, pack, { mode: 0o600 });
  const there = args.with(args.indexOf(target.file as string, 1), packPath);
  const code = await run.command(there, { target, interruptible: true });

  if (host.options.download.length === 0 || code === EXIT.badInput) return code;
  if ((await run.inspect())?.live) say(renderSteps([["Fetch results", commandFor("download", target)]]).join("\n"));
  else await host.download(runFile.dir);
  return code;
}

/** Makes this machine's journal the run's own again. Results go to `localDir`, as the folder may have been moved. */
export async function bringHome(pointer: Pointer, target: Target, localDir: string): Promise<void> {
  const runDir = runDirOf(target);
  const run = new RemoteRun(hostOf(pointer), pointer);
  const lock = await RunLock.take(runDir, { onWait: say });
  try {
    const found = await run.inspect();
    if (found?.live) throw stillGoing(run.host.name, target);
    if (found && found.jobs > 0) {
      const problem = `The run was detached to ${run.host.name}, where its coordinator has stopped and left ${plural(found.jobs, "job")}`;
      const remedy = `Take them back with \`${commandFor("run", target, "--detach")}\`, or end them with \`${commandFor("cancel", target)}\``;
      throw new BlockyardError("RUN_LOCKED", `${problem}. ${remedy}`);
    }
    if (found) {
      say(`Bringing the run back from ${run.host.name}`);
      rmSync(journalFiles.snapshot(runDir), { force: true });
      await run.copyRecord(runDir, "remote");
    }
    removePointer(runDir);
    // The run may have nothing left to do, or go on at another place, and then no later download would fetch these.
    if (found && pointer.ssh.download.length > 0) await run.host.download(localDir);
  } finally {
    lock.release();
    await run.host.close();
  }
}

/** Matching `files` uploads before the run is locked, so a second `run` must be turned away sooner. */
export async function protectLiveInputs(executors: readonly Executor[], target: Target): Promise<void> {
  const uploads = executors.some(({ host }) => host instanceof SshHost && host.options.upload.length > 0);
  if (uploads && (await isLocked(runDirOf(target), { onWait: say }))) throw stillGoing("this machine", target);
}

async function sendAway(
  host: SshHost,
  place: Omit<Pointer, "runDir">,
  target: Target,
  fresh?: boolean,
): Promise<RemoteRun> {
  const { workDir } = await host.connect(place.localDir);
  const journal = await openRun(runDirOf(target), { fresh, onNotice: say });
  try {
    const jobs = journal.earlierBlocks.filter(({ state }) => state !== "ended").length;
    if (jobs > 0) {
      const problem = `The last coordinator, on this machine, stopped and left ${plural(jobs, "job")}`;
      const remedy = `Take them back with \`${commandFor("run", target)}\`, or end them with \`${commandFor("cancel", target)}\``;
      throw new BlockyardError("RUN_LOCKED", `${problem}. ${remedy}`);
    }
    const runDir = posix.join(stateDir(workDir), "runs", `${journal.runId}-detached`);
    const run = new RemoteRun(host, { ...place, runDir });
    journal.flush();
    await host.remove(journalFiles.snapshot(runDir));
    await run.copyRecord(journal.runDir, "local");
    await writePointer(journal.runDir, run.pointer);
    return run;
  } finally {
    journal.close();
  }
}

function isSamePlace(a: Omit<Pointer, "runDir">, b: Omit<Pointer, "runDir">): boolean {
  const keys = ["host", "user", "port", "workdir"] as const;
  return keys.every((key) => a.ssh[key] === b.ssh[key]) && (a.ssh.workdir !== undefined || a.localDir === b.localDir);
}

function stillGoing(place: string, target: Target): BlockyardError {
  const remedy = `Watch it with \`${commandFor("status", target)}\`, or end it with \`${commandFor("cancel", target)}\``;
  return new BlockyardError("RUN_LOCKED", `The run is still going on ${place}. ${remedy}`);
}
