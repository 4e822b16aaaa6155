// What happens to a task's declared files on its node, before and after an attempt.

import { realpath } from "node:fs/promises";
import { basename, dirname, relative, resolve } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { BlockyardError, firstFew, formatDuration, messageOf } from "@blockyard/core";
import {
  type Attempt,
  type Failure,
  type Inventory,
  MISSING,
  type Output,
  pathOf,
  type Stamp,
  type TaskFiles,
} from "@blockyard/core/protocol";
import { asidePath, isOnNfs, OutputClaim, Stamper, withAncestors } from "@blockyard/hosts/system";
import { Alarm, nowMs } from "../clock.js";
import type { ManagerContext } from "../workers/context.js";
import type { AttemptEnd } from "../workers/runner.js";
import type { Declared } from "./carrying-on.js";

/** How long a file that another node has just written may take to show. */
const APPEAR_MS = { nfs: 30_000, other: 2000 };
/** After this many waits in a row have been in vain, the paths are probably wrong, and waits are a tenth as long. */
const FUTILE_WAITS = 3;
const SLOW_MS = 60_000;

/** What the attempts of one node share. */
export class NodeFiles {
  readonly context: ManagerContext;
  #stamper: Stamper | undefined;
  #futileWaits = 0;

  constructor(context: ManagerContext) {
    this.context = context;
  }

  get stamper(): Stamper {
    this.#stamper ??= new Stamper(this.context.workDir, { neverBlock: true });
    return this.#stamper;
  }

  /** Gives the paths that are still missing after a wait, and a phrase for how long that was. */
  async awaitPaths(paths: readonly string[], signal: AbortSignal): Promise<{ missing: string[]; waited: string }> {
    let missing = await this.stamper.missing(paths);
    if (missing.length === 0) return { missing, waited: "" };
    const fullMs = APPEAR_MS[(await isOnNfs(this.context.workDir)) ? "nfs" : "other"];
    const waitMs = this.#futileWaits < FUTILE_WAITS ? fullMs : fullMs / 10;
    const untilMs = nowMs() + waitMs;
    while (missing.length > 0 && nowMs() < untilMs && !signal.aborted) {
      await sleep(fullMs / 40);
      missing = await this.stamper.missing(missing);
    }
    this.#futileWaits = missing.length > 0 ? this.#futileWaits + 1 : 0;
    return { missing, waited: formatDuration(waitMs) };
  }
}

/** The files of one attempt. */
export class AttemptFiles {
  readonly #node: NodeFiles;
  readonly #name: string;
  readonly #files: TaskFiles;
  readonly #stop = new AbortController();
  #carriesOn = false;
  #before: Stamp[] = [];
  #claim: OutputClaim | undefined;
  #folders: Inventory[] = [];

  constructor(node: NodeFiles, { name, work }: Attempt) {
    this.#node = node;
    this.#name = name;
    this.#files = work.taskFiles ?? {};
  }

  /** Cuts short any reading or waiting. */
  stop(reason: Failure): void {
    this.#stop.abort(reason);
  }

  /** Once its inputs are stamped. */
  get declared(): Declared {
    const { stamper } = this.#node;
    const absolute = (path: string): string => resolve(stamper.absolute(path));
    const outputs = (this.#files.outputs ?? []).map(absolute);
    const touches = (one: string, other: string): boolean =>
      withAncestors(one).includes(other) || withAncestors(other).includes(one);
    const inputs = (this.#files.inputs ?? []).map(pathOf);
    const readOnly = inputs.filter((path) => !outputs.some((output) => touches(absolute(path), output)));
    return {
      stamps: this.#before,
      readOnly,
      outputs: (this.#files.outputs ?? []).map((path) => stamper.absolute(path)),
    };
  }

  /** False if it was stopped first. Throws if it must not run. */
  async stampInputs(): Promise<boolean> {
    const before = await this.#unlessStopped(this.#stampBefore());
    if (!before || this.#stop.signal.aborted) return false;
    this.#before = before;
    return true;
  }

  /** It goes on with the outputs of earlier attempts, and so its result rests on the inputs that those began with. */
  carryOn(firstStamps: readonly Stamp[]): void {
    const first = new Map(firstStamps.map((stamp) => [stamp[0], stamp]));
    this.#before = this.#before.map((stamp) => first.get(stamp[0]) ?? stamp);
    this.#carriesOn = true;
  }

  /**
   * Clears the way for the outputs, and gives those that it holds. If they are `keptFor` a task that checkpoints, they
   * stay in place however the attempt ends. Throws if it must not run.
   */
  async claimOutputs(keptFor?: string): Promise<string[]> {
    const { runDir, uniqueName } = this.#node.context;
    const outputs = await this.#movableOutputs();
    if (outputs.length === 0) return [];
    this.#claim = new OutputClaim(runDir, uniqueName(), outputs, keptFor);
    await (this.#carriesOn ? this.#claim.takeOver() : this.#claim.take()).catch(async (error: unknown) => {
      await this.withdraw();
      throw failed(
        `Could not prepare its outputs (${messageOf(error)}). Check the folder's permissions and your quota`,
      );
    });
    return outputs;
  }

  /** The attempt did not start after all. */
  async withdraw(): Promise<void> {
    const claim = this.#claim;
    this.#claim = undefined;
    await claim?.abandon().catch(() => {});
  }

  /** The attempt's outcome, given what it has left. */
  async end(outcome: AttemptEnd): Promise<AttemptEnd> {
    const { value: _, ...ending } = outcome;
    const { output } = outcome;
    const claim = this.#claim;
    let { failure } = outcome;
    try {
      failure ??= await this.#checkOutputs();
      if (claim && !(await claim.isHeld())) {
        return { ...ending, failure: { code: "NODE_LOST", message: "Another attempt has taken over its outputs" } };
      }
      if (failure) {
        const moved = (await claim?.abandon()) ?? [];
        const message = failure.message + this.#whereabouts(moved);
        return { ...ending, output: output && following(output, moved), failure: { ...failure, message } };
      }
    } catch (error) {
      const message = `Could not check its outputs (${messageOf(error)})`;
      return { ...ending, failure: failure ?? { code: "TASK_FAILED", message } };
    }
    await this.#commit();
    const before = this.#before;
    const folders = this.#folders.length > 0 ? { folders: this.#folders } : undefined;
    if (before.length === 0 && !folders) return outcome;
    // Without a second look, a task that changed its own input merely runs once more.
    const now = (await this.#unlessStopped(this.#node.stamper.stamp(before)).catch(() => undefined)) ?? before;
    const isSame = (stamp: Stamp, index: number): boolean => stamp[2] === before[index]?.[2];
    const after = now.filter((stamp, index) => !isSame(stamp, index));
    // Times that were too fresh at the start may be old enough by now.
    const settled = now.map((stamp, index) => (isSame(stamp, index) ? stamp : (before[index] as Stamp)));
    return { ...outcome, stamps: { before: settled, ...(after.length > 0 && { after }), ...folders } };
  }

  async #stampBefore(): Promise<Stamp[]> {
    const { inputs = [], watched = [] } = this.#files;
    const { stamper, context } = this.#node;
    const stampInputs = (): Promise<Stamp[]> =>
      stamper.stamp(inputs).catch((error: unknown) => {
        throw failed(`Could not read its inputs (${messageOf(error)})`);
      });
    let [stamps, others] = await Promise.all([stampInputs(), stamper.stamp(watched).catch(() => [])]);
    const absent = stamps.filter(([, , contents]) => contents === MISSING).map(pathOf);
    if (absent.length > 0) {
      const { missing, waited } = await this.#node.awaitPaths(absent, this.#stop.signal);
      if (missing.length > 0) {
        const remedy = "Correct `inputs`, or name the task that makes it in `needs`";
        throw failed(
          `Missing input ${firstFew(missing)}: not in ${context.workDir} after a wait of ${waited}. ${remedy}`,
        );
      }
      stamps = await stampInputs();
    }
    return [...stamps, ...others];
  }

  /** One that is, or holds, something that the task reads is changed in place, and so stays where it is. */
  async #movableOutputs(): Promise<string[]> {
    const { outputs = [] } = this.#files;
    if (outputs.length === 0) return [];
    const { stamper, context } = this.#node;
    const paths = outputs.map((path) => stamper.absolute(path));
    const needed = [context.workDir, context.runDir, ...this.#before.map(([path]) => stamper.absolute(path))];
    // Links can give one file two names.
    const real = (path: string): Promise<string> => realpath(path).catch(() => resolve(path));
    const kept = [...needed.map((path) => resolve(path)), ...(await Promise.all(needed.map(real)))];
    const held = new Set(kept.flatMap(withAncestors));
    const places = await Promise.all(paths.map(async (path) => resolve(await real(dirname(path)), basename(path))));
    return paths.filter((path, index) => !held.has(resolve(path)) && !held.has(places[index] as string));
  }

  /** Fails for one that is missing. Otherwise takes stock of those that are folders. */
  async #checkOutputs(): Promise<Failure | undefined> {
    const { outputs = [] } = this.#files;
    if (outputs.length === 0) return undefined;
    const { stamper } = this.#node;
    const first = await stamper.kinds(outputs);
    // The ranks of an MPI task write on other nodes.
    const late = first.missing.length > 0 ? await this.#node.awaitPaths(first.missing, this.#stop.signal) : undefined;
    const missing = late?.missing ?? [];
    if (missing.length === 0) {
      const { folders } = late ? await stamper.kinds(outputs) : first;
      if (folders.length > 0) this.#folders = await stamper.inventories(folders);
      return undefined;
    }
    if (this.#stop.signal.aborted) return this.#stop.signal.reason;
    const remedy = `Check \`outputs\`, whose paths start at ${this.#node.context.workDir}`;
    return {
      code: "TASK_FAILED",
      message: `It ended without an error, but did not make ${firstFew(missing)}. ${remedy}`,
    };
  }

  async #commit(): Promise<void> {
    const { notify } = this.#node.context;
    try {
      if (!(await this.#claim?.commit())?.length) return;
      const where = `They are kept beside it, in a hidden folder named ${basename(asidePath("NAME.*", "previous"))}`;
      notify(`An output folder of "${this.#name}" had files that the task did not make again. ${where}`);
    } catch (error) {
      notify(`Could not remove the earlier outputs of "${this.#name}": ${messageOf(error)}`);
    }
  }

  #whereabouts(moved: readonly string[]): string {
    const places = (paths: readonly string[], kind: "failed" | "previous"): string =>
      firstFew(paths.map((path) => relative(this.#node.context.workDir, asidePath(path, kind))));
    const previous = [...(this.#claim?.withPrevious ?? [])];
    return (
      (moved.length > 0 ? `. What it wrote is in ${places(moved, "failed")}` : "") +
      (previous.length > 0 ? `. Its earlier output is in ${places(previous, "previous")}` : "")
    );
  }

  async #unlessStopped<T>(reading: Promise<T>): Promise<T | undefined> {
    const { signal } = this.#stop;
    const slow = `A task of "${this.#name}" has waited a minute for its inputs to be read`;
    const reminder = new Alarm(() => this.#node.context.notify(slow));
    reminder.set(nowMs() + SLOW_MS);
    const stopped = new Promise<undefined>((resolve) => {
      if (signal.aborted) resolve(undefined);
      signal.addEventListener("abort", () => resolve(undefined));
    });
    return Promise.race([stopped, reading]).finally(() => reminder.clear());
  }
}

function failed(message: string): BlockyardError {
  return new BlockyardError("TASK_FAILED", message);
}

/** A stream's file may be an output, or lie in one. */
function following(output: Output, moved: readonly string[]): Output {
  const now = (file: string): string => {
    const holder = moved.map((path) => resolve(path)).find((path) => withAncestors(file).includes(path));
    return holder ? asidePath(holder, "failed") + file.slice(holder.length) : file;
  };
  const { stdoutFile, stderrFile } = output;
  return {
    ...output,
    ...(stdoutFile && { stdoutFile: now(stdoutFile) }),
    ...(stderrFile && { stderrFile: now(stderrFile) }),
  };
}
