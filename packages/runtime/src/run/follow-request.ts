// A task's output, so far or as it is written, as the control channel offers it.
import { once } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import type { Settled } from "@blockyard/core/engine";
import type { FollowOptions, OutputPiece, StreamName } from "@blockyard/core/protocol";
import { type ControlRequest, controlRequest } from "../control/messages.js";
import type { Answering } from "../control/server.js";
import type { TaskFollower } from "../coordinator/follows.js";
import type { Run } from "./run.js";
import { shownKey } from "./task-requests.js";

const POLL_MS = 200;
/** Going through the backlog takes as long as the run is large. */
const POLLS_PER_SEARCH = 25;

export interface FollowParams extends Omit<FollowOptions, "whole"> {
  /** As `LIST_TASKS` gives it. */
  readonly key: string;
}

export interface FollowedOutput {
  readonly pieces: readonly OutputPiece[];
  readonly attempt: number;
  readonly node: string;
}

export interface FollowedEnd extends Pick<Settled, "state" | "attempts" | "ms" | "node" | "block"> {
  readonly message?: string;
  /** The ends of files that were written faster than they were taken. */
  readonly unsent: readonly { readonly stream: StreamName; readonly file: string; readonly offset: number }[];
}

/** Waits for a task that has yet to start. The reply is absent if the task ended, or was dropped, unfollowed. */
export const FOLLOW_TASK: ControlRequest<FollowParams, FollowedEnd | undefined, FollowedOutput> = controlRequest(
  "logs",
  Infinity,
);

export async function followTask(
  run: Run,
  { key, streams, fileTailBytes }: FollowParams,
  { send, signal }: Answering<FollowedOutput>,
): Promise<FollowedEnd | undefined> {
  const withdrawn = once(signal, "abort").then(() => undefined);
  const recorded = (): number | undefined => run.journal?.history.outcome(key)?.order;
  const earlier = recorded();
  const keyless = run.has(key) ? undefined : run.tasks().find((row) => shownKey(row) === key)?.task;
  let resolve = (_end: FollowedEnd): void => {};
  const ended = new Promise<FollowedEnd>((onEnd) => {
    resolve = onEnd;
  });
  const follower: TaskFollower = {
    streams,
    fileTailBytes,
    onOutput: (pieces, { attempt, node }) => send({ pieces, attempt, node }),
    onEnd: ({ state, attempts, ms, node, block, error, output }, offsets) => {
      const unsent = (Object.entries(offsets) as [StreamName, number][]).map(([stream, offset]) => {
        return { stream, offset, file: output?.[`${stream}File`] as string };
      });
      resolve({ state, attempts, ms, node, block, message: error?.message, unsent });
    },
  };
  for (let polls = 0; ; polls++, await sleep(POLL_MS)) {
    const stop = run.follow(keyless ?? key, follower);
    if (stop) return Promise.race([ended, withdrawn]).finally(stop);
    if (signal.aborted || run.isClosing || recorded() !== earlier) return undefined;
    if (polls % POLLS_PER_SEARCH === 0 && !run.has(key) && !isInBacklog(run, key)) return undefined;
  }
}

function isInBacklog(run: Run, key: string): boolean {
  for (const task of run.backlog?.() ?? []) if (task.key === key) return true;
  return false;
}
