import { constants } from "node:os";
import { setTimeout as sleep } from "node:timers/promises";
import type { Failure } from "@blockyard/core/protocol";
import { nowMs } from "../clock.js";
import type { ManagerContext } from "./context.js";
import { type KernelKills, outOfMemory } from "./memory.js";
import type { AttemptEnd } from "./runner.js";
import { STOP_GRACE_MS, type WarmProcess } from "./warm-process.js";

/** A scheduler signals the processes of a job one by one, so a task may die this long before its manager hears. */
export const SIGNAL_SPREAD_MS = 300;
/** The same with a wide margin, for a worker that dies of SIGTERM. That is rare, and a wrong answer costs a retry. */
export const JOB_END_SPREAD_MS = 3000;

/**
 * How long to wait for news of such a signal before believing that a task ended of its own accord. One that saves
 * its state on SIGTERM may well exit with 0. Only long tasks do that, and they can spare 0.5% of their time.
 */
export function signalWaitMs(taskMs: number): number {
  return taskMs < 2000 ? 0 : Math.min(taskMs / 200, SIGNAL_SPREAD_MS);
}

/** How a process ended. */
export interface Death {
  readonly exitCode?: number;
  readonly signal?: string;
  /** Why it never started. */
  readonly problem?: string;
}

export function describeDeath({ exitCode, signal, problem }: Death): string {
  if (problem) return `could not start: ${problem}`;
  return signal ? `was killed by ${signal}` : `exited with code ${exitCode}`;
}

export function killedForMemory({ signal }: Death, kernelKills: KernelKills): Failure | undefined {
  return signal === "SIGKILL" && kernelKills.claim() ? outOfMemory("the kernel killed the task") : undefined;
}

/** Whether it died of SIGUSR1 or SIGUSR2, or is a shell that stopped because its program did. */
export function diedOfWarning({ signal, exitCode = 0 }: Death): boolean {
  const { SIGUSR1, SIGUSR2 } = constants.signals;
  return signal === "SIGUSR1" || signal === "SIGUSR2" || [SIGUSR1, SIGUSR2].includes(exitCode - 128);
}

/** The failure of a task that died of such a signal, if that was a scheduler's warning to the job. */
export async function lostToWarning(context: ManagerContext, sinceMs: number): Promise<Failure | undefined> {
  await sleep(SIGNAL_SPREAD_MS);
  const message = "A warning signal to the job ended the task. To carry on, it must trap or ignore SIGUSR1 or SIGUSR2";
  return context.wasWarnedSince(sinceMs) ? { code: "NODE_LOST", message } : undefined;
}

/** The outcome of the task whose worker has died, or is being ended. Resolves once all its processes have gone. */
export async function outcomeOfDeath(process: WarmProcess, ms: number, context: ManagerContext): Promise<AttemptEnd> {
  const diedAtMs = nowMs();
  await process.gone;
  const death = process.death ?? { signal: "SIGKILL" };
  const { problem, ...ending } = death;
  const output = { ...ending, ...(await process.takeOutput()) };
  if (process.stopped || process.patience === "asked")
    return { ms, output, failure: { code: "WORKER_CRASHED", message: "The worker was stopped" } };
  const lost = diedOfWarning(death) && (await lostToWarning(context, diedAtMs - STOP_GRACE_MS));
  if (lost) return { ms, output, failure: lost };
  if (death.signal === "SIGTERM" && (await context.jobEndsWithin(JOB_END_SPREAD_MS))) {
    return { ms, output, failure: { code: "NODE_LOST", message: "The job was told to end while the task ran" } };
  }
  return { ms, output, failure: failureOfWorker(death, output.stderr, context.kernelKills) };
}

function failureOfWorker(death: Death, stderr: string, kernelKills: KernelKills): Failure {
  if (death.signal === "SIGTERM") {
    const message = "The worker was sent SIGTERM while its job went on, as by a `kill $PPID` in the task";
    return { code: "WORKER_CRASHED", message };
  }
  if (death.signal && /heap out of memory|process out of memory|JavaScript OOM/.test(stderr)) {
    return outOfMemory("the task filled its JavaScript heap");
  }
  const message = `The worker ${describeDeath(death)}`;
  return killedForMemory(death, kernelKills) ?? { code: "WORKER_CRASHED", message };
}
