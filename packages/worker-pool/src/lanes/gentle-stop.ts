import { messageOf } from "@blockyard/core";
import type { Attempt } from "@blockyard/core/protocol";
import { Alarm, nowMs } from "../clock.js";
import { Delivery } from "../processes/delivery.js";
import { readProc } from "../processes/proc-table.js";
import type { ProcessInfo } from "../processes/table.js";
import { OFFER_EVERY_MS } from "../usage/rank-signals.js";
import type { ManagerContext } from "../workers/context.js";
import type { Runner } from "../workers/runner.js";

/** The part of a grace that is the task's own. The rest lets a launcher end its ranks on other nodes. */
const OWN_SHARE = 0.8;

/** Stops a running attempt that checkpoints, or has MPI ranks: each process is asked once, and given time to act. */
export class GentleStop {
  readonly #attempt: Attempt;
  readonly #runner: Runner;
  readonly #context: ManagerContext;
  readonly #asked = new Set<NodeJS.Signals>();
  readonly #timers: NodeJS.Timeout[] = [];
  readonly #insist = new Alarm(() => void this.#runner.process.end(this.#lastGraceMs));
  #lastGraceMs = 0;
  #hasEnded = false;

  /** Ranks are found through `/proc`. Without it, they are left to their launcher. */
  static suits({ checkpoint, ranks }: Attempt): boolean {
    return checkpoint !== undefined || (ranks !== undefined && process.platform === "linux");
  }

  constructor(attempt: Attempt, runner: Runner, context: ManagerContext) {
    this.#attempt = attempt;
    this.#runner = runner;
    this.#context = context;
    runner.process.patience = "if-asked";
  }

  /** The task is expected to end by itself from now on, so what it has running is waited for. */
  ask(signal?: NodeJS.Signals): void {
    if (this.#hasEnded) return;
    this.#runner.process.patience = "asked";
    if (!signal || this.#asked.has(signal)) return;
    this.#asked.add(signal);
    void this.#deliver(signal);
  }

  /** A second call can only shorten the grace. */
  stop(graceMs: number): void {
    const atMs = nowMs() + graceMs * OWN_SHARE;
    if (this.#hasEnded || atMs >= this.#insist.atMs) return;
    this.#lastGraceMs = graceMs * (1 - OWN_SHARE);
    this.#insist.set(atMs);
    this.ask("SIGTERM");
  }

  end(): void {
    const { ranks } = this.#attempt;
    this.#hasEnded = true;
    this.#insist.clear();
    for (const timer of this.#timers) clearInterval(timer);
    this.#runner.process.patience = undefined;
    if (ranks && this.#asked.size > 0) void this.#context.rankSignals.forget(ranks.tag, this.#asked);
  }

  async #deliver(signal: NodeJS.Signals): Promise<void> {
    const { ranks, checkpoint } = this.#attempt;
    const { rankSignals, jobSignal, notify } = this.#context;
    const find = (): ProcessInfo[] => this.#runner.process.taskProcesses(!this.#runner.isTidying);
    const delivery = new Delivery(signal, { spareLaunchers: ranks !== undefined });
    const found = find();
    const sentTo = await jobSignal(signal);
    if (this.#hasEnded) return;
    if (sentTo === "all") delivery.skip(found);
    // A rank that checkpoints has a shell above it, which is as far as a signal to the launcher's processes gets.
    const haveHadIt = sentTo === "all" || (sentTo === "manager" && !checkpoint && this.#hasSignalledLauncher(found));
    const tag = haveHadIt ? undefined : ranks?.tag;
    const offer = (): void => {
      delivery.offer(find());
      if (tag) rankSignals.offer(tag, signal);
    };
    this.#timers.push(setInterval(offer, OFFER_EVERY_MS));
    offer();
    if (!tag || !ranks?.otherHosts) return;
    await rankSignals.request(tag, signal).catch((error: unknown) => {
      notify(`Could not have the MPI ranks on other nodes signalled: ${messageOf(error)}`);
    });
  }

  #hasSignalledLauncher(processes: readonly ProcessInfo[]): boolean {
    const names = processes.map(({ pid }) => readProc(pid, "comm").trim());
    return this.#context.schedulers.some(({ signalledLauncher: name }) => name && names.includes(name));
  }
}
