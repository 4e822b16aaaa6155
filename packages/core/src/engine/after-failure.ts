import { boundReached, type CheckpointEnd } from "../protocol/checkpoint.js";
import type { Failure } from "../protocol/messages.js";
import { formatDuration, formatMemory, plural } from "../units.js";
import type { ClassTraits, Task } from "./model/task.js";

const DEFAULT_NODE_LOSSES = 3;
/** A task that had this much of a block's life to itself would fare no better in another. */
export const WHOLE_LIFE = 0.9;

export interface FailedAttempt {
  readonly failure: Failure;
  readonly ms: number;
  /** The memory of its slot, and the most that any node could give it. */
  readonly memoryMb: number;
  readonly largestMemoryMb: number;
  /** Its job was told to stop, as by preemption, so no task took the node down. */
  readonly warned: boolean;
  /** It was sent to try whether a node that had been set aside has recovered. */
  readonly onBadNode: boolean;
  /** Set when a wall time ended it: the longest that a task can run in a block of its executor. */
  readonly blockLifeMs?: number;
  /** No later block of its executor will have more time. */
  readonly lastBlock?: boolean;
  /** What its manager says is to become of a task that checkpoints. */
  readonly next?: CheckpointEnd["next"];
}

export type AfterFailure =
  | {
      readonly type: "again";
      readonly charge?: "failures" | "losses" | "restarts";
      readonly traits?: Partial<ClassTraits>;
    }
  | { readonly type: "fail"; readonly failure: Failure };

/** Whether a task runs again after a failed attempt, with what, and at whose expense. */
export function afterFailure(task: Task, attempt: FailedAttempt): AfterFailure {
  const { failure, ms, blockLifeMs } = attempt;
  const { retries = 0, maxNodeLosses = DEFAULT_NODE_LOSSES } = task.prepared.options;
  const fail = (message: string): AfterFailure => ({ type: "fail", failure: { ...failure, message } });

  const { checkpoint } = task.taskClass.needs;
  if (checkpoint && attempt.next === "give-up") return fail(failure.message);
  if (checkpoint && failure.code === "NODE_LOST") {
    // A manager that has had its say has applied the bounds. Otherwise the next one will, and this is in case none can.
    const spent = { stops: task.restarts, ms: task.spent?.ms ?? 0 };
    const bound = boundReached(spent, checkpoint.maxRestarts);
    if (bound !== undefined) return { type: "fail", failure: { code: "TASK_TIMEOUT", message: bound } };
    const isExpected = attempt.next === "restart" || attempt.warned || blockLifeMs !== undefined;
    if (isExpected || task.prepared.options.maxNodeLosses === undefined) return { type: "again", charge: "restarts" };
  }

  if (blockLifeMs !== undefined) {
    if (ms >= blockLifeMs * WHOLE_LIFE || task.taskClass.atLeastMs !== undefined) {
      const remedy = attempt.lastBlock ? "Run it in a job with more time left" : "Raise the provider's walltime";
      const message = `it outlives a block: it was still running after ${formatDuration(ms)}, when the block's wall time ended. ${remedy}, split the task, or give it \`checkpoint\` if it can save its state and carry on`;
      return { type: "fail", failure: { code: "TASK_TIMEOUT", message } };
    }
    // A first cut may be bad timing. After a second, it gets a block from its start.
    return task.attempts - task.failures - task.losses < 2
      ? { type: "again" }
      : { type: "again", traits: { atLeastMs: blockLifeMs } };
  }

  if (failure.code === "NODE_LOST") {
    if (task.losses < maxNodeLosses) {
      // Tasks that were lost together run again together. For their last try they are parted, so only a culprit fails.
      const lastTry = task.losses > 0 && task.losses + 1 === maxNodeLosses;
      return { type: "again", charge: "losses", traits: lastTry && !attempt.warned ? { apart: true } : undefined };
    }
    if (task.losses === 0) return fail(failure.message);
    if (attempt.warned) {
      return fail(
        `its node was lost ${plural(task.losses + 1, "time")}. Raise max_node_losses if that is usual here. The last time: ${failure.message}`,
      );
    }
    return fail(
      `its node was lost ${plural(task.losses + 1, "time")}, so the task itself may be taking nodes down. The last time: ${failure.message}`,
    );
  }

  if (attempt.onBadNode && task.losses < maxNodeLosses) return { type: "again", charge: "losses" };

  const hopeless = failure.code === "CAPTURED_VARIABLE" || failure.code === "PAYLOAD_TOO_LARGE";
  if (hopeless || task.failures >= retries) return fail(failure.message);
  if (failure.code !== "OUT_OF_MEMORY" || attempt.memoryMb === 0 || task.reservation) {
    return { type: "again", charge: "failures" };
  }
  if (attempt.memoryMb >= attempt.largestMemoryMb) {
    return fail(`${failure.message}. It had ${formatMemory(attempt.memoryMb)}, and no node can give it more`);
  }
  const memoryMb = Math.min(attempt.memoryMb * 2, attempt.largestMemoryMb);
  return { type: "again", charge: "failures", traits: { needs: { ...task.taskClass.needs, memoryMb } } };
}
