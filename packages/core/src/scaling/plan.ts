import { BlockyardError, invalidConfig } from "../errors.js";
import type { ExecutorPolicy } from "../executors/executor.js";
import { dividesMachine, machineBlocks, sharersOf } from "../executors/machine.js";
import { addMeasurement, nodeSize } from "../executors/node-size.js";
import { offerNode, shapeOf } from "../executors/offer.js";
import { findRoutes, type Route, routeTo, type SizedExecutor } from "../executors/routes.js";
import type { ScalingCap } from "../executors/status.js";
import { sizesIn } from "../providers/block-size.js";
import type { Probe } from "../resources/probe.js";
import type { TaskOptions } from "../tasks/types.js";
import { type Amounts, usesError } from "../tasks/uses.js";
import { affordable } from "./budget.js";
import { BlockSum } from "./demand.js";
import { divideWork } from "./divide-work.js";
import { nodesFor, nodesIn, pack } from "./packing.js";

/** The `name` of the local host. */
const THIS_MACHINE = "this machine";

export interface ExecutorPlan {
  /** For a task that states no resources. Its counts are Infinity while nothing is known of a node. */
  readonly workers: Route;
  /** What the work would fill, and what would be asked for. */
  readonly wantedBlocks: number;
  readonly blocks: number;
  /** The nodes in each of those. */
  readonly sizes: readonly number[];
  readonly cappedBy?: ScalingCap;
  readonly notices: readonly string[];
}

export interface Plan {
  readonly executors: Readonly<Record<string, ExecutorPlan>>;
  /** For each group, in order: where it would run and then overflow to, or why it cannot. */
  readonly groups: readonly (readonly Route[] | BlockyardError)[];
}

/** Throws `INVALID_CONFIG` if not even one default worker fits a node. */
export function workersOn(sized: SizedExecutor): Route {
  const route = routeTo(sized, {});
  if (typeof route !== "string") return route;
  throw invalidConfig(`No worker fits a node of executor ${sized.policy.name}: ${route}.`);
}

/**
 * The blocks that a run would ask for if all of these tasks were ready at once.
 * `probe` is this machine's, and stands in for the first measurement of the executors that run on it.
 */
export function planBlocks(
  policies: readonly ExecutorPolicy[],
  groups: readonly { options: TaskOptions; count: number }[],
  probe?: Probe,
  limits?: Amounts,
): Plan {
  const sizedExecutors = policies.map((policy) => {
    const { layout, workers, schedulers, hostName } = policy;
    const here = layout.onHost && hostName === THIS_MACHINE ? probe : undefined;
    const offer =
      here && offerNode(here, { name: "plan", layout, workers, schedulers, ...sharersOf(policy, policies) });
    const shape = offer && shapeOf(offer.node);
    const notices = [...(layout.notices ?? []), ...(policy.discovery?.notices ?? []), ...(offer?.notices ?? [])];
    if (offer?.problem) throw invalidConfig(`Executor ${policy.name} cannot use ${offer.problem}`);
    return { policy, size: nodeSize(policy, shape && addMeasurement(undefined, shape)), here, notices };
  });
  const routes = groups.map(({ options }) => {
    const found = usesError(options.name, options.uses, limits) ?? findRoutes(sizedExecutors, options);
    return found instanceof BlockyardError || typeof options.executor === "object" ? found : found.slice(0, 1);
  });
  const ready = groups.flatMap(({ options: { uses }, count }, i) => {
    const found = routes[i];
    return Array.isArray(found) ? { routes: found, uses, count } : [];
  });
  const mostBlocks = sizedExecutors.map(({ policy, here, size }): [string, number] => {
    const { maxBlocks, parallelism } = policy.scaling;
    return [policy.name, Math.min(maxBlocks, machineBlocks(policy, here, size.expected)) / parallelism];
  });
  const work = divideWork(ready, limits, new Map(mostBlocks));

  const executors = sizedExecutors.map((sized): [string, ExecutorPlan] => {
    const { policy, size, here, notices } = sized;
    const { scaling } = policy;
    const workers = workersOn(sized);
    const sum = new BlockSum();
    for (const [route, tasks] of work) if (route.executor === policy.name) sum.add(route, tasks);
    const range = sizesIn(policy.layout);
    const nodes = nodesFor(sum.blocks * scaling.parallelism, range);
    const fewest = Math.max(scaling.minBlocks, scaling.initBlocks);
    const { added } = pack(sum, { nodes, existing: [], fewest, most: scaling.maxBlocks + 1 }, range);
    const wanted = Math.max(Math.ceil(nodes / range.max), added.length);
    const paidFor = affordable(policy, added.slice(0, scaling.maxBlocks), { committedMs: 0, shortestMs: 0 });
    const caps: [ScalingCap, number][] = [
      ["machine", machineBlocks(policy, here, size.expected)],
      ["max_blocks", scaling.maxBlocks],
      ["max_node_hours", paidFor.length],
    ];
    const [cap, most] = caps.reduce((least, next) => (next[1] < least[1] ? next : least));
    const unmeasured = wanted > 0 && size.expected.cores === undefined && !dividesMachine(policy);
    const blocks = paidFor.slice(0, most);
    const narrowed = nodesIn(blocks) < nodesIn(added.slice(0, blocks.length));
    const cappedBy = narrowed ? "max_node_hours" : most < wanted ? cap : unmeasured ? "unmeasured" : undefined;
    const sizes = blocks.map((block) => block.nodes);
    return [policy.name, { workers, wantedBlocks: wanted, blocks: blocks.length, sizes, cappedBy, notices }];
  });
  return { executors: Object.fromEntries(executors), groups: routes };
}
