import { Alarm, nowMs } from "../clock.js";
import type { ManagerContext } from "./context.js";
import { outcomeOfDeath } from "./death.js";
import type { AttemptEnd, Runner } from "./runner.js";

/** Hundreds of processes may be loading Node from one file server. */
const START_MS = 120_000;
/** Node waits for ever for a thread that it could not make. */
const START_NEAR_LIMIT_MS = 10_000;

export interface FailedStart {
  readonly outcome: AttemptEnd;
  /** It hung, or met a limit, so it may go better when fewer workers are busy. */
  readonly mayPass: boolean;
}

/** Waits for a new process's first sign of life, which comes before any of the user's code runs. */
export async function startUp(runner: Runner, context: ManagerContext): Promise<FailedStart | undefined> {
  const startedAtMs = nowMs();
  let limit = context.headroom.nearProcessLimit();
  let waitMs = START_NEAR_LIMIT_MS;
  let isLate = false;
  const deadline: Alarm = new Alarm(() => {
    limit ??= context.headroom.nearProcessLimit();
    isLate = limit !== undefined || waitMs === START_MS;
    if (isLate) return void runner.process.end(0);
    waitMs = START_MS;
    deadline.set(startedAtMs + waitMs, startedAtMs);
  });
  deadline.set(startedAtMs + waitMs);
  const hasStarted = await runner.start();
  deadline.clear();
  if (hasStarted && !runner.process.gone) return undefined;

  const outcome = await outcomeOfDeath(runner.process, 0, context);
  limit ??= context.headroom.nearProcessLimit();
  if (!isLate && (!limit || outcome.failure?.code !== "WORKER_CRASHED")) return { outcome, mayPass: false };
  const what = isLate ? `The worker did not start in ${waitMs / 1000} s` : outcome.failure?.message;
  const why = limit
    ? `Little is left of ${limit.name}, which counts threads too. Raise it, or end other processes on the node`
    : "Check the node's load, and the file systems that hold Node and the run directory";
  return { outcome: { ...outcome, failure: { code: "WORKER_CRASHED", message: `${what}. ${why}` } }, mayPass: true };
}
