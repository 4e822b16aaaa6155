import { basename, dirname, posix, resolve } from "node:path";
import { BlockyardError, invalidConfig, plural } from "@blockyard/core";
import type { Executor } from "@blockyard/core/engine";
import { checkUploads, SshHost, stateDir } from "@blockyard/hosts/ssh";
import { BEAT_MS, isLocked, type Journal, RunLock, readRunId } from "@blockyard/journal";
import { wireExecutors } from "../config/executors.js";
import { loadCampaign } from "../run-file/campaign.js";
import { DeclaredInputs } from "../run-file/declared-files.js";
import { PACK_SUFFIX } from "../run-file/inputs.js";
import { loadRunFile, type RunFile } from "../run-file/load.js";
import { packRunFile } from "../run-file/pack.js";
import { checkBeforeUpload, notLive } from "../run-file/reload.js";
import { EXIT } from "../runs/exit-codes.js";
import { openRun } from "../runs/open.js";
import { commandFor, runDirOf, type Target } from "../runs/target.js";
import { sshHostsOf } from "../transfers/hosts.js";
import { renderSteps } from "../view/summary.js";
import { say } from "../view/text.js";
import { showTransfer } from "../view/transfers.js";
import { fetchResults, outputsAsRun } from "./fetch-results.js";
import { type Pointer, readPointer, removePointer, writePointer } from "./pointer.js";
import { hostOf, RemoteRun } from "./remote-run.js";

// A run has one journal, here or on the host. It changes sides only while it has no coordinator and no jobs.

interface Detachment {
  readonly runFile: RunFile;
  readonly target: Target;
  readonly host: SshHost;
  readonly executors: readonly Executor[];
  /** As typed, from `run` on. */
  readonly args: readonly string[];
  readonly fresh?: boolean;
}

type Place = Omit<Pointer, "runDir">;

/** Leaves the coordinator on the host. Gives the exit code. */
export async function detachRemotely(detachment: Detachment): Promise<number> {
  const { runFile, target, host, fresh } = detachment;
  const pack = await packRunFile(runFile);
  await checkUploads(host.options, runFile.dir);
  const providers = Object.values(runFile.options.executors).map(({ provider }) => provider);
  const nodePath = providers.find((provider) => provider.nodePath)?.nodePath;
  const place = { ssh: host.options, nodePath, localDir: runFile.dir, ...runFile.flags };
  const runDir = runDirOf(target);

  const earlier = readPointer(runDir);
  if (earlier && !isSamePlace(earlier, place)) await bringHome(target, runFile.dir);
  await host.connect(runFile.dir);
  // The lock here is held until the coordinator there holds its own, so that a second `run` cannot upload under it.
  const journal = await openRun(runDir, { fresh: fresh && !readPointer(runDir), onNotice: say });
  try {
    host.guardAgainstCopies({ runId: journal.runId, runDir, workDir: runFile.dir });
    const away = readPointer(runDir);
    const run = away ? await rejoin(away, place, detachment) : await sendAway(journal, place, detachment);
    await writePointer(runDir, run.pointer);
    const code = await startThere(run, pack, detachment);
    // The new run there numbers its blocks from 1 again, and the old copy here must not answer for them.
    if (away && fresh && code !== EXIT.badInput && journal.earlierBlocks.length > 0) journal.setAside().journal.close();
    return code;
  } finally {
    journal.close();
  }
}

async function rejoin(away: Pointer, place: Place, { host, target }: Detachment): Promise<RemoteRun> {
  const run = new RemoteRun(host, { ...place, runDir: away.runDir });
  // It is elsewhere only if another command has just put it there.
  if (!isSamePlace(away, place) || (await run.inspect())?.live) throw stillGoing(away.ssh.host, target);
  return run;
}

async function sendAway(journal: Journal, place: Place, { host, target }: Detachment): Promise<RemoteRun> {
  const jobs = journal.earlierBlocks.filter(({ state }) => state !== "ended").length;
  if (jobs > 0) {
    throw jobsLeft(`The last coordinator, on this machine, stopped and left ${plural(jobs, "job")}`, target);
  }
  const { workDir } = await host.connect(place.localDir);
  const runDir = posix.join(stateDir(workDir), "runs", `${journal.runId}-detached`);
  const run = new RemoteRun(host, { ...place, runDir });
  journal.flush();
  await run.sendRecord(journal.runDir);
  return run;
}

/** Sends the inputs and the pack. Gives the arguments with the pack in place of the run file. */
async function sendInputs(pack: string, { runFile, target, host, executors, args }: Detachment): Promise<string[]> {
  await host.upload(runFile.dir);
  if (host.options.copyDeclared) {
    // Which tasks will run is decided there, and that may depend on any of the inputs.
    const campaign = await loadCampaign(runFile, { runDir: runDirOf(target), executors, contact: true });
    await DeclaredInputs.of({ runFile, campaign, executors }, host)?.uploadFor();
  }
  // A pack's folder is the tasks' working directory.
  const { workDir } = await host.connect(runFile.dir);
  const packPath = posix.join(workDir, `.${basename(runFile.path)}${PACK_SUFFIX}`);
  await host.writeFile(packPath, pack, { mode: 0o600 });
  return args.with(args.indexOf(target.file as string, 1), packPath);
}

async function startThere(run: RemoteRun, pack: string, detachment: Detachment): Promise<number> {
  const { runFile, target, host, executors } = detachment;
  const runDir = runDirOf(target);
  const code = await run.command(await sendInputs(pack, detachment), { target, interruptible: true });

  if (!host.downloads || code === EXIT.badInput) return code;
  if ((await run.inspect())?.live) say(renderSteps([["Fetch results", commandFor("download", target)]]).join("\n"));
  else
    await fetchResults({
      host,
      localDir: runFile.dir,
      runDir,
      outputs: await outputsAsRun({ runFile, executors }, runDir, host),
    });
  return code;
}

/** Sends the edited run file and its inputs, and has the coordinator there take them up. Gives the exit code. */
export async function reloadRemotely(pointer: Pointer, target: Target, args: readonly string[]): Promise<number> {
  const runDir = runDirOf(target);
  const runFile = loadRunFile(target.file as string, pointer);
  const executors = wireExecutors(runFile.options.executors, { notify: say, onTransfer: showTransfer });
  const [host, other] = new Set(executors.map((executor) => executor.host));
  if (other || !(host instanceof SshHost) || !isSamePlace(pointer, { ssh: host.options, localDir: runFile.dir })) {
    const problem = `The run is on ${pointer.ssh.host}, and the file now names another host or workdir`;
    throw invalidConfig(
      `${problem}. Undo that, or end the run with \`${commandFor("cancel", target)}\` and run it again`,
    );
  }
  const pack = await packRunFile(runFile);
  await checkBeforeUpload(runFile, runDir, executors);
  await checkUploads(host.options, runFile.dir);
  const run = new RemoteRun(host, { ...pointer, ssh: host.options });
  try {
    if (!(await run.inspect())?.live) throw notLive(target, "--detach");
    const runId = readRunId(runDir);
    if (runId) host.guardAgainstCopies({ runId, runDir, workDir: runFile.dir });
    const code = await run.command(await sendInputs(pack, { runFile, target, host, executors, args }), { target });
    if (code === EXIT.succeeded) await writePointer(runDir, run.pointer);
    return code;
  } finally {
    await host.close();
  }
}

/** Makes this machine's journal the run's own again. Results go to `localDir`, as the folder may have been moved. */
export async function bringHome(target: Target, localDir: string): Promise<void> {
  const runDir = runDirOf(target);
  const lock = await RunLock.take(runDir, { onWait: say });
  const beating = setInterval(() => lock.beat(), BEAT_MS).unref();
  try {
    // Read under the lock, since another command may have brought the run home and added to it.
    const pointer = readPointer(runDir);
    if (!pointer) return;
    const run = new RemoteRun(hostOf(pointer), pointer);
    await takeBack(run, target, localDir).finally(() => run.host.close());
  } finally {
    clearInterval(beating);
    lock.release();
  }
}

async function takeBack(run: RemoteRun, target: Target, localDir: string): Promise<void> {
  const { host, pointer } = run;
  const runDir = runDirOf(target);
  const found = await run.inspect();
  if (!found) return removePointer(runDir);
  if (found.live) throw stillGoing(host.name, target);
  if (found.jobs > 0) {
    const problem = `The run was detached to ${host.name}, where its coordinator has stopped and left ${plural(found.jobs, "job")}`;
    throw jobsLeft(problem, target, "--detach");
  }
  say(`Bringing the run back from ${host.name}`);
  await run.fetchRecord(runDir);
  await host.transfers(localDir).setDownloadOwed(runDir, host.downloads);
  removePointer(runDir);
  // The run may have nothing left to do, or go on at another place, and then no later download would fetch these.
  if (pointer.ssh.download.length > 0) await fetchResults({ host, localDir, runDir, isIdle: true });
  // Only the run file can say which those are, and it is read next.
  if (pointer.ssh.copyDeclared) await host.transfers(localDir).setDownloadOwed(runDir, true);
}

/** Matching `files` uploads before the run is locked, so a second `run`, or a copy's, must be turned away sooner. */
export async function protectLiveInputs(executors: readonly Executor[], target: Target): Promise<void> {
  const runDir = runDirOf(target);
  const runId = readRunId(runDir);
  const workDir = dirname(resolve(target.file ?? runDir));
  if (runId) for (const { host } of executors) host.guardAgainstCopies?.({ runId, runDir, workDir });
  const uploads = sshHostsOf(executors).some(({ options }) => options.upload.length > 0 || options.copyDeclared);
  if (uploads && (await isLocked(runDir, { onWait: say }))) throw stillGoing("this machine", target);
}

/** For the holder of the run's lock: another command may have detached the run while this one read its tables. */
export function refuseIfDetached(target: Target): void {
  const pointer = readPointer(runDirOf(target));
  if (pointer) throw stillGoing(pointer.ssh.host, target);
}

function isSamePlace(a: Place, b: Place): boolean {
  const keys = ["host", "user", "port", "workdir"] as const;
  return keys.every((key) => a.ssh[key] === b.ssh[key]) && (a.ssh.workdir !== undefined || a.localDir === b.localDir);
}

function stillGoing(place: string, target: Target): BlockyardError {
  const remedy = `Have it take up your edits with \`${commandFor("reload", target)}\`, watch it with \`${commandFor("status", target)}\`, or end it with \`${commandFor("cancel", target)}\``;
  return new BlockyardError("RUN_LOCKED", `The run is still going on ${place}. ${remedy}`);
}

function jobsLeft(problem: string, target: Target, ...runFlags: string[]): BlockyardError {
  const remedy = `Take them back with \`${commandFor("run", target, ...runFlags)}\`, or end them with \`${commandFor("cancel", target)}\``;
  return new BlockyardError("RUN_LOCKED", `${problem}. ${remedy}`);
}
