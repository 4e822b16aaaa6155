// The room that an executor does not have yet, and can be expected to get.

import { machineBlocks } from "../executors/machine.js";
import type { Route } from "../executors/routes.js";
import { limitsAt } from "../executors/schedule.js";
import { type Block, isLive } from "./model/block.js";
import type { ExecutorState, State } from "./state.js";

/** What a block is taken to need to arrive, until one has: through a scheduler, and straight on a host. */
const FIRST_WAIT_MS = 30_000;
const FIRST_START_MS = 1000;

export function expectedWaitMs({ waitMs, policy }: ExecutorState): number {
  return waitMs ?? (policy.layout.onHost ? FIRST_START_MS : FIRST_WAIT_MS);
}

/** No manager has connected, and the scheduler has not said that its job runs. */
export function isQueued(block: Block): boolean {
  return isLive(block) && block.hosts.length === 0 && block.state.type !== "running";
}

/** Those of jobs that have started, whose managers are about to connect. */
export function nodesStarting({ nowMs }: State, { tracker }: ExecutorState): number {
  let nodes = 0;
  for (const block of tracker.blocks.values())
    if (block.state.type === "running" && nowMs < block.state.connectByMs) nodes += block.nodes - block.hosts.length;
  return nodes;
}

/** Those that are starting or queued, and those that its caps would let it ask for. */
export function nodesToCome(state: State, executor: ExecutorState): number {
  const { policy, tracker, machine, size, cappedBy } = executor;
  const live = [...tracker.blocks.values()].filter(isLive);
  const { maxBlocks } = limitsAt(policy.scaling, state.nowMs, state.options.isWindowOpen);
  const most = Math.min(maxBlocks, machineBlocks(policy, machine, size.expected));
  const unasked = tracker.halted || cappedBy === "max_node_hours" ? 0 : Math.max(0, most - live.length);
  const queued = live.filter(isQueued).reduce((sum, { nodes }) => sum + nodes, 0);
  return nodesStarting(state, executor) + queued + unasked * policy.layout.nodes;
}

/** A node that has not been measured may hold any number. */
export function tasksOn({ policy }: ExecutorState, { span, perBlock }: Route, nodes: number): number {
  return nodes > 0 ? Math.floor((nodes * (span?.perBlock ?? perBlock)) / policy.layout.nodes + 1e-9) : 0;
}

export function nodesFor({ policy }: ExecutorState, { span, perBlock }: Route, tasks: number): number {
  return (tasks / (span?.perBlock ?? perBlock)) * policy.layout.nodes;
}
