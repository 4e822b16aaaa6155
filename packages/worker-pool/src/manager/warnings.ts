import { type ChildProcess, spawn } from "node:child_process";
import { setTimeout as sleep } from "node:timers/promises";
import { nowMs } from "../clock.js";
import { SIGNAL_SPREAD_MS } from "../workers/death.js";
import { ENV } from "../workers/system-tools.js";

/** What a scheduler sends ahead of a job's end, as for `sbatch --signal`. */
export const WARNING_SIGNALS = ["SIGUSR1", "SIGUSR2"] as const;

export type WarningSignal = (typeof WARNING_SIGNALS)[number];

const RECENT_MS = 10_000;

function isWarning(signal: NodeJS.Signals): boolean {
  return WARNING_SIGNALS.some((warning) => warning === signal);
}

/**
 * Some schedulers signal every process of a job, and others only the manager. Tasks must be warned once either way,
 * so the manager keeps an idle `cat`, which a signal to every process kills.
 */
export class Warnings {
  lastAtMs: number = Number.NEGATIVE_INFINITY;

  #witness: Witness = new Witness();
  readonly #recent = new Map<NodeJS.Signals, Promise<boolean>>();

  /** The manager has had this signal. Resolves to whether the tasks have had it too. */
  reachedTasks(signal: NodeJS.Signals): Promise<boolean> {
    if (isWarning(signal)) this.lastAtMs = nowMs();
    const reached = this.#witnessDiedOf(signal);
    this.#recent.set(signal, reached);
    // No task starts after any other signal, so that one never grows old.
    if (isWarning(signal)) setTimeout(() => this.#recent.delete(signal), RECENT_MS).unref();
    return reached;
  }

  async whoHasHad(signal: NodeJS.Signals): Promise<"all" | "manager" | undefined> {
    const reached = this.#recent.get(signal);
    return reached && ((await reached) ? "all" : "manager");
  }

  async #witnessDiedOf(signal: NodeJS.Signals): Promise<boolean> {
    const witness = this.#witness;
    await sleep(SIGNAL_SPREAD_MS);
    if (await witness.isAlive()) return false;
    if (witness === this.#witness && isWarning(signal)) this.#witness = new Witness();
    return witness.killedBy === signal;
  }

  close(): Promise<void> {
    return this.#witness.close();
  }
}

class Witness {
  readonly #child: ChildProcess = spawn(ENV, ["cat"], { detached: true, stdio: ["pipe", "pipe", "ignore"] });
  readonly #ended: Promise<false>;

  constructor() {
    this.#child.stdin?.on("error", () => {});
    const ended = (resolve: () => void): unknown => this.#child.once("exit", resolve).once("error", resolve);
    this.#ended = new Promise<void>(ended).then(() => false);
  }

  get killedBy(): NodeJS.Signals | null {
    return this.#child.signalCode;
  }

  /** One that has been signalled never answers, however late its death is heard of. */
  isAlive(): Promise<boolean> {
    this.#child.stdin?.write("\n");
    return Promise.race([this.#ended, new Promise<true>((yes) => this.#child.stdout?.once("data", () => yes(true)))]);
  }

  async close(): Promise<void> {
    this.#child.kill("SIGKILL");
    await this.#ended;
  }
}
