import { type ChildProcess, spawn } from "node:child_process";
import { setTimeout as sleep } from "node:timers/promises";
import { nowMs } from "../clock.js";
import { SIGNAL_SPREAD_MS } from "../workers/death.js";
import { ENV } from "../workers/system-tools.js";

/** What a scheduler sends ahead of a job's end, as for `sbatch --signal`. */
export const WARNING_SIGNALS = ["SIGUSR1", "SIGUSR2"] as const;

export type WarningSignal = (typeof WARNING_SIGNALS)[number];

/**
 * Some schedulers signal every process of a job, and others only the manager. Tasks must be warned once either way,
 * so the manager keeps an idle `cat`, which a signal to every process kills.
 */
export class Warnings {
  lastAtMs: number = Number.NEGATIVE_INFINITY;

  #witness: Witness = new Witness();

  /** Resolves to whether the tasks have had the signal too. */
  async reachedTasks(): Promise<boolean> {
    this.lastAtMs = nowMs();
    const witness = this.#witness;
    await sleep(SIGNAL_SPREAD_MS);
    if (await witness.isAlive()) return false;
    if (witness === this.#witness) this.#witness = new Witness();
    return witness.wasWarned;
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

  get wasWarned(): boolean {
    return WARNING_SIGNALS.some((signal) => signal === this.#child.signalCode);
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
