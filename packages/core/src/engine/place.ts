import { payloadBytes } from "../protocol/payload.js";
import { dispatch, makeGrant, recall, releaseGrant } from "./grants.js";
import { aheadInLine, hasShare, type Kept, keepForRoom, mayKeepShare } from "./limits.js";
import type { Claim } from "./model/claims.js";
import type { Grant } from "./model/grant.js";
import { byNextTask } from "./model/shortlist.js";
import { isReservation, type Task, type TaskClass, waitsForLimit } from "./model/task.js";
import { feedReservation, startReservation } from "./reservations.js";
import { canStart, claimFor, MAX_CLAIMS, takeRoom } from "./room.js";
import { MAX_BYTES_AHEAD, windowOf } from "./send-ahead.js";
import type { State } from "./state.js";

/** How long a class keeps a slot against an older task of equal priority. Less would only thrash. */
const TURN_MS = 100;

/** The best-ranked class that could use each executor. */
function leadersOf(ready: readonly TaskClass[]): Map<string, TaskClass> {
  const leaders = new Map<string, TaskClass>();
  for (const taskClass of ready) {
    if (waitsForLimit(taskClass)) continue;
    for (const { executor } of taskClass.routes) {
      const leader = leaders.get(executor);
      if (!leader || byNextTask(taskClass, leader) < 0) leaders.set(executor, taskClass);
    }
  }
  return leaders;
}

interface Rivals {
  readonly ready: readonly TaskClass[];
  readonly leaders: ReadonlyMap<string, TaskClass>;
}

/** An empty slot is given up, so that the next task is packed beside the others, unless that would lose it its turn. */
function isWorthKeeping(grant: Grant, ready: readonly TaskClass[]): boolean {
  return grant.inFlight > 0 || grant.taskClass?.blocked === true || aheadInLine(grant, ready).length > 0;
}

/** Whether each of the grant's nodes is still its own, and would take another task of the class. */
function canStartAgain(state: State, grant: Grant, taskClass: TaskClass): boolean {
  if (grant.slots.length === 1) return canStart(state, grant.manager, taskClass);
  return grant.slots.every(({ node }) => {
    const manager = state.nodes.get(node);
    return manager?.grants.has(grant) && canStart(state, manager, taskClass);
  });
}

/** Whether the grant may take more tasks of its class, or should give its slot up once it is empty. */
function mayContinue(state: State, grant: Grant, { ready, leaders }: Rivals): boolean {
  const { taskClass, manager, slots, uses } = grant;
  const next = taskClass?.queue.peek();
  if (!taskClass || !next || isReservation(next)) return false;
  // Ranks are placed afresh for each task, unless that would lose their class its turn at a limit.
  if (slots.length > 1 && aheadInLine(grant, ready).length === 0) return false;
  if (uses && !mayKeepShare(state, grant, taskClass, ready)) return false;
  // A class that waits for a limit leads nowhere, though its own grants have their shares.
  const leader = leaders.get(manager.block.executor) ?? (waitsForLimit(taskClass) ? taskClass : undefined);
  const rival = leader?.queue.peek();
  if (!leader || !canStartAgain(state, grant, taskClass)) return false;
  if (!rival || byNextTask(taskClass, leader) <= 0) return true;
  return rival.prepared.priority === next.prepared.priority && state.nowMs - grant.madeAtMs < TURN_MS;
}

/** Takes up to `most` tasks off the queue. One that has been on a lost node travels alone, in case it was the cause. */
function nextTasks({ queue }: TaskClass, most: number, ahead: boolean): Task[] {
  const tasks: Task[] = [];
  for (let bytes = 0; tasks.length < most && bytes < MAX_BYTES_AHEAD; ) {
    const task = queue.peek();
    if (!task?.work || (task.losses > 0 && (ahead || tasks.length > 0))) break;
    queue.remove(task);
    tasks.push(task);
    if ("args" in task.work) bytes += payloadBytes(task.work.args);
  }
  return tasks;
}

function startNext(state: State, grant: Grant, taskClass: TaskClass): void {
  const tasks = nextTasks(taskClass, 1, false);
  dispatch(state, grant, tasks);
  grant.stalled = (tasks[0] as Task).losses > 0;
}

function sendAhead(state: State, grant: Grant, taskClass: TaskClass): void {
  const window = windowOf(taskClass.lengths, grant.manager.roundTripMs);
  // Waiting until half is gone keeps the batches large.
  if (grant.stalled || grant.lane.mpi || grant.inFlight > window / 2 + 0.5) return;
  const fairShare = Math.ceil(taskClass.queue.size / taskClass.grants);
  const tasks = nextTasks(taskClass, Math.min(window - grant.inFlight, fairShare), true);
  if (tasks.length > 0) dispatch(state, grant, tasks);
}

/** Recalls what was sent ahead with a lower priority than the blocked class has. */
function recallFor(state: State, taskClass: TaskClass): void {
  const { priority } = (taskClass.queue.peek() as Task).prepared;
  for (const grant of state.streaming) {
    const { executor } = grant.manager.block;
    if (grant.priority < priority && taskClass.routes.some((route) => route.executor === executor))
      recall(state, grant);
  }
}

/** Gives free room to ready tasks in rank order, and adds the new grants to `fed`. */
function fill(state: State, fed: Grant[]): void {
  const claims: Claim[] = [];
  let claimants = 0;
  let kept: Kept | undefined;
  state.shortlist.offerRoom((taskClass, last) => {
    const { uses } = taskClass;
    if (uses) kept ??= new Map();
    if (uses && kept && !hasShare(state, taskClass, uses, kept)) return false;
    const room = takeRoom(state, taskClass, claims);
    taskClass.blocked = room === undefined;
    if (!room) {
      if (uses && kept && !last) keepForRoom(state, taskClass, uses, kept);
      if (claimants++ === 0 && state.hasPriorities) recallFor(state, taskClass);
      // A claim is only needed against tasks that rank behind.
      if (last || claimants > MAX_CLAIMS) return false;
      taskClass.claim = claimFor(state, taskClass);
      if (taskClass.claim) claims.push(taskClass.claim);
      return false;
    }
    taskClass.claim = undefined;
    taskClass.inLineFor = undefined;
    taskClass.uselessBlocks = 0;
    const grant = makeGrant(state, taskClass, room.slots, room);
    const task = taskClass.queue.peek() as Task;
    if (isReservation(task)) startReservation(state, grant, task);
    else {
      startNext(state, grant, taskClass);
      fed.push(grant);
    }
    return true;
  });
}

/** One round of placement. Its cost follows what has changed, never the number of tasks or classes. */
export function place(state: State): void {
  const paused = state.inheritance.awaited.size > 0;
  const ready = paused ? [] : state.shortlist.ready();
  const rivals: Rivals = { ready, leaders: leadersOf(ready) };
  const fed: Grant[] = [];
  for (const grant of state.touched) {
    if (grant.released) continue;
    const { taskClass, inFlight } = grant;
    if (grant.reservation) feedReservation(state, grant, grant.reservation);
    else if (taskClass && isWorthKeeping(grant, ready) && mayContinue(state, grant, rivals)) {
      if (inFlight === 0) startNext(state, grant, taskClass);
      fed.push(grant);
    } else if (inFlight === 0) {
      releaseGrant(state, grant);
    }
  }
  state.touched.clear();
  if (!paused) fill(state, fed);
  for (const grant of fed) sendAhead(state, grant, grant.taskClass as TaskClass);
  state.unplaced = false;
}
