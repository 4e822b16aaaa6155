// Listing and cancelling tasks, as the control channel offers them.
import { setImmediate as nextTurn, setTimeout as sleep } from "node:timers/promises";
import { BlockyardError } from "@blockyard/core";
import type { RunningAttempt, UnsettledTask } from "@blockyard/core/engine";
import { nowMs } from "@blockyard/hosts/system";
import type { Description } from "@blockyard/journal";
import { type ControlRequest, controlRequest } from "../control/messages.js";
import type { Answering } from "../control/server.js";
import type { Run, RunTask, TaskRow } from "./run.js";

/** After this many tasks, heartbeats and results get their turn. */
const PAGE = 2000;
const STARTING_MS = 30_000;
const STOPPING_MS = 30_000;
const POLL_MS = 50;
const KEYS_NAMED = 10;

/** Someone has cancelled this task, and the run goes on. */
export class CancelledAlone extends BlockyardError {
  static readonly MESSAGE = "The task was cancelled by `blockyard cancel`";

  constructor() {
    super("CANCELLED", CancelledAlone.MESSAGE);
  }
}

export interface TaskChoice {
  /** A name, or one task's key. */
  readonly task?: string;
  /** The values that each parameter may have. */
  readonly where?: ReadonlyMap<string, ReadonlySet<string>>;
}

/** A task that is running or waiting. A program's task that was given no key has its name and a number. */
export interface LiveTask
  extends Description,
    Omit<UnsettledTask, "task" | "running">,
    Partial<Omit<RunningAttempt, "startedAtMs">> {
  readonly key: string;
  /** How long its attempt has run. */
  readonly ms?: number;
}

/** A planned task that has not been submitted yet. */
export interface BacklogTask extends Description {
  readonly key: string;
  /** Absent if it is ready, and waits only for room. */
  readonly reason?: string;
  cancel(): void;
}

export interface Cancelled {
  readonly running: number;
  readonly waiting: number;
  /** How many of the running ones have yet to stop. */
  readonly stopping: number;
  /** Of the first few. */
  readonly keys: readonly string[];
}

export type LiveChoice = TaskChoice & Partial<Pick<LiveTask, "state">>;

/** A task that moves on meanwhile may come twice, and the later is right. None is missed unless it has ended. */
export const LIST_TASKS: ControlRequest<LiveChoice, void, LiveTask[]> = controlRequest("tasks");
/** Its items only show that it is getting on. */
export const CANCEL_TASKS: ControlRequest<TaskChoice, Cancelled, null> = controlRequest("cancel");

export function matcherOf({ task, where }: TaskChoice): (one: Partial<Description> & { key: string }) => boolean {
  const wanted = [...(where ?? [])];
  return ({ key, name, parameters = {} }) =>
    (task === undefined || task === name || task === key) &&
    wanted.every(([column, values]) => Object.hasOwn(parameters, column) && values.has(String(parameters[column])));
}

export function shownKey({ key, name, task }: TaskRow): string {
  return key ?? ("id" in task ? `${name}#${task.id}` : name);
}

function liveTask(row: TaskRow): LiveTask {
  const { task: _, running, ...rest } = row;
  const known = { ...rest, key: shownKey(row) };
  if (!running) return known;
  const { startedAtMs, ...attempt } = running;
  return { ...known, ...attempt, ms: Math.max(0, nowMs() - startedAtMs) };
}

/** Logging in and asking the scheduler take a while, and an answer given meanwhile would be that no task is left. */
async function untilStarted(run: Run, signal: AbortSignal): Promise<void> {
  for (const untilMs = nowMs() + STARTING_MS; run.isStarting; await sleep(POLL_MS, undefined, { signal })) {
    if (nowMs() > untilMs) throw new BlockyardError("RUN_LOCKED", "The run is still starting. Try again in a while");
  }
}

export async function listTasks(run: Run, choice: LiveChoice, { send, signal }: Answering<LiveTask[]>): Promise<void> {
  if (choice.state !== "running") await untilStarted(run, signal);
  const matches = matcherOf(choice);
  let page: LiveTask[] = [];
  let seen = 0;
  for (const task of unsettled(run, choice.state)) {
    if (matches(task) && (choice.state ?? task.state) === task.state) page.push(task);
    if (++seen % PAGE !== 0) continue;
    await send(page);
    await nextTurn();
    if (signal.aborted) return;
    page = [];
  }
  await send(page);
}

/** In the order that tasks pass through. */
function* unsettled(run: Run, state: LiveTask["state"] | undefined): Generator<LiveTask> {
  if (state !== "running") {
    const ahead = run.backlog ? run.tasks().filter(({ reason }) => reason !== undefined) : [];
    // The last of a name that was submitted waits for the same room as those that follow it.
    const reasons = new Map(ahead.map(({ name, reason }) => [name, reason]));
    for (const { key, name, parameters, position, reason = reasons.get(name) } of run.backlog?.() ?? []) {
      yield { key, name, parameters, position, state: "waiting", reason: reason ?? "it is about to be submitted" };
    }
  }
  for (const row of run.tasks(state === "running")) yield liveTask(row);
}

export async function cancelTasks(run: Run, choice: TaskChoice, { send, signal }: Answering<null>): Promise<Cancelled> {
  await untilStarted(run, signal);
  const matches = matcherOf(choice);
  const keys: string[] = [];
  let waiting = 0;
  let seen = 0;
  // These go first, so that none of them starts in a slot that the others free.
  for (const task of run.backlog?.() ?? []) {
    if (matches(task)) {
      task.cancel();
      if (waiting++ < KEYS_NAMED) keys.push(task.key);
    }
    if (++seen % PAGE !== 0) continue;
    // A client that stalls or leaves does not leave the job half done.
    void send(null);
    await nextTurn();
  }
  const error = new CancelledAlone();
  const stopped = new Set<RunTask>();
  for (const row of run.tasks().reverse()) {
    if (!matches({ ...row, key: shownKey(row) })) continue;
    run.cancel(row.task, error);
    keys.push(shownKey(row));
    if (row.state === "running") stopped.add(row.task);
    else waiting++;
  }
  const stopping = (): number => run.tasks(true).filter(({ task }) => stopped.has(task)).length;
  for (const untilMs = nowMs() + STOPPING_MS; nowMs() < untilMs && stopping() > 0; ) await sleep(POLL_MS);
  return { running: stopped.size, waiting, stopping: stopping(), keys: keys.slice(-KEYS_NAMED).reverse() };
}
