/*
 * Signals MPI ranks past their launcher. Launchers differ: on SIGTERM srun kills its ranks, Open MPI's gives them a
 * second, and each passes on other signals, or none. So every manager signals the ranks on its own node. The one that
 * runs the launcher tells the others through the block's folder, which works while there is no coordinator.
 */
import { mkdir, readdir, rm, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { runFiles } from "@blockyard/core/protocol";
import { nowMs } from "../clock.js";
import { Delivery } from "../processes/delivery.js";
import { parseStat, readProc } from "../processes/proc-table.js";
import type { ProcessInfo } from "../processes/table.js";
import { RankFinder } from "./rank-finder.js";

export const OFFER_EVERY_MS = 250;
/** The launcher's manager is leaving at about the same moment, and may be this much later. */
const REQUEST_SPREAD_MS = 2000;
const RANK = /(?:^|\0)BLOCKYARD_RANK=(\d+)/;
const REQUEST = /^(.+)\.(SIG\w+)$/;

/** A tag is the attempt's part, `@`, and a host. */
function attemptOf(tag: string): string {
  return tag.slice(0, tag.indexOf("@"));
}

export class RankSignals {
  readonly #folder: string;
  readonly #finder = new RankFinder();
  /** By tag, signal and rank. */
  readonly #deliveries = new Map<string, Map<string, Delivery>>();
  /** The tags of the ranks here whose launchers are elsewhere. */
  #watched: readonly string[] = [];
  #isPolling = false;

  constructor(runDir: string, block: string) {
    this.#folder = join(runFiles.block(runDir, block), "signals");
  }

  /** A coordinator that has taken the run over does not know which ranks are here, so a welcome only adds. */
  watch(tags: readonly string[], { keep = false } = {}): void {
    if (process.platform !== "linux") return;
    for (const tag of keep ? [] : this.#watched) if (!tags.includes(tag)) this.#deliveries.delete(tag);
    this.#watched = keep ? [...new Set([...this.#watched, ...tags])] : tags;
    if (!this.#isPolling && this.#watched.length > 0) void this.#poll();
  }

  /** Signals the ranks here that have not had the signal yet. */
  offer(tag: string, signal: NodeJS.Signals): void {
    const byRank = new Map<string, ProcessInfo[]>();
    for (const pid of this.#finder.find(tag)) {
      const info = parseStat(readProc(pid, "stat"));
      if (!info) continue;
      const isChild = ([, others]: [string, ProcessInfo[]]): boolean => others.some((one) => one.pid === info.parent);
      const rank = [...byRank].find(isChild)?.[0] ?? `${signal} ${RANK.exec(readProc(pid, "environ"))?.[1]}`;
      byRank.set(rank, [...(byRank.get(rank) ?? []), info]);
    }
    const deliveries = this.#deliveries.get(tag) ?? new Map<string, Delivery>();
    this.#deliveries.set(tag, deliveries);
    for (const [rank, processes] of byRank) {
      const delivery = deliveries.get(rank) ?? new Delivery(signal);
      deliveries.set(rank, delivery);
      delivery.offer(processes);
    }
  }

  /** Asks the managers of the other nodes to do the same. */
  async request(tag: string, signal: NodeJS.Signals): Promise<void> {
    await mkdir(this.#folder, { recursive: true });
    await writeFile(this.#pathOf(tag, signal), "");
  }

  /** The attempt has ended. */
  async forget(tag: string, requested: Iterable<NodeJS.Signals>): Promise<void> {
    this.#deliveries.delete(tag);
    await Promise.allSettled([...requested].map((signal) => rm(this.#pathOf(tag, signal))));
  }

  /** Keeps a manager that is leaving for as long as ranks here are being stopped, or are about to be. */
  async outlast(graceMs: number): Promise<void> {
    const fromMs = nowMs();
    const isStopping = (tag: string): boolean =>
      nowMs() - fromMs < Math.min(graceMs, this.#deliveries.has(tag) ? graceMs : REQUEST_SPREAD_MS) &&
      this.#finder.find(tag).length > 0;
    while (this.#watched.some(isStopping)) await sleep(OFFER_EVERY_MS);
  }

  #pathOf(tag: string, signal: NodeJS.Signals): string {
    return join(this.#folder, `${attemptOf(tag)}.${signal}`);
  }

  async #poll(): Promise<void> {
    this.#isPolling = true;
    // NFS remembers for up to a minute that a folder is missing, but lists one that exists afresh.
    await mkdir(this.#folder, { recursive: true }).catch(() => {});
    while (this.#watched.length > 0) {
      await sleep(OFFER_EVERY_MS);
      for (const name of await readdir(this.#folder).catch(() => [])) {
        const [, attempt, signal] = REQUEST.exec(name) ?? [];
        for (const tag of this.#watched) if (attemptOf(tag) === attempt) this.offer(tag, signal as NodeJS.Signals);
      }
    }
    this.#isPolling = false;
  }
}
