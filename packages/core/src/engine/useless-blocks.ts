// Blocks that turn out unable to hold the tasks that they were asked for.

import { BlockyardError } from "../errors.js";
import { describeShape } from "../executors/node-size.js";
import { shapeOf } from "../executors/offer.js";
import { fitOn, type Route } from "../executors/routes.js";
import { describeRequest } from "../resources/request.js";
import { roundUp } from "../scaling/demand.js";
import { formatDuration } from "../units.js";
import { setAside } from "./bad-nodes.js";
import type { Block } from "./model/block.js";
import type { Manager } from "./model/grant.js";
import { overflows, readyOn, type TaskClass } from "./model/task.js";
import { settleQueued } from "./queues.js";
import { timeNeededMs } from "./room.js";
import { changed, type ExecutorState, notify, type State } from "./state.js";

const MAX_USELESS_BLOCKS = 3;

function blockedOn(state: State, { policy }: ExecutorState): TaskClass[] {
  return [...state.active].filter(
    (taskClass) => taskClass.blocked && taskClass.queue.size > 0 && readyOn(taskClass, policy.name) > 0,
  );
}

function routeOn({ routes }: TaskClass, { policy }: ExecutorState): Route {
  return routes.find(({ executor }) => executor === policy.name) as Route;
}

/** Tasks that need more nodes than a block was asked with are no verdict on it, nor it on them. */
function meantFor(state: State, executor: ExecutorState, block: Block): TaskClass[] {
  return blockedOn(state, executor).filter(
    (taskClass) => roundUp(routeOn(taskClass, executor).span?.nodes ?? 0) <= block.nodes,
  );
}

/** Tasks wait although this block stands empty, so it is too small or too near its end to be of use. */
export function isUseless(state: State, executor: ExecutorState, block: Block): boolean {
  return meantFor(state, executor, block).length > 0;
}

/** A block that was useless from its start counts against the tasks, or they would ask for its like for ever. */
export function noteUseless(state: State, executor: ExecutorState, block: Block): void {
  if (block.use.used) return;
  const { policy, tracker } = executor;
  const { spec, lifeMs } = [...block.use.managers][0] as Manager;
  setAsideSmallNodes(state, executor, block);
  const roundsBefore = tracker.breaker.rounds;
  tracker.breaker.failed(block.submittedAtMs, state.nowMs);
  const shortened = policy.scaling.maxNodeHours !== undefined && block.walltimeMs !== policy.layout.walltimeMs;
  if (tracker.breaker.rounds === roundsBefore || shortened) return;
  for (const taskClass of meantFor(state, executor, block)) {
    const neededMs = timeNeededMs(taskClass, lifeMs);
    if (policy.layout.lastBlock && neededMs >= lifeMs) {
      const message = `Task ${taskClass.name} needs ${formatDuration(neededMs)}, and executor ${policy.name} has ${formatDuration(lifeMs)} left. Run this again in a new job to carry on`;
      refuse(state, executor, taskClass, new BlockyardError("LIMIT_REACHED", message, { executor: policy.name }));
      continue;
    }
    if (taskClass.grants > 0 || ++taskClass.uselessBlocks < MAX_USELESS_BLOCKS) continue;
    const { checkpoint, walltimeMs = 0 } = taskClass.needs;
    const why =
      checkpoint && neededMs >= lifeMs
        ? `it is to be warned ${formatDuration(neededMs)} before its block ends, and a block has ${formatDuration(lifeMs)} left once it has started. Lower \`before\` in its checkpoint`
        : !checkpoint && walltimeMs >= lifeMs
          ? `it states a walltime of ${formatDuration(walltimeMs)}, and a block has ${formatDuration(lifeMs)} left once it has started. Lower the task's walltime, or raise the provider's`
          : `it asks for ${describeRequest(routeOn(taskClass, executor).request)}, and the last block had ${block.use.managers.size} x ${describeShape(shapeOf(spec))}. Ask for less, or set the provider's hints or constraint so that larger nodes are requested`;
    const message = `Task ${taskClass.name} fitted none of ${MAX_USELESS_BLOCKS} new blocks of executor ${policy.name}: ${why}`;
    refuse(state, executor, taskClass, new BlockyardError("NEVER_FITS", message, { executor: policy.name }));
  }
}

/** Tasks that have run on other nodes show that a smaller one is the odd one, and the next job should avoid it. */
function setAsideSmallNodes(state: State, executor: ExecutorState, block: Block): void {
  const waiting = blockedOn(state, executor).filter(({ lengths, grants }) => lengths.finished > 0 || grants > 0);
  if (executor.policy.layout.onHost || waiting.length === 0) return;
  for (const { spec } of block.use.managers) {
    const shape = shapeOf(spec);
    if (waiting.some((taskClass) => fitOn(executor.policy, routeOn(taskClass, executor).request, shape).perBlock > 0))
      continue;
    setAside(state, executor, spec.hostname, `with ${describeShape(shape)}, it is too small for the tasks that wait`);
  }
}

function refuse(state: State, { policy }: ExecutorState, taskClass: TaskClass, error: BlockyardError): void {
  if (overflows(taskClass)) {
    taskClass.routes = taskClass.routes.filter(({ executor }) => executor !== policy.name);
    taskClass.overflow?.delete(policy.name);
    taskClass.uselessBlocks = 0;
    notify(state, policy.name, `${error.message}. Meanwhile it is left to its other executors`);
    return changed(state);
  }
  taskClass.refusal = error;
  taskClass.routes = [];
  settleQueued(state, taskClass, "failed", error);
}
