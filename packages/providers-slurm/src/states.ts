// What Slurm's account of one job means.
import type { JobEnd, JobStatus } from "@blockyard/core/providers";

const ENDS: Readonly<Record<string, JobEnd>> = {
  COMPLETED: "completed",
  FAILED: "failed",
  DEADLINE: "failed",
  CANCELLED: "cancelled",
  TIMEOUT: "walltime",
  PREEMPTED: "preempted",
  NODE_FAIL: "node-failure",
  BOOT_FAIL: "node-failure",
  OUT_OF_MEMORY: "out-of-memory",
};

const QUEUED =
  /^(PENDING|CONFIGURING|EXPEDITING|REQUEUED|REQUEUE_FED|REQUEUE_HOLD|RESV_DEL_HOLD|SPECIAL_EXIT|REVOKED)$/;
const RUNNING = /^(RUNNING|SIGNALING|RESIZING)$/;
const SUSPENDED = /^(SUSPENDED|STOPPED)$/;
const ENDING = /^(COMPLETING|STAGE_OUT)$/;

/** Limits on one job, which waiting cannot lift. Limits on a user, a group or an account lift as other jobs end. */
const NEVER =
  /^((QOS|Assoc)Max\w+Per(Job|Node)(Limit)?|QOSMin\w+|(QOS|Account)NotAllowed|InvalidQOS|MaxMemPerLimit|BadConstraints|DependencyNeverSatisfied)$/;
/** Where the controller has a sentence for the reason, squeue prints that in place of its name. */
const NEVER_IN_WORDS = /requeued held$|^Reservation(Invalid|Deleted| \S+ (is invalid|was deleted))$/;
const NEVER_IN_PARTITION = /^Partition(NodeLimit|TimeLimit|Config|MinNodes|MaxNodes)$|permitted to use this partition/;

const MEANINGS: Readonly<Record<string, string>> = {
  // A fresh job may show this for any of the limits.
  PartitionConfig: "a block has more nodes, cores, memory or walltime than the partition can give",
  PartitionNodeLimit: "nodes_per_block is outside the partition's limits",
  PartitionTimeLimit: "walltime is above the partition's limit",
};

export interface JobRow {
  readonly state: string;
  readonly reason?: string;
  readonly exitCode?: number;
}

/** A job that names several partitions shows the reason of only one of them. */
export function statusOf({ state, reason, exitCode }: JobRow, severalPartitions: boolean): JobStatus {
  const end = ENDS[state];
  // After other ends the field holds Slurm's own markers, or nothing.
  const exited = exitCode !== undefined && (end === "completed" || end === "failed");
  if (end) return { type: "gone", end, ...(exited && { exitCode }) };
  if (ENDING.test(state)) return { type: "ending" };
  if (SUSPENDED.test(state)) return { type: "suspended" };
  // Booting and prologs can take longer than a block is given to connect.
  if (RUNNING.test(state) && reason !== "Prolog") return { type: "running" };
  if (!RUNNING.test(state) && !QUEUED.test(state)) {
    return { type: "unknown", message: `Slurm reports a job state that is not known here: ${state}` };
  }
  if (!reason || reason === "None") return { type: "queued", ...(state !== "PENDING" && { reason: state }) };
  const never =
    NEVER.test(reason) || NEVER_IN_WORDS.test(reason) || (!severalPartitions && NEVER_IN_PARTITION.test(reason));
  if (!never) return { type: "queued", reason };
  return { type: "queued", reason: MEANINGS[reason] ? `${reason} (${MEANINGS[reason]})` : reason, never };
}

/** As a shell would give it: 128 and the signal, for a script that a signal ended. */
export function exitCodeOf(code: number, signal: number): number {
  return signal > 0 ? 128 + signal : code;
}
