// Which tasks the run's limits let start. A share is held by a grant, since its attempts run one at a time.

import type { BlockyardError } from "../errors.js";
import { type Amounts, amountOf, overLimit, tasksWithin } from "../tasks/uses.js";
import { expectedWaitMs, roomForming, roomNotStarted, tasksOn } from "./coming.js";
import { nameOf } from "./model/block.js";
import type { Grant } from "./model/grant.js";
import { byNextTask } from "./model/shortlist.js";
import type { TaskClass } from "./model/task.js";
import { settleQueued } from "./queues.js";
import { executorOf, type State } from "./state.js";

const WAITS_PER_TURN = 10;

/** What one round of placement keeps, by limit, for the tasks that it has passed over. Those behind may not take it. */
export type Kept = Map<string, number>;

function keep(kept: Kept, name: string, amount: number): void {
  kept.set(name, (kept.get(name) ?? 0) + amount);
}

/** Why waiting would be in vain: the limit has been lowered, or too much of it is held on a host that is out of reach. */
function hopeless(state: State, { name: task }: TaskClass, name: string, amount: number): BlockyardError | undefined {
  let left = state.limits.limitOf(name);
  if (amount > left) return overLimit(task, name, amount, left);
  for (const unseen of state.limits.unseenOf(name)) {
    const { hostDown, stopped } = executorOf(state, unseen.block.executor);
    if (hostDown === undefined || !stopped) continue;
    left = unseen.type === "lost" ? left - (amountOf(unseen.uses, name) ?? 0) : 0;
    if (amount > left) return stopped;
  }
  return undefined;
}

/**
 * Whether the limits let the class's next task start. If not, it stands in line for one limit after another, and keeps
 * what it has waited for. So it cannot be starved, and leaves a limit to others until that one's turn comes.
 */
export function hasShare(state: State, taskClass: TaskClass, uses: Amounts, kept: Kept): boolean {
  const left = (name: string): number => state.limits.free(name) - (kept.get(name) ?? 0);
  taskClass.allowed = tasksWithin(uses, left);
  if (taskClass.allowed.tasks > 0) return true;
  taskClass.blocked = false;
  taskClass.claim = undefined;
  const short = Object.entries(uses).filter(([name, amount]) => left(name) < amount);
  const [error] = short.flatMap(([name, amount]) => hopeless(state, taskClass, name, amount) ?? []);
  if (error) {
    taskClass.inLineFor = undefined;
    settleQueued(state, taskClass, "failed", error);
    return false;
  }
  if (!short.some(([name]) => amountOf(taskClass.inLineFor, name)))
    taskClass.inLineFor = { ...taskClass.inLineFor, ...Object.fromEntries(short.slice(0, 1)) };
  for (const [name, amount] of Object.entries(taskClass.inLineFor ?? {})) keep(kept, name, amount);
  return false;
}

/**
 * The class has shares and no room. They are kept for the tasks that blocks are coming for, or those blocks would
 * arrive to find them taken, and for one that waits for a slot to come free.
 */
export function keepForRoom(state: State, taskClass: TaskClass, uses: Amounts, kept: Kept): void {
  let tasks = 0;
  for (const route of taskClass.routes) {
    const executor = executorOf(state, route.executor);
    tasks += tasksOn(executor, route, [...roomForming(state, executor), ...roomNotStarted(state, executor)]);
    if (taskClass.grants === 0 && executor.tracker.blocks.size > 0) tasks = Math.max(1, tasks);
  }
  tasks = Math.min(tasks, taskClass.allowed?.tasks ?? 0, taskClass.queue.size);
  for (const [name, amount] of Object.entries(uses)) keep(kept, name, tasks * amount);
}

/** The classes whose next task uses a limit that the grant holds, and ranks ahead of the grant's own next task. */
export function aheadInLine({ uses, taskClass }: Grant, ready: readonly TaskClass[]): TaskClass[] {
  if (!uses || !taskClass?.queue.size) return [];
  const names = Object.keys(uses);
  return ready.filter(
    (rival) =>
      rival.queue.size > 0 && names.some((name) => amountOf(rival.uses, name)) && byNextTask(rival, taskClass) < 0,
  );
}

/**
 * A share that passes to another executor may cost a job on each, and lies idle while they queue. So between equal
 * priorities it stays for long enough to make that a small part of the time.
 */
function turnMs(state: State, { manager: { block } }: Grant, taskClass: TaskClass, rival: TaskClass): number {
  const [ours, theirs] = [taskClass, rival].map(({ queue }) => queue.peek()?.prepared.priority);
  if (ours !== theirs || rival.routes.some(({ executor }) => executor === block.executor)) return 0;
  const executors = [block, ...rival.routes.slice(0, 1)].map(({ executor }) => executorOf(state, executor));
  return WAITS_PER_TURN * Math.max(0, ...executors.filter(({ policy }) => !policy.layout.onHost).map(expectedWaitMs));
}

/** Whether a grant may pass its share on to the next task of its class. */
export function mayKeepShare(state: State, grant: Grant, taskClass: TaskClass, ready: readonly TaskClass[]): boolean {
  const heldMs = state.nowMs - grant.madeAtMs;
  return (
    Object.keys(grant.uses ?? {}).every((name) => state.limits.free(name) >= 0) &&
    aheadInLine(grant, ready).every((rival) => heldMs < turnMs(state, grant, taskClass, rival))
  );
}

/** Has a grant hold at least this much, for a task that was started before the run knew of its uses. */
export function holdAtLeast({ limits }: State, grant: Grant, uses: Amounts): void {
  const most = Object.entries(uses).map(([name, amount]) => [name, Math.max(amount, amountOf(grant.uses, name) ?? 0)]);
  if (grant.uses) limits.change(grant.uses, -1);
  grant.uses = { ...grant.uses, ...(Object.fromEntries(most) as Amounts) };
  limits.change(grant.uses, 1);
}

/** Why the tasks of a class wait, beyond those that the limits allow. Nothing if no limit holds any back. */
export function whyLimited({ limits, inheritance }: State, { allowed, uses }: TaskClass): string | undefined {
  if (!allowed || allowed.tasks === Infinity || inheritance.awaited.size > 0) return undefined;
  const { limit: name } = allowed;
  const amount = amountOf(uses, name) ?? 0;
  const blocks = [...new Set(limits.unseenOf(name).map(({ block }) => nameOf(block)))];
  const parts = [
    `limit ${name} has ${limits.held(name)} of ${limits.limitOf(name)} in use`,
    amount > 1 && `the task needs ${amount}`,
    limits.free(name) >= amount && "the rest is kept for tasks ahead of it",
    blocks.length > 0 && `tasks that hold some may run on in ${blocks.join(" and ")}, whose end is yet to be confirmed`,
  ];
  return parts.filter(Boolean).join("; ");
}
