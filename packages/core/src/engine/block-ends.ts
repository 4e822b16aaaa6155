// Ties each executor's tracker to the rest of the engine: what becomes of managers and tasks when a block ends.

import type { ExecutorPolicy } from "../executors/executor.js";
import { nodeSize } from "../executors/node-size.js";
import { type RecordedBlock, spentMs } from "../executors/status.js";
import { PROTOCOL_VERSION, type SavedResults } from "../protocol/messages.js";
import { shortJobId } from "../providers/job-ids.js";
import { NodePool } from "../resources/node-pool.js";
import { recoverResults, stopAwaiting } from "./adoption.js";
import { onFailedStart, suspectNode } from "./bad-nodes.js";
import { endingOf, jobEndOf, type Remains } from "./blocks/ending.js";
import { BlockTracker } from "./blocks/tracker.js";
import { demandOn } from "./demand.js";
import { closeManager, giveUpAtMs, loseManager } from "./managers.js";
import { type Block, type Ending, hasJob, isLive, knownEnding, statusOf } from "./model/block.js";
import { NodeHealth } from "./model/node-health.js";
import { onResumed, onSuspended } from "./outages.js";
import { ended } from "./results.js";
import { changed, executorOf, notify, type State, send } from "./state.js";

/** A job whose managers have all been told to exit ends sooner by itself: PBS holds a cancelled one for its kill delay. */
const SELF_END_MS = 2000;
/** Time for the managers of another release to dial in, be told to exit, and save their results. */
const SAVE_MS = 5000;
const REPLACED_ENDING: Ending = { end: "released", reason: "another release of Blockyard started it" };
const REPLACED_NOTICE =
  "Another release of Blockyard started this run's jobs, and this one cannot use them, so they are being replaced. Finished results are kept, and tasks that were still running start again";

export function addExecutor(state: State, policy: ExecutorPolicy): void {
  const health = new NodeHealth();
  const tracker = new BlockTracker(policy, {
    effect: (effect) => {
      // Only the provider knows how long its last job has left, which may have been extended.
      if (effect.type !== "submit" || !policy.layout.lastBlock) state.effects.push(effect);
      else state.effects.push({ ...effect, neededMs: demandOn(state, executorOf(state, policy.name)).shortestMs });
    },
    notice: (message) => notify(state, policy.name, message),
    changed: (block) => {
      state.unscaled = true;
      const status = statusOf(block);
      if (status.state === "ended") state.endedBlocks.add(status);
      state.effects.push({ type: "block", block: status, protocol: block.protocol });
    },
    dropped: () => changed(state),
    gone: (block) => onGone(state, block),
    suspended: (block, forMs) => onSuspended(state, block, forMs),
    resumed: (block) => onResumed(state, block),
    hostsToAvoid: () => health.hostsToAvoid(state.nowMs),
  });
  state.executors.set(policy.name, {
    policy,
    tracker,
    nodes: new NodePool(),
    health,
    unusable: new Map(),
    size: nodeSize(policy),
    recentAsksMs: [],
    asked: 0,
    initDone: false,
    reportedCaps: new Set(),
  });
}

/** Takes back the blocks of earlier coordinators, and counts the hours of those that have ended. */
export function inheritBlocks(state: State, earlier: readonly RecordedBlock[]): void {
  for (const status of earlier) {
    state.lastBlockId = Math.max(state.lastBlockId, Number(status.id) || 0);
    const executor = state.executors.get(status.executor);
    if (status.state === "ended" || !executor) {
      state.endedBlocks.add(status);
      if (executor) executor.tracker.spentMs += spentMs(status, state.nowMs);
      else if (status.state !== "ended") {
        const message = `Job ${shortJobId(status.jobId ?? status.tag)} belongs to executor ${status.executor}, which this run no longer has. It ends by itself, or with \`blockyard cancel\``;
        const isLimited = Object.keys(state.limits.limits).length > 0;
        notify(
          state,
          status.executor,
          isLimited ? `${message}. Until then, \`limits\` do not count its tasks` : message,
        );
      }
      continue;
    }
    const block = executor.tracker.inherit(status, state.nowMs);
    executor.asked++;
    if (block.use.used) state.limits.addUnseen({ type: "inherited", block, heard: new Set(), sinceMs: state.nowMs });
    // An earlier coordinator may have died while it was replacing the block.
    if (block.use.used && (isLive(block) || block.protocol !== PROTOCOL_VERSION))
      state.inheritance.awaited.set(block, state.nowMs + state.options.heartbeatTimeoutMs);
  }
}

/**
 * Lets go of an inherited block whose managers speak another protocol. They save their results as they exit, whether
 * told to or signalled, so the block is awaited until those have been read.
 */
export function replaceBlock(state: State, block: Block): void {
  const { nowMs, inheritance, options } = state;
  const cancelAtMs = nowMs + (block.use.used ? SAVE_MS : 0);
  if (inheritance.awaited.has(block)) inheritance.awaited.set(block, cancelAtMs + options.heartbeatTimeoutMs);
  executorOf(state, block.executor).tracker.release(block, REPLACED_ENDING, nowMs, cancelAtMs);
  notify(state, undefined, REPLACED_NOTICE);
}

/** The scheduler is asked first: a job may have ended already, and the hours of one that is queued must not count. */
function replaceIncompatible(state: State): void {
  for (const { tracker } of state.executors.values()) {
    if (tracker.polledAtMs < state.beganMs) continue;
    for (const block of tracker.blocks.values())
      if (block.protocol !== PROTOCOL_VERSION && hasJob(block) && isLive(block)) replaceBlock(state, block);
  }
}

/** Inherited managers that do not return in time may still have saved their results. Says when the next is due. */
export function inspectOverdue(state: State): number {
  replaceIncompatible(state);
  let nextMs = Infinity;
  for (const [block, awaitedUntilMs] of state.inheritance.awaited) {
    const dueAtMs = giveUpAtMs(state, block, awaitedUntilMs);
    if (dueAtMs > state.nowMs) nextMs = Math.min(nextMs, dueAtMs);
    else {
      state.inheritance.awaited.set(block, Infinity);
      state.effects.push({ type: "inspect", executor: block.executor, block: block.id });
    }
  }
  return nextMs;
}

/** Lets a block go. It holds no task, unless the run is being closed. */
export function releaseBlock(state: State, block: Block, ending: Ending): void {
  const told = block.state.type === "suspended" ? 0 : [...block.use.managers].filter((manager) => manager.up).length;
  const cancelAtMs = state.nowMs + (told >= block.nodes ? SELF_END_MS : 0);
  for (const manager of [...block.use.managers]) {
    send(state, manager, { type: "shutdown" });
    loseManager(state, manager, ending.reason);
  }
  executorOf(state, block.executor).tracker.release(block, ending, state.nowMs, cancelAtMs);
}

function onGone(state: State, block: Block): void {
  for (const manager of block.use.managers) closeManager(state, manager);
  const end = knownEnding(block)?.end;
  const nothingLeft = block.jobIds.length === 0 || end === "released" || end === "rejected";
  const failedAtStart = !block.use.used && jobEndOf(block).end === "failed";
  if (nothingLeft && !state.inheritance.awaited.has(block)) finishBlock(state, block, undefined);
  else state.effects.push({ type: "inspect", executor: block.executor, block: block.id, failedAtStart });
}

/** Collects the results that the managers of a block saved, and then ends the block or stops waiting for it. */
export function onInspected(
  state: State,
  block: Block,
  remains: Remains | undefined,
  saved: readonly SavedResults[],
): void {
  for (const { node, results } of saved) {
    if (state.inheritance.awaited.has(block)) {
      recoverResults(state, results, { executor: block.executor, block: block.id, node });
    }
    // A manager that could not reach us for a whole lease saves its results too.
    for (const manager of block.use.managers) {
      for (const result of results) {
        const attempt = manager.attempts.get(result.attempt);
        if (attempt && result.identity && attempt.identity?.key === result.identity.key) ended(state, attempt, result);
      }
    }
  }
  // Nobody saw it end, but its managers noted when they left.
  const unseen = block.inherited && block.hosts.length === 0 && saved.length >= block.nodes;
  const leftAtMs = unseen ? Math.max(...saved.map((each) => each.leftAtMs ?? Infinity)) : undefined;
  if (block.state.type === "gone") finishBlock(state, block, remains, leftAtMs);
  else if (block.use.managers.size === 0) {
    releaseBlock(state, block, { end: "lost", reason: "its managers did not come back to the new coordinator" });
  } else {
    executorOf(state, block.executor).tracker.waitForManagers(block, state.nowMs);
    // An idle manager leaves after its lease. One that did so before we began has not been counted, and runs nothing.
    for (const { node, leftAtMs = Infinity } of saved)
      if (leftAtMs < state.beganMs) state.limits.onReported(block, `left ${node}`);
  }
  stopAwaiting(state, block);
}

function finishBlock(state: State, block: Block, remains: Remains | undefined, leftAtMs?: number): void {
  const executor = executorOf(state, block.executor);
  const { end, reason } = endingOf(block, state.nowMs);
  for (const manager of [...block.use.managers]) {
    send(state, manager, { type: "shutdown" });
    loseManager(state, manager, reason);
    if (end === "failed" && !executor.policy.layout.onHost) suspectNode(state, manager);
  }
  state.limits.onEnded(block);
  const { host } = jobEndOf(block);
  if (end === "never-connected" && host !== undefined) onFailedStart(state, executor, host);
  executor.tracker.finish(block, remains, state.nowMs, leftAtMs);
  changed(state);
}
