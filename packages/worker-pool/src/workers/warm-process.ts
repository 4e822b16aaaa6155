import { type ChildProcess, execFile, type StdioOptions, spawn } from "node:child_process";
import { join } from "node:path";
import { promisify } from "node:util";
import { type Output, runFiles } from "@blockyard/core/protocol";
import { deadlineIn } from "../clock.js";
import type { Family } from "../processes/census.js";
import { markingCommand, newMark } from "../processes/mark.js";
import { signalProcess, stopProcesses, type Target, waitUntilGone } from "../processes/stop.js";
import { MARK_VARIABLE, type ProcessInfo } from "../processes/table.js";
import { warnProcesses } from "../processes/warn.js";
import { Meter, type ProcessTree } from "../usage/meter.js";
import { Capture, textOf } from "./capture.js";
import type { ManagerContext } from "./context.js";
import { type Death, JOB_END_SPREAD_MS } from "./death.js";
import { FileWrites } from "./file-writes.js";
import { offerToKernel } from "./memory.js";
import { openPipe } from "./pipes.js";
import type { Placement } from "./placement.js";
import { ENV } from "./system-tools.js";

/** Between SIGTERM and SIGKILL, for a task that is cancelled, timed out or left over. */
export const STOP_GRACE_MS = 2000;
/** The same when the job is ending. It is just inside the 30 s that Slurm gives by default. */
export const SIGNAL_GRACE_MS = 25_000;
/** How long what a task leaves running may take to end by itself, as `> >(gzip > out)` must. */
const LINGER_MS = 1000;

export interface Launch {
  readonly argv: readonly string[];
  /** Lays out the descriptors, given those of the two captured streams. */
  stdio(stdout: number, stderr: number): StdioOptions;
}

/** A pinned process that runs one task after another, with its output and all that it starts. */
export class WarmProcess {
  readonly child: ChildProcess;
  readonly stdout: Capture;
  readonly stderr: Capture;
  readonly died: Promise<Death>;
  readonly meter: Meter = new Meter({ head: () => this.#head(), members: () => this.#members() });
  /** Present once it has died or is being ended. Resolves when none of its processes is left. */
  gone: Promise<void> | undefined;
  death: Death | undefined;
  /** Whether it was told to end while it was still alive. */
  stopped = false;
  cpus: string | undefined;
  /** Set while its task is one that is asked to stop by signals of its own. Once asked, only `end` hurries it. */
  patience: "if-asked" | "asked" | undefined;

  readonly #context: ManagerContext;
  readonly #family: Family | undefined;
  readonly #writes = new FileWrites();
  #launcher: { readonly pid: number; readonly shell: number } | undefined;
  #killAtMs: () => number = () => Number.POSITIVE_INFINITY;

  constructor(launch: Launch, placement: Placement, context: ManagerContext) {
    this.#context = context;
    this.cpus = placement.cpus;
    if (placement.notice) context.notify(placement.notice);
    const [out, err] = [openPipe(), openPipe()];
    const overflow = (stream: string): string =>
      join(runFiles.overflow(context.runDir), `${context.uniqueName()}.${stream}`);
    this.stdout = new Capture(out, "start", () => overflow("stdout"), this.#writes);
    this.stderr = new Capture(err, "end", () => overflow("stderr"), this.#writes);

    const mark = newMark();
    const own = {
      PWD: context.workDir,
      BLOCKYARD_BLOCK: context.block,
      BLOCKYARD_MEMORY_MB: placement.memory,
      [MARK_VARIABLE]: mark,
    };
    const hidden = Object.fromEntries(placement.hidden.map((name) => [name, undefined]));
    const argv = this.cpus ? ["taskset", "-c", this.cpus, ...launch.argv] : launch.argv;
    // Either word keeps the search for the program out of this process. `env` would take a path with = for a variable.
    const [program = "", ...args] = [...(markingCommand(mark) ?? (argv[0]?.includes("=") ? [] : [ENV])), ...argv];
    this.child = spawn(program, args, {
      cwd: context.workDir,
      detached: true,
      stdio: launch.stdio(out.writer, err.writer),
      env: { ...process.env, ...hidden, ...placement.environment, ...own },
    });
    this.died = new Promise((resolve) => {
      const onDeath = (death: Death): void => {
        this.death ??= death;
        if (this.patience === "asked" || (this.patience && death.signal === "SIGTERM")) this.gone ??= this.#outlive();
        // A scheduler signals a whole job at once, and the task may be saving its state.
        if (!this.gone) this.end(death.signal === "SIGTERM" ? SIGNAL_GRACE_MS : STOP_GRACE_MS);
        resolve(death);
      };
      this.child.on("error", (error) => onDeath({ problem: error.message }));
      this.child.on("exit", (exitCode, signal) => onDeath(signal ? { signal } : { exitCode: exitCode ?? 0 }));
    });
    if (this.child.pid === undefined) return;
    this.#family = context.census.enrol(this.child.pid, mark);
    context.guardian.watch(this.#family);
    offerToKernel(this.child.pid);
  }

  /** Whether tasks run in this very process, rather than in ones that it starts. */
  get runsTasks(): boolean {
    return !this.#launcher;
  }

  /** Whether `hasStrays` must be told the task's process group. */
  get findsStraysByGroup(): boolean {
    return !this.#context.census.table.quick;
  }

  /** Moves every thread. A process that cannot be moved is ended. */
  async pin(cpus: string): Promise<void> {
    const pid = this.#family?.launcher?.pid ?? this.child.pid;
    try {
      await promisify(execFile)(ENV, ["taskset", "-a", "-p", "-c", cpus, String(pid)]);
      this.cpus = cpus;
    } catch {
      await this.end(0);
    }
  }

  /** Ends it and all that it has started. A second call can only shorten the grace. */
  end(graceMs: number): Promise<void> {
    const killAtMs = deadlineIn(graceMs);
    if (killAtMs() < this.#killAtMs()) this.#killAtMs = killAtMs;
    this.stopped ||= !this.death;
    if (!this.gone) this.#context.sampler.sampleNow(this.meter);
    this.gone ??= this.#end();
    return this.gone;
  }

  /** Names the descendant of this process that starts its tasks, and the shell that stands between the two. */
  appointLauncher(pid: number, shell: number): void {
    if (this.#family && !this.gone) this.#context.census.appoint(this.#family, pid, shell);
    this.#launcher = { pid, shell };
    offerToKernel(pid);
  }

  /** Passes a scheduler's warning to the task that is running. */
  warn(signal: NodeJS.Signals): void {
    const family = this.#family;
    if (!family || this.gone) return;
    const descendants = this.#context.census.descendants(family, true);
    const { launcher, root } = family;
    const firsts = launcher ? descendants.filter(({ parent }) => parent === launcher.pid) : [{ pid: root }];
    for (const { pid } of firsts) warnProcesses(pid, descendants, signal, this.#context.schedulers);
  }

  /** Those of the task that is running. `isCalling` says that a function has not yet returned. */
  taskProcesses(isCalling: boolean): ProcessInfo[] {
    const family = this.#family;
    if (!family) return [];
    const { census } = this.#context;
    const isOwn = (pid: number): boolean => pid === this.#launcher?.pid || pid === this.#launcher?.shell;
    const root = isCalling && this.runsTasks && !this.death ? census.table.some([family.root]) : [];
    return [...root, ...census.descendants(family, true).filter(({ pid, resident }) => !resident && !isOwn(pid))];
  }

  expectTask(): void {
    if (this.#family) this.#context.census.expectTask(this.#family);
  }

  /** What is running now was started by warming up, and stays for the life of the worker. */
  keepResidents(): void {
    if (this.#family) for (const member of this.#context.census.strays(this.#family)) member.resident = true;
    this.meter.onWarmed();
  }

  /** These were started by a task, but serve the worker for the rest of its life. */
  keepHelpers(pids: readonly number[]): void {
    if (!this.#family) return;
    for (const member of this.#context.census.strays(this.#family)) member.resident ||= pids.includes(member.pid);
  }

  /** Whether the task that has just ended, in this process group if it had its own, has left anything running. */
  hasStrays(group?: number): boolean {
    if (!this.#family) return false;
    const { census } = this.#context;
    if (group && this.findsStraysByGroup) {
      if (!signalProcess(-group, 0)) return false;
      census.adoptGroup(this.#family, group);
    }
    return this.#strays().length > 0;
  }

  /** Resolves to whether any had to be stopped. */
  async endStrays(taskName: string): Promise<boolean> {
    const find = (): Target[] => (this.gone ? [] : this.#strays());
    const lingerEndMs = deadlineIn(LINGER_MS);
    if (
      (await waitUntilGone(find, () => (this.patience === "asked" ? Number.POSITIVE_INFINITY : lingerEndMs())))
        .length === 0
    )
      return false;
    this.#context.notify(`A task of "${taskName}" left processes running, which were ended. It should wait for them`);
    this.#report(await stopProcesses(find, deadlineIn(STOP_GRACE_MS)));
    return true;
  }

  /** What all its processes use, if that is more than the limit. */
  memoryOver(limitMb: number): number | undefined {
    if (!this.#family || this.gone) return undefined;
    const { census } = this.#context;
    const pids = [this.#family.root, ...census.descendants(this.#family).map(({ pid }) => pid)];
    if (census.table.memoryMb(pids, false) <= limitMb) return undefined;
    const usedMb = census.table.memoryMb(pids, true);
    return usedMb > limitMb ? usedMb : undefined;
  }

  /** What has been written since the last call. Resolves when the files that take it are complete. */
  async takeOutput(isExact?: boolean): Promise<Output> {
    const out = this.stdout.take(isExact);
    const err = this.stderr.take(isExact);
    if (this.#writes.isBusy) await this.#writes.done;
    const output = { stdout: textOf(out), stderr: textOf(err) };
    if (out.file && !out.file.problem) Object.assign(output, { stdoutFile: out.file.path });
    if (err.file && !err.file.problem) Object.assign(output, { stderrFile: err.file.path });
    return output;
  }

  /** Ends it and lets go of its descriptors, after which there is no output to take. */
  async close(): Promise<void> {
    await (this.gone ?? this.end(STOP_GRACE_MS));
    this.meter.close();
    this.stdout.close();
    this.stderr.close();
    for (const stream of this.child.stdio ?? []) stream?.destroy();
  }

  #head(): ReturnType<ProcessTree["head"]> {
    return { pid: this.#launcher?.pid ?? this.child.pid ?? 0, runsTasks: this.runsTasks };
  }

  #members(): ReturnType<ProcessTree["members"]> {
    const all = this.#family ? this.#context.census.descendants(this.#family) : [];
    return all.filter(({ pid }) => pid !== this.#launcher?.pid && pid !== this.#launcher?.shell);
  }

  #strays(): Target[] {
    return this.#context.census.strays(this.#family as Family);
  }

  /** It has died of the signal that its task's other processes are acting on. */
  async #outlive(): Promise<void> {
    const askedByMs = deadlineIn(JOB_END_SPREAD_MS);
    const untilMs = (): number => {
      if (this.#killAtMs() < Number.POSITIVE_INFINITY) return 0;
      return this.patience === "asked" ? Number.POSITIVE_INFINITY : askedByMs();
    };
    await waitUntilGone(() => this.taskProcesses(false), untilMs);
    if (this.#killAtMs() === Number.POSITIVE_INFINITY) this.#killAtMs = deadlineIn(STOP_GRACE_MS);
    await this.#end();
  }

  async #end(): Promise<void> {
    const family = this.#family;
    if (!family) return;
    const { census, guardian } = this.#context;
    // The root goes first, so that it cannot start anything more.
    const find = (): Target[] => [
      ...(this.death ? [] : [{ pid: family.root, group: family.root }]),
      ...census.descendants(family, true),
    ];
    this.#report(await stopProcesses(find, () => this.#killAtMs()));
    census.forget(family);
    guardian.forget(family);
  }

  #report(unkillable: readonly Target[]): void {
    if (unkillable.length === 0) return;
    const pids = unkillable.map(({ pid }) => pid).join(", ");
    this.#context.notify(`SIGKILL did not end process ${pids}. It may be waiting for a file system or a device`);
  }
}
