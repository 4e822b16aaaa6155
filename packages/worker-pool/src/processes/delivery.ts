// Gets a signal to each of a task's processes that should have it, once.

import { readlinkSync } from "node:fs";
import { constants } from "node:os";
import { LAUNCHER_VARIABLE } from "@blockyard/core/protocol";
import { nowMs } from "../clock.js";
import { readProc } from "./proc-table.js";
import { signalProcess } from "./stop.js";
import type { ProcessInfo } from "./table.js";

/** How long what served a handler, such as the `gzip` after it in a pipeline, may take to end by itself. */
const LINGER_MS = 1000;
const SHELL = /\/(?:ba|da|k|z)?sh$/;

type Process = Pick<ProcessInfo, "pid" | "parent">;

interface Recipient extends Process {
  /** An MPI launcher stands for its ranks, which are signalled apart from it. */
  readonly role: "launcher" | "handler" | "plain";
  /** Its parent is a shell that waits for it, and so runs no trap until it has ended. */
  readonly isWaitedFor: boolean;
}

export function hasSignalIn(status: string, mask: "SigCgt" | "SigIgn", signal: NodeJS.Signals): boolean {
  const bits = BigInt(`0x${new RegExp(`^${mask}:\\s+(\\w+)`, "m").exec(status)?.[1] ?? 0}`);
  return ((bits >> BigInt(constants.signals[signal] - 1)) & 1n) === 1n;
}

function isShell(pid: number): boolean {
  try {
    return SHELL.test(readlinkSync(`/proc/${pid}/exe`));
  } catch {
    return false;
  }
}

function describe({ pid, parent }: Process, signal: NodeJS.Signals, spareLaunchers: boolean): Recipient {
  const status = readProc(pid, "status");
  const isLauncher = spareLaunchers && `\0${readProc(pid, "environ")}`.includes(`\0${LAUNCHER_VARIABLE}=`);
  const role = isLauncher ? "launcher" : hasSignalIn(status, "SigCgt", signal) ? "handler" : "plain";
  // A script's background commands start with SIGQUIT ignored.
  return { pid, parent, role, isWaitedFor: isShell(parent) && !hasSignalIn(status, "SigIgn", "SIGQUIT") };
}

/**
 * The handlers that no other handler can pass the signal on to, each after the plain processes above it: a script must
 * not go on to its next command with the last one's work half done. All else is left to serve those.
 */
function linesToHandlers(all: readonly Recipient[], isFirst: boolean): Recipient[] {
  const from = (one: Recipient): Recipient[] => {
    if (one.role === "launcher") return [one];
    const children = all.filter(({ parent }) => parent === one.pid);
    // Later, what a handler waits for may be its own way of saving.
    if (one.role === "handler") return [one, ...children.filter((child) => isFirst && child.isWaitedFor).flatMap(from)];
    const below = children.flatMap(from);
    return below.length > 0 ? [one, ...below] : [];
  };
  const pids = new Set(all.map(({ pid }) => pid));
  return all.filter(({ parent }) => !pids.has(parent)).flatMap(from);
}

/** One signal on its way to one task, or one rank. It is offered again and again, since a handler may leave children. */
export class Delivery {
  readonly #signal: NodeJS.Signals;
  readonly #spareLaunchers: boolean;
  readonly #signalled = new Set<number>();
  #isFirst = true;
  #handledAtMs = Number.NEGATIVE_INFINITY;

  constructor(signal: NodeJS.Signals, { spareLaunchers = false } = {}) {
    this.#signal = signal;
    this.#spareLaunchers = spareLaunchers;
  }

  /** The scheduler has signalled these itself. */
  skip(processes: readonly Process[]): void {
    for (const { pid } of processes) this.#signalled.add(pid);
  }

  offer(processes: readonly Process[]): void {
    if (processes.length === 0) return;
    const all = processes.map((one) => describe(one, this.#signal, this.#spareLaunchers));
    const lines = linesToHandlers(all, this.#isFirst);
    this.#isFirst = false;
    if (lines.length > 0) this.#handledAtMs = nowMs();
    for (const { pid, role } of nowMs() - this.#handledAtMs < LINGER_MS ? lines : all) {
      if (role === "launcher" || this.#signalled.has(pid)) continue;
      this.#signalled.add(pid);
      if (signalProcess(pid, this.#signal)) signalProcess(pid, "SIGCONT");
    }
  }
}
