import { snakeKeys } from "@blockyard/core/config";
import type { Snapshot } from "@blockyard/journal";
import type { RunState } from "../runs/inspect.js";
import { timeLeftMs } from "./progress.js";

/** What `run --json` and `status --json` print. */
export function snapshotJson(snapshot: Snapshot, state: RunState = snapshot.end ? "finished" : "running"): object {
  const { runId, atMs, coordinator, end, tasks, blocks, waits, longest = [], executors, failures } = snapshot;
  const live = state === "running";
  const leftMs = live ? timeLeftMs(snapshot) : undefined;
  const json = snakeKeys({
    state,
    outcome: end?.outcome,
    message: end?.message,
    runId,
    atMs,
    coordinator,
    tasks,
    tasksPerSecond: live ? snapshot.tasksPerSecond : undefined,
    secondsLeft: leftMs && Math.round(leftMs / 1000),
    blocks: {
      submitted: snapshot.blocksSubmitted,
      active: blocks.filter((block) => block.state !== "ended"),
      recentlyEnded: blocks.filter((block) => block.state === "ended"),
    },
    nodeHours: Number(snapshot.nodeHours.toFixed(6)),
    waits: live ? waits : [],
    longest: (live ? longest : []).map(({ name, key, node, startedAtMs }) => {
      return { task: name, key, node, seconds: Math.round(Math.max(0, atMs - startedAtMs)) / 1000 };
    }),
    executors,
  }) as object;
  const groups = failures.map(({ count, name, key, parameters, code, exitCode, message, node, tail }) => ({
    count,
    example: { task: name, key, parameters, node, code, exit_code: exitCode, message, tail },
  }));
  return { ...json, set: snapshot.set, failures: groups };
}
