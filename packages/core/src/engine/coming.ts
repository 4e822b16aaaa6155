// The room that an executor does not have yet, and can be expected to get.

import { machineBlocks } from "../executors/machine.js";
import type { Route } from "../executors/routes.js";
import { limitsAt } from "../executors/schedule.js";
import { SLIVER } from "../scaling/demand.js";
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

/** Nodes that tasks could be given, in one or more blocks of `size` nodes. */
export interface Room {
  readonly size: number;
  nodes: number;
}

export function roomIn({ nodes }: Block): Room {
  return { size: nodes, nodes };
}

/** Jobs that have started, whose managers are about to connect. */
function starting({ nowMs }: State, { tracker }: ExecutorState): Block[] {
  return [...tracker.blocks.values()].filter(
    ({ state, nodes, hosts }) => state.type === "running" && nowMs < state.connectByMs && hosts.length < nodes,
  );
}

export function roomStarting(state: State, executor: ExecutorState): Room[] {
  return starting(state, executor).map(({ nodes, hosts }) => ({ size: nodes, nodes: nodes - hosts.length }));
}

/** As `roomStarting`, with the empty nodes that have connected, which a wide task can use only once the rest have. */
export function roomForming(state: State, executor: ExecutorState): Room[] {
  return starting(state, executor).map(({ nodes, hosts, use }) => {
    const empty = [...use.managers].filter(({ grants }) => grants.size === 0);
    return { size: nodes, nodes: nodes - hosts.length + empty.length };
  });
}

/** The room of the jobs that are queued, and of those that its caps would let it ask for. */
export function roomNotStarted(state: State, executor: ExecutorState): Room[] {
  const { policy, tracker, machine, size, cappedBy } = executor;
  const live = [...tracker.blocks.values()].filter(isLive);
  const { maxBlocks } = limitsAt(policy.scaling, state.nowMs, state.options.isWindowOpen);
  const most = Math.min(maxBlocks, machineBlocks(policy, machine, size.expected));
  const unasked = tracker.halted || cappedBy === "max_node_hours" ? 0 : Math.max(0, most - live.length);
  const { nodes } = policy.layout;
  return [...live.filter(isQueued).map(roomIn), { size: nodes, nodes: unasked * nodes }];
}

/** A task cannot be split between blocks, so what is left over in each is of no use to it. */
function usableNodes({ size, nodes }: Room, { span }: Route): number {
  if (!span) return nodes;
  const filled = (free: number): number => Math.floor(Math.max(0, free) / span.nodes + SLIVER) * span.nodes;
  const whole = Math.floor(nodes / size + SLIVER);
  return whole * filled(size) + filled(nodes - whole * size);
}

/** A node that has not been measured may hold any number. */
export function tasksOn({ policy }: ExecutorState, route: Route, rooms: readonly Room[]): number {
  const nodes = rooms.reduce((sum, room) => sum + usableNodes(room, route), 0);
  return nodes > 0 ? Math.floor((nodes * (route.span ?? route).perBlock) / policy.layout.nodes + SLIVER) : 0;
}

/** Takes nodes out of the rooms for up to `most` tasks, and says for how many. */
export function takeNodes(executor: ExecutorState, route: Route, rooms: readonly Room[], most: number): number {
  const tasks = Math.min(most, tasksOn(executor, route, rooms));
  let left = (tasks / (route.span ?? route).perBlock) * executor.policy.layout.nodes;
  for (const room of rooms) {
    const taken = Math.min(left, usableNodes(room, route));
    room.nodes -= taken;
    left -= taken;
  }
  return tasks;
}
