import { BlockyardError } from "../../errors.js";
import type { JobEnd } from "../../providers/provider.js";
import { type Block, type Ending, knownEnding, nameOf } from "../model/block.js";

/** What a block left behind. */
export interface Remains {
  readonly logPath: string;
  readonly logTail: string;
}

const LOSSES: Partial<Record<JobEnd, string>> = {
  cancelled: "its job was cancelled from outside",
  preempted: "its job was preempted",
  "node-failure": "its node failed",
};

export const WALLTIME_ENDING: Ending = { end: "walltime", reason: "it reached its wall time" };
export const SIGNALLED_ENDING: Ending = {
  end: "lost",
  reason: "its job was told to stop, as by a cancel or preemption",
};
export const SILENT_ENDING: Ending = { end: "lost", reason: "its manager stopped answering" };

/** What the scheduler said of a job that is gone. */
export function jobEndOf({ state }: Block): {
  readonly end?: JobEnd;
  readonly exitCode?: number;
  readonly host?: string;
  readonly reason?: string;
} {
  return state.type === "gone" ? state : {};
}

/** Why a job is gone. What the scheduler says of it is better than what its managers' silence suggested. */
export function endingOf(block: Block, nowMs: number): Ending {
  const { end, exitCode, host, reason } = jobEndOf(block);
  const known = knownEnding(block);
  if (known && known.end !== "lost") return known;
  const served = block.hosts.length > 0 || block.use.used;
  if (served && (end === "walltime" || nowMs >= block.deadlineMs)) return WALLTIME_ENDING;
  const said = reason ? ` (${reason})` : "";
  if (end === "out-of-memory") return { end: "failed", reason: `its job ran out of memory${said}` };
  if (known) return { ...known, reason: known.reason + said };
  const loss = end && LOSSES[end];
  if (loss) return { end: "lost", reason: loss + said };
  if (block.inherited && block.hosts.length === 0) {
    return { end: "released", reason: "it ended while no coordinator was running" };
  }
  const how = `${exitCode === undefined ? "ended" : `exited with code ${exitCode}`}${said}`;
  return served
    ? { end: "failed", reason: `its job ${how}` }
    : { end: "never-connected", reason: `its job ${how}${host ? ` on node ${host}` : ""} before a manager connected` };
}

export function blockError(
  block: Block,
  { reason }: Ending,
  failures: number,
  remains: Remains | undefined,
): BlockyardError {
  const tail = remains?.logTail.trim();
  const output = tail ? `The end of its output:\n${tail.replace(/^/gm, "  ")}\n` : "It wrote no output. ";
  const message = `Executor ${block.executor} gave up after its blocks failed ${failures} times in a row. The last was ${nameOf(block)}: ${reason}. ${remains ? `${output}See ${remains.logPath}` : ""}`;
  return new BlockyardError("BLOCK_FAILED", message.trim(), {
    executor: block.executor,
    block: block.id,
    jobId: block.jobIds[0],
    exitCode: jobEndOf(block).exitCode,
    logPath: remains?.logPath,
  });
}

/** The wall time and our own cancels are how blocks are meant to end. A rejection stops the executor by itself. */
export function isFailure(end: Ending["end"]): boolean {
  return end === "lost" || end === "failed" || end === "never-connected";
}

/** The cluster's doing, and so no sign of a bad request. */
export function isMishap(block: Block): boolean {
  const { end } = jobEndOf(block);
  return end === "preempted" || end === "node-failure";
}
