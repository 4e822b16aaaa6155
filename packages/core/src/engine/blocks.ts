// Ties each executor's fleet to the rest of the engine: what becomes of managers and tasks when a block ends.

import type { ExecutorPolicy } from "../executors/executor.js";
import { nodeSize } from "../executors/node-size.js";
import type { BlockStatus } from "../executors/status.js";
import type { SavedResults } from "../protocol/messages.js";
import { NodePool } from "../resources/node-pool.js";
import { recoverResults, stopAwaiting } from "./adoption.js";
import { suspectNode } from "./bad-nodes.js";
import { endingOf, type Remains } from "./blocks/ending.js";
import { Fleet } from "./blocks/fleet.js";
import { demandOn } from "./demand.js";
import { closeManager, giveUpAtMs, loseManager } from "./managers.js";
import { type Block, type Ending, inheritBlock, spentMs, statusOf } from "./model/block.js";
import { Suspects } from "./model/suspects.js";
import { onResumed, onSuspended } from "./outages.js";
import { ended } from "./results.js";
import { changed, notify, poolOf, type State, send } from "./state.js";

/** A job whose managers have all been told to exit ends sooner by itself: PBS holds a cancelled one for its kill delay. */
const SELF_END_MS = 2000;

export function addPool(state: State, policy: ExecutorPolicy): void {
  const suspects = new Suspects();
  const fleet = new Fleet(policy, {
    effect: (effect) => {
      // Only the provider knows how long its last job has left, which may have been extended.
      if (effect.type !== "submit" || !policy.layout.lastBlock) state.effects.push(effect);
      else state.effects.push({ ...effect, neededMs: demandOn(state, poolOf(state, policy.name)).shortestMs });
    },
    notice: (message) => notify(state, policy.name, message),
    changed: (block) => {
      state.unscaled = true;
      // A block that was dropped before its submit was never anybody's business.
      if (!block.sent) return;
      const status = statusOf(block);
      if (status.state === "ended") state.endedBlocks.push(status);
      state.effects.push({ type: "block", block: status });
    },
    gone: (block) => onGone(state, block),
    suspended: (block, forMs) => onSuspended(state, block, forMs),
    resumed: (block) => onResumed(state, block),
    hostsSetAside: () => suspects.hostsSetAside(state.nowMs),
  });
  state.pools.set(policy.name, {
    policy,
    fleet,
    nodes: new NodePool(),
    suspects,
    unusable: new Map(),
    size: nodeSize(policy),
    recentAsksMs: [],
    asked: 0,
    initDone: false,
    reportedCaps: new Set(),
  });
}

/** Takes back the blocks of earlier coordinators, and counts the hours of those that have ended. */
export function inheritBlocks(state: State, earlier: readonly BlockStatus[]): void {
  for (const status of earlier) {
    state.lastBlockId = Math.max(state.lastBlockId, Number(status.id) || 0);
    const pool = state.pools.get(status.executor);
    if (status.state === "ended" || !pool) {
      state.endedBlocks.push(status);
      if (pool) pool.fleet.spentMs += spentMs(status, state.nowMs);
      else if (status.state !== "ended") {
        const message = `Job ${status.jobId ?? status.tag} belongs to executor ${status.executor}, which this run no longer has. It ends by itself, or with \`blockyard cancel\``;
        notify(state, status.executor, message);
      }
      continue;
    }
    const block = inheritBlock(status, state.nowMs);
    pool.fleet.blocks.set(block.id, block);
    pool.asked++;
    pool.fleet.breaker.everAccepted ||= block.jobIds.length > 0 && !block.ending;
    if (!block.used || block.ending) continue;
    block.awaitedUntilMs = state.nowMs + state.options.heartbeatTimeoutMs;
    state.inheritance.awaited.add(block);
  }
}

/** Inherited managers that do not return in time may still have saved their results. Says when the next is due. */
export function inspectOverdue(state: State): number {
  let nextMs = Infinity;
  for (const block of state.inheritance.awaited) {
    const { awaitedUntilMs = Infinity, executor } = block;
    const dueAtMs = giveUpAtMs(state, block, awaitedUntilMs);
    if (dueAtMs > state.nowMs) nextMs = Math.min(nextMs, dueAtMs);
    else {
      block.awaitedUntilMs = undefined;
      state.effects.push({ type: "inspect", executor, block: block.id });
    }
  }
  return nextMs;
}

/** Lets a block go. It holds no task, unless the run is being closed. */
export function releaseBlock(state: State, block: Block, ending: Ending): void {
  const told = block.job.type === "suspended" ? 0 : [...block.managers].filter((manager) => manager.up).length;
  if (told >= block.nodes) block.cancelAtMs ??= state.nowMs + SELF_END_MS;
  for (const manager of [...block.managers]) {
    send(state, manager, { type: "shutdown" });
    loseManager(state, manager, ending.reason);
  }
  poolOf(state, block.executor).fleet.release(block, ending, state.nowMs);
}

function onGone(state: State, block: Block): void {
  block.endedAtMs = state.nowMs;
  block.cancelled = true;
  for (const manager of block.managers) closeManager(state, manager);
  const end = block.ending?.end;
  const nothingLeft = block.jobIds.length === 0 || end === "released" || end === "rejected";
  const failedAtStart = !block.used && block.job.type === "gone" && block.job.end === "failed";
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
    for (const manager of block.managers) {
      for (const result of results) {
        const running = manager.attempts.get(result.attempt);
        if (running && result.identity && running.identity?.key === result.identity.key) ended(state, running, result);
      }
    }
  }
  // Nobody saw it end, but its managers noted when they left.
  if (block.inherited && block.hosts.length === 0 && block.endedAtMs !== undefined && saved.length >= block.nodes) {
    block.endedAtMs = Math.min(block.endedAtMs, Math.max(...saved.map(({ leftAtMs = Infinity }) => leftAtMs)));
  }
  if (block.job.type === "gone") finishBlock(state, block, remains);
  else if (block.managers.size === 0) {
    releaseBlock(state, block, { end: "lost", reason: "its managers did not come back to the new coordinator" });
  } else block.connectByMs = state.nowMs;
  stopAwaiting(state, block);
}

function finishBlock(state: State, block: Block, remains: Remains | undefined): void {
  const pool = poolOf(state, block.executor);
  const { end, reason } = endingOf(block, state.nowMs);
  for (const manager of [...block.managers]) {
    send(state, manager, { type: "shutdown" });
    loseManager(state, manager, reason);
    if (end === "failed" && !pool.policy.layout.onHost) suspectNode(state, manager);
  }
  pool.fleet.finish(block, remains, state.nowMs);
  changed(state);
}
