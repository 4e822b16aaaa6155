import type { Engine, RunningAttempt, Settled, TaskHandle } from "@blockyard/core/engine";
import {
  type FollowOptions,
  type OutputMessage,
  type OutputPiece,
  STREAMS,
  type StreamName,
  type ToFollowed,
} from "@blockyard/core/protocol";

/** Someone who wants a task's output as it is written, over all its attempts. */
export interface TaskFollower extends FollowOptions {
  /** The first call for an attempt has what there is so far, even if that is nothing. No more comes until it resolves. */
  onOutput(pieces: readonly OutputPiece[], attempt: Pick<RunningAttempt, "attempt" | "node">): void | Promise<void>;
  /** Comes before the task's recipient is told. `unsent` has where each file that was not sent to its end was left. */
  onEnd?(settled: Settled, unsent: Partial<Record<StreamName, number>>): void;
}

interface Following {
  readonly follower: TaskFollower;
  /** New for each attempt. */
  id: number;
  at?: { readonly manager: string; readonly id: number; readonly running: RunningAttempt };
  from: Partial<Record<StreamName, number>>;
  /** The streams that have come to their end. */
  finished: StreamName[];
}

/** Ties followers to their tasks' attempts, through retries and lost sockets. It costs nothing while there are none. */
export class Follows {
  readonly #engine: Engine;
  readonly #send: (manager: string, message: ToFollowed) => void;
  readonly #byTask = new Map<TaskHandle, Set<Following>>();
  readonly #byId = new Map<number, Following>();
  #lastId = 0;

  constructor(engine: Engine, send: (manager: string, message: ToFollowed) => void) {
    this.#engine = engine;
    this.#send = send;
  }

  /** The task has not been delivered yet. Gives the function that stops following. */
  add(task: TaskHandle, follower: TaskFollower): () => void {
    const following: Following = { follower, id: 0, from: {}, finished: [] };
    const all = this.#byTask.get(task) ?? new Set();
    this.#byTask.set(task, all.add(following));
    this.#attach(task, following);
    return () => {
      this.#detach(following);
      if (all.delete(following) && all.size === 0) this.#byTask.delete(task);
    };
  }

  /** These attempts are about to be sent to the manager, or it has just said in a hello that it has them. */
  expect(manager: string, attempts: readonly { readonly id: number }[]): void {
    if (this.#byTask.size === 0) return;
    for (const { id } of attempts) {
      const task = this.#engine.taskAt(manager, id);
      if (task) for (const following of this.#byTask.get(task) ?? []) this.#attach(task, following);
    }
  }

  async receive({ id, pieces, last }: OutputMessage): Promise<void> {
    const following = this.#byId.get(id);
    if (!following?.at) return;
    const { manager, running } = following.at;
    for (const { stream, offset, bytes, size } of pieces) {
      following.from[stream] = offset + bytes.length;
      if (last && offset + bytes.length >= size) following.finished.push(stream);
    }
    await following.follower.onOutput(pieces, running);
    if (!last && this.#byId.has(id)) this.#send(manager, { type: "more", id });
  }

  /** What the manager did not send, as when the socket was lost, is taken from the result. */
  end(task: TaskHandle, settled: Settled): void {
    const all = this.#byTask.get(task);
    if (!all) return;
    this.#byTask.delete(task);
    const { output, attempts: attempt, node = "" } = settled;
    for (const following of all) {
      this.#detach(following);
      const { follower, at } = following;
      const { from, finished }: Pick<Following, "from" | "finished"> =
        at?.running.attempt === attempt ? following : { from: {}, finished: [] };
      const unsent: Partial<Record<StreamName, number>> = {};
      const pieces: OutputPiece[] = [];
      for (const stream of follower.streams ?? STREAMS) {
        const offset = from[stream] ?? 0;
        const isShared = stream === "stderr" && output?.stderrFile && output.stderrFile === output.stdoutFile;
        if (!output || finished.includes(stream) || isShared) continue;
        const whole = Buffer.from(output[stream]);
        if (output[`${stream}File`] !== undefined) unsent[stream] = offset;
        else if (whole.length > offset)
          pieces.push({ stream, offset, bytes: whole.subarray(offset), size: whole.length });
      }
      if (pieces.length > 0) void follower.onOutput(pieces, { attempt, node });
      follower.onEnd?.(settled, unsent);
    }
  }

  #attach(task: TaskHandle, following: Following): void {
    const at = this.#engine.attemptOf(task);
    if (!at) return;
    const isSame = at.manager === following.at?.manager && at.id === following.at.id;
    this.#detach(following);
    // The streams of a task that checkpoints go on from one attempt to the next.
    const anew = task.prepared.options.needs.checkpoint ? { finished: [] } : { from: {}, finished: [] };
    Object.assign(following, { id: ++this.#lastId, at }, isSame ? {} : anew);
    const { id, from, follower } = following;
    const { streams, fileTailBytes, whole } = follower;
    this.#byId.set(id, following);
    this.#send(at.manager, { type: "follow", id, attempt: at.id, from, streams, fileTailBytes, whole });
  }

  #detach({ id, at }: Following): void {
    if (this.#byId.delete(id) && at) this.#send(at.manager, { type: "unfollow", id });
  }
}
