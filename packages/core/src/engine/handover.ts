// Has tasks that checkpoint save their state before their time: for a successor, or because the run is ending.

import type { BlockyardError } from "../errors.js";
import { formatDuration, plural } from "../units.js";
import { releaseBlock } from "./block-ends.js";
import { dueToMove, saversIn } from "./checkpoints.js";
import { stopAttempt } from "./grants.js";
import { closeManager, drainBlock } from "./managers.js";
import type { Block } from "./model/block.js";
import { canStart } from "./room.js";
import { type ExecutorState, notify, type State, send } from "./state.js";
import { liveBlocks } from "./supply.js";

/** What a manager may take, after a task's time to save, to end it and say so. */
const ENDING_MS = 15_000;

/** A successor that has come early would be paid for in vain, so the tasks that it is for move to it at once. */
export function handOver(state: State, executor: ExecutorState): void {
  if (!state.hasCheckpoints) return;
  const live = liveBlocks(executor);
  const empty = live.filter(({ use, nodes }) => use.grants === 0 && use.managers.size >= nodes);
  // Those that are being handed over already have the first claim.
  for (const block of empty.length > 0
    ? live.toSorted((a, b) => Number(b.use.draining) - Number(a.use.draining))
    : []) {
    const due = dueToMove(state, executor, block);
    const nodes = new Set(due.flatMap(({ grant }) => grant.slots.map(({ node }) => node))).size;
    const suits = ({ use, deadlineMs }: Block): boolean =>
      use.managers.size >= (block.use.inheritedMpi > 0 ? block.nodes : nodes) &&
      [...use.managers].every((manager) =>
        due.every(
          ({ task, beforeMs }) => deadlineMs > block.deadlineMs + beforeMs && canStart(state, manager, task.taskClass),
        ),
      );
    const at = due.length > 0 ? empty.findIndex(suits) : -1;
    if (at < 0) continue;
    empty.splice(at, 1);
    drainBlock(state, block);
    for (const { grant } of due) send(state, grant.manager, { type: "warn", lane: grant.lane.id });
  }
}

/** The run is ending. Stops all that runs in the blocks where tasks have state to save, which are kept meanwhile. */
export function beginSaving(state: State, reason: BlockyardError): void {
  const blocks = [...state.executors.values()].flatMap(liveBlocks).filter((block) => isSaving(state, block));
  const savers = blocks.flatMap((block) => saversIn(state, block));
  if (savers.length === 0) return;
  for (const manager of blocks.flatMap(({ use }) => [...use.managers])) {
    closeManager(state, manager);
    for (const attempt of manager.attempts.values()) stopAttempt(state, attempt, reason);
  }
  const longestMs = savers.reduce((most, { beforeMs }) => Math.max(most, beforeMs), 0);
  state.savingUntilMs = state.nowMs + longestMs + ENDING_MS;
  notify(
    state,
    undefined,
    `Waiting up to ${formatDuration(longestMs)} for ${plural(savers.length, "task")} to checkpoint`,
  );
}

/** Lets go of the blocks of a run that is ending, but for those whose tasks are still saving. */
export function releaseSaved(state: State): void {
  let isWaiting = false;
  for (const { tracker } of state.executors.values()) {
    for (const block of [...tracker.blocks.values()]) {
      if (state.nowMs < (state.savingUntilMs ?? 0) && isSaving(state, block)) isWaiting = true;
      else releaseBlock(state, block, { end: "released", reason: "the run ended" });
    }
  }
  if (!isWaiting) state.savingUntilMs = undefined;
}

function isSaving(state: State, block: Block): boolean {
  return block.state.type !== "suspended" && saversIn(state, block).some(({ grant }) => grant.manager.up);
}
