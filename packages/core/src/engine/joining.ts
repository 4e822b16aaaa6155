// What a manager's hello leads to: it joins its block, comes back to it, or is turned away.

import { isDeepStrictEqual } from "node:util";
import { dividesMachine, sharersOf } from "../executors/machine.js";
import { addMeasurement, nodeSize } from "../executors/node-size.js";
import { offerNode, shapeOf } from "../executors/offer.js";
import { blockLifeMs } from "../executors/routes.js";
import { type Hello, type Identity, PROTOCOL_VERSION } from "../protocol/messages.js";
import type { NodeSpec } from "../resources/types.js";
import { adoptLanes, stopAwaiting } from "./adoption.js";
import { onUnusable, onUsable, updateRestriction } from "./bad-nodes.js";
import { replaceBlock } from "./block-ends.js";
import { stopAttempt } from "./grants.js";
import { closeManager } from "./managers.js";
import { type Block, isLive } from "./model/block.js";
import type { Manager } from "./model/grant.js";
import { reroute } from "./queues.js";
import { onResults, returned } from "./results.js";
import { changed, type ExecutorState, executorOf, notify, type State, send } from "./state.js";

export function findBlock(state: State, id: string): Block | undefined {
  for (const { tracker } of state.executors.values()) if (tracker.blocks.has(id)) return tracker.blocks.get(id);
  return undefined;
}

function turnAway(state: State, manager: string, refusal?: string): void {
  state.effects.push({ type: "send", manager, message: { type: "shutdown", refusal } });
}

function welcome(state: State, manager: Manager): void {
  const { enforceMemory } = executorOf(state, manager.block.executor).policy.workers;
  const watched = manager.watched && [...manager.watched.keys()];
  send(state, manager, { type: "welcome", node: manager.spec, enforceMemory, watched });
}

/** Only these fields of a hello, and the `shutdown` that answers it, are the same in every version. */
type AnyHello = Pick<Hello, "version" | "installPath" | "block" | "manager">;

function onOtherVersion(state: State, block: Block, hello: AnyHello): void {
  if (block.inherited && block.use.managers.size === 0) {
    replaceBlock(state, block);
    // Refused, it would exit with 1, and its launcher might kill the block's other managers before they have saved.
    return turnAway(state, hello.manager);
  }
  const refusal = `The manager at ${hello.installPath} speaks protocol version ${hello.version}, and this coordinator speaks version ${PROTOCOL_VERSION}. Run the same release of Blockyard on both sides`;
  notify(state, block.executor, refusal);
  turnAway(state, hello.manager, refusal);
}

export function onHello(state: State, hello: Hello): void {
  const block = findBlock(state, hello.block);
  if (!block || !isLive(block)) return turnAway(state, hello.manager);
  if (hello.version !== PROTOCOL_VERSION) return onOtherVersion(state, block, hello);
  const executor = executorOf(state, block.executor);
  const known = state.managers.get(hello.manager);
  executor.tracker.resume(block, state.nowMs);
  if (known) rejoin(state, known, hello);
  else join(state, executor, block, hello);
  changed(state);
}

/** The socket was cut, or its job has been resumed with a later end. What the manager does not list never reached it. */
function rejoin(state: State, manager: Manager, hello: Hello): void {
  manager.up = true;
  state.away.delete(manager);
  const { block } = manager;
  const deadlineMs = state.nowMs + (hello.remainingMs ?? Infinity);
  if (!manager.leaving) {
    manager.deadlineMs = deadlineMs;
    executorOf(state, block.executor).tracker.moveDeadline(block, deadlineMs);
  }
  welcome(state, manager);
  // If it has served another coordinator meanwhile, the same number may stand for another task.
  const isOurs = (id: number, identity?: Identity): boolean => {
    const ours = manager.attempts.get(id)?.identity;
    return ours?.key === identity?.key && ours?.fingerprint === identity?.fingerprint;
  };
  const results = hello.results.filter(({ attempt, identity }) => isOurs(attempt, identity));
  onResults(state, manager, results, []);
  const listed = hello.lanes.flatMap((lane) => lane.attempts);
  const held = new Set(listed.flatMap(({ id, identity }) => (isOurs(id, identity) ? id : [])));
  manager.lastId = Math.max(manager.lastId, hello.lastId);
  for (const attempt of [...manager.attempts.values()].reverse()) {
    if (!held.has(attempt.id)) returned(state, attempt);
    else if (attempt.stopping) stopAttempt(state, attempt, attempt.stopping);
  }
  for (const grant of manager.grants) state.touched.add(grant);
}

/** What the managers that divide this machine hold of it. */
function takenOn(state: State, hostname: string): NodeSpec[] {
  return [...state.managers.values()]
    .filter(({ block, spec }) => spec.hostname === hostname && dividesMachine(executorOf(state, block.executor).policy))
    .map(({ spec }) => spec);
}

/** What the node offers, or why it cannot be used. A manager that has been welcomed before keeps what it had. */
function specFor(state: State, executor: ExecutorState, hello: Hello): NodeSpec | string {
  const { policy } = executor;
  let name = hello.probe.hostname;
  for (let n = 2; state.nodes.has(name); n++) name = `${hello.probe.hostname}#${n}`;
  if (hello.node) return { ...hello.node, name };

  const { node, notices, problem } = offerNode(hello.probe, {
    name,
    layout: policy.layout,
    workers: policy.workers,
    schedulers: policy.schedulers,
    ...sharersOf(
      policy,
      [...state.executors.values()].map((other) => other.policy),
    ),
    taken: dividesMachine(policy) ? takenOn(state, hello.probe.hostname) : [],
  });
  for (const message of notices) notify(state, policy.name, message);
  return problem ?? node;
}

function measure(state: State, executor: ExecutorState, spec: NodeSpec): void {
  const shape = shapeOf(spec);
  const before = executor.measured;
  executor.measured = addMeasurement(before, shape);
  if (before && !isDeepStrictEqual(before.smallest, shape)) {
    // One odd node must not shrink every later block in the estimate, so only the nodes that are here now count.
    const managers = [...executor.tracker.blocks.values()].flatMap((block) => [...block.use.managers]);
    const here = managers.reduce(
      (all, other) => addMeasurement(all, shapeOf(other.spec)),
      addMeasurement(undefined, shape),
    );
    executor.measured = { ...executor.measured, smallest: here.smallest };
  }
  if (isDeepStrictEqual(before, executor.measured)) return;
  executor.size = nodeSize(executor.policy, executor.measured);
  reroute(state);
}

function join(state: State, executor: ExecutorState, block: Block, hello: Hello): void {
  const { nowMs } = state;
  const { policy } = executor;
  const spec = specFor(state, executor, hello);
  if (typeof spec === "string") return turnAway(state, hello.manager, onUnusable(state, executor, hello.probe, spec));
  onUsable(state, executor);
  const lifeMs = hello.remainingMs ?? Infinity;
  const manager: Manager = {
    id: hello.manager,
    block,
    spec,
    scheduler: hello.probe.job?.scheduler,
    deadlineMs: nowMs + lifeMs,
    // One that has run before has used up part of its life.
    lifeMs: hello.node ? Math.max(lifeMs, blockLifeMs(block.walltimeMs ?? 0)) : lifeMs,
    attempts: new Map(),
    grants: new Set(),
    up: true,
    lostAtMs: Infinity,
    closed: false,
    restriction: undefined,
    leaving: undefined,
    lastId: hello.lastId,
    roundTripMs: Infinity,
  };
  state.managers.set(manager.id, manager);
  state.nodes.set(spec.name, manager);
  executor.nodes.add(spec, block.id, policy.workers);
  executor.machine ??= hello.probe;
  block.use.managers.add(manager);
  updateRestriction(state, manager);
  welcome(state, manager);
  adoptLanes(state, manager, hello);
  if (block.use.draining) closeManager(state, manager);
  measure(state, executor, spec);
  if (block.hosts.length < block.nodes) connected(state, executor, manager);
  if (block.use.managers.size >= block.nodes) stopAwaiting(state, block);
}

/** Counts a manager towards its block. The first also tells how long a block takes to come. */
function connected(state: State, executor: ExecutorState, { block, spec, deadlineMs }: Manager): void {
  const { nowMs } = state;
  executor.tracker.connected(block, spec.hostname, spec.cores.length, deadlineMs, nowMs);
  if (block.use.grants === 0) block.use.idleSinceMs = nowMs;
  if (block.hosts.length > 1) return;
  const waitMs = (block.inherited ? (block.startedAtMs ?? nowMs) : nowMs) - block.submittedAtMs;
  executor.waitMs = executor.waitMs === undefined ? waitMs : (2 * executor.waitMs + waitMs) / 3;
}
