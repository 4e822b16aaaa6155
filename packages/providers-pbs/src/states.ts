// What PBS's account of one job means.
import type { JobEnd, JobStatus } from "@blockyard/core/providers";
import type { Attributes } from "./records.js";
import { parseInteger, parseWalltimeMs } from "./units.js";

const SUBSTATE = { provisioning: "71", terminated: "91", finished: "92", failed: "93" };

/** PBS's own reasons for ending a job, which it gives as negative exit codes. */
const END_OF_CODE: Readonly<Record<number, JobEnd>> = {
  [-4]: "node-failure",
  [-14]: "node-failure",
  [-20]: "node-failure",
  [-26]: "out-of-memory",
  [-27]: "out-of-memory",
  [-29]: "walltime",
};

export function statusOf(job: Attributes): JobStatus {
  const state = job.get("job_state");
  const comment = job.get("comment");
  const substate = job.get("substate");
  switch (state) {
    case "Q":
    case "T":
    case "W":
      return { type: "queued", reason: comment, never: comment?.startsWith("Can Never Run") ?? false };
    case "H":
      // PBS gives up on a job that the nodes keep refusing, and only an administrator can release it.
      return {
        type: "queued",
        reason: comment ?? "held",
        never: comment?.includes("too many failed attempts") ?? false,
      };
    case "M":
      // A job that went to another server stays in this state for good.
      if (substate === SUBSTATE.finished) return { type: "gone" };
      return { type: "queued", reason: comment ?? `moved to ${job.get("queue")}`, never: false };
    case "R":
      if (substate !== SUBSTATE.provisioning) return { type: "running" };
      return { type: "queued", reason: "its nodes are being provisioned", never: false };
    case "S":
    case "U":
      return { type: "suspended" };
    case "E":
      return { type: "ending" };
    case "F":
      return endOf(job);
    default:
      return { type: "unknown", message: `qstat gave the job state "${state ?? ""}", which Blockyard does not know` };
  }
}

function endOf(job: Attributes): JobStatus {
  const code = parseInteger(job.get("Exit_status"));
  const known = code === undefined ? undefined : END_OF_CODE[code];
  if (known !== undefined) return { type: "gone", end: known };
  if (code !== 0 && ranOutOfTime(job)) return { type: "gone", end: "walltime" };
  if (job.get("substate") === SUBSTATE.terminated) return { type: "gone", end: "cancelled" };
  if (code === undefined && job.get("substate") !== SUBSTATE.failed) return { type: "gone" };
  return { type: "gone", end: code === 0 ? "completed" : "failed", exitCode: code };
}

/** Some servers report the end of the wall time only as death by SIGTERM. */
function ranOutOfTime(job: Attributes): boolean {
  const used = parseWalltimeMs(job.get("resources_used.walltime")) ?? 0;
  return used >= (parseWalltimeMs(job.get("Resource_List.walltime")) ?? Infinity);
}
