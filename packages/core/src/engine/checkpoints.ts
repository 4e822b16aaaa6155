// Tasks that checkpoint: what their attempts are sent with, and when they are due to move to another block.

import { type AttemptCheckpoint, beforeMsOf } from "../protocol/checkpoint.js";
import type { Checkpoint } from "../resources/types.js";
import type { Block } from "./model/block.js";
import type { Grant, LiveAttempt, Manager } from "./model/grant.js";
import type { Task, TaskClass } from "./model/task.js";
import { type ExecutorState, executorOf, type State } from "./state.js";

/** A running task that checkpoints. */
export interface Saver {
  readonly task: Task;
  readonly attempt: LiveAttempt;
  readonly grant: Grant;
  readonly beforeMs: number;
}

export function checkpointFor(state: State, task: Task, { lifeMs }: Manager): AttemptCheckpoint | undefined {
  const { checkpoint } = task.taskClass.needs;
  if (!checkpoint) return undefined;
  const run = state.options.runId;
  const submission = `${run} ${state.beganMs} ${task.id}`;
  return { ...checkpoint, beforeMs: beforeMsOf(checkpoint, lifeMs), run, submission };
}

/** The time to save, and as long again to make progress that is worth a restart. A new block always has that much. */
export function timeToStartMs(checkpoint: Checkpoint, lifeMs: number): number {
  const beforeMs = beforeMsOf(checkpoint, lifeMs);
  return beforeMs + Math.min(beforeMs, Math.max(0, lifeMs - beforeMs) / 2);
}

/** A task's saved state is on the host where it ran. If it could go to another, gives the executors to keep it to. */
export function nearItsState(
  state: State,
  { needs, executor, routes }: TaskClass,
  ranOn: string,
): TaskClass["executor"] {
  const isNear = (name: string): boolean =>
    executorOf(state, name).policy.hostName === executorOf(state, ranOn).policy.hostName;
  if (!needs.checkpoint || routes.every((route) => isNear(route.executor))) return undefined;
  return typeof executor === "object" ? executor.filter(isNear) : ranOn;
}

export function saversIn(state: State, block: Block): Saver[] {
  const savers: Saver[] = [];
  for (const { attempts, lifeMs } of state.hasCheckpoints ? block.use.managers : []) {
    for (const attempt of attempts.values()) {
      const { task, grant } = attempt;
      const checkpoint = task?.taskClass.needs.checkpoint;
      if (checkpoint) savers.push({ task, attempt, grant, beforeMs: beforeMsOf(checkpoint, lifeMs) });
    }
  }
  return savers;
}

/**
 * Those that will be warned before a block that is asked for now would come, and may carry on after that. A queue can
 * be far quicker than it was, so none is due in the first half of its block.
 */
export function dueToMove(state: State, { waitMs = 0 }: ExecutorState, block: Block): Saver[] {
  if (block.state.type === "suspended") return [];
  return saversIn(state, block).filter(({ task, attempt, grant, beforeMs }) => {
    const { deadlineMs, lifeMs } = grant.manager;
    const { checkpoint, walltimeMs = Infinity } = task.taskClass.needs;
    const { stops = 0, ms = 0 } = task.spent ?? {};
    const warnedAtMs = deadlineMs - beforeMs;
    const mayGoOn = stops < (checkpoint?.maxRestarts ?? 0) && ms + warnedAtMs - grant.busySinceMs < walltimeMs;
    if (!mayGoOn || attempt.stopping) return false;
    attempt.isDue ||= warnedAtMs - state.nowMs <= Math.min(waitMs, (lifeMs - beforeMs) / 2);
    return attempt.isDue;
  });
}
