// Where a class's next task may start, and which nodes it is promised when it cannot.

import type { Slot } from "../resources/types.js";
import { WHOLE_LIFE } from "./after-failure.js";
import { timeToStartMs } from "./checkpoints.js";
import { type Claim, endsBefore, hasSpare, makeClaim } from "./model/claims.js";
import type { Manager } from "./model/grant.js";
import type { TaskClass } from "./model/task.js";
import { executorOf, type State } from "./state.js";

/** The time that must remain, of a block that lasts `lifeMs`, for a task of the class to start in it. */
export function timeNeededMs({ needs, lengths, atLeastMs }: TaskClass, lifeMs: number): number {
  if (needs.checkpoint) return timeToStartMs(needs.checkpoint, lifeMs);
  if (needs.walltimeMs !== undefined) return needs.walltimeMs;
  // A guess must never keep a task out of a new block.
  const freshMs = lifeMs * WHOLE_LIFE;
  return atLeastMs === undefined ? Math.min(lengths.longMs(), freshMs) : Math.max(freshMs, atLeastMs / 2);
}

export function canStart(state: State, manager: Manager, taskClass: TaskClass): boolean {
  const { block, restriction } = manager;
  if (!manager.up || manager.closed || block.use.inheritedMpi > 0 || block.state.type === "suspended") return false;
  if (restriction !== undefined && (restriction !== "on-trial" || manager.grants.size > 0)) return false;
  if (taskClass.apart && [...manager.grants].some((grant) => grant.taskClass?.apart)) return false;
  return manager.deadlineMs === Infinity || state.nowMs + timeNeededMs(taskClass, manager.lifeMs) < manager.deadlineMs;
}

/** Takes slots for one task of the class, on its best route with room, without delaying any of the claims. */
export function takeRoom(
  state: State,
  taskClass: TaskClass,
  claims: readonly Claim[],
): { slots: Slot[]; executor: string; claims: Claim[] } | undefined {
  const endsByMs = state.nowMs + (taskClass.needs.walltimeMs ?? Infinity);
  const binding = claims.filter((claim) => !endsBefore(claim, endsByMs));
  for (const { executor, request } of taskClass.routes) {
    const accept = (node: string): boolean =>
      canStart(state, state.nodes.get(node) as Manager, taskClass) &&
      binding.every((claim) => hasSpare(claim, node, request));
    const slots = executorOf(state, executor).nodes.take(request, accept);
    if (slots) return { slots, executor, claims: binding };
  }
  return undefined;
}

/** Only so many blocked classes are promised nodes, or a long tail of them would hold up everything. */
export const MAX_CLAIMS = 8;

/** A reservation may be held for ever, so its node is promised to nobody else. */
function hasReservation({ grants }: Manager): boolean {
  for (const grant of grants) if (grant.reservation) return true;
  return false;
}

/** The claim that the class has, if that still holds, or else a new one. */
export function claimFor(state: State, taskClass: TaskClass): Claim | undefined {
  const usable = (manager: Manager): boolean => canStart(state, manager, taskClass) && !hasReservation(manager);
  if (taskClass.claim?.managers.every(usable)) return taskClass.claim;
  for (const { executor, request } of taskClass.routes) {
    const { tracker, policy } = executorOf(state, executor);
    const claim = makeClaim(tracker.blocks.values(), request, policy, usable);
    if (claim) return claim;
  }
  return undefined;
}
