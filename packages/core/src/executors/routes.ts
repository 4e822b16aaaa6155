import { BlockyardError, invalidTask } from "../errors.js";
import { walltimeGraceMs } from "../protocol/contact.js";
import { varyInSize } from "../providers/block-size.js";
import { type Fit, fit, type Span, spanOf } from "../resources/fit.js";
import { describeRequest, resolveRequest } from "../resources/request.js";
import type { Limit, Needs, NodeShape, Request } from "../resources/types.js";
import { formatDuration } from "../units.js";
import type { ExecutorPolicy } from "./executor.js";
import { dividesMachine } from "./machine.js";
import type { NodeSize } from "./node-size.js";

/** An executor as routing sees it. */
export interface SizedExecutor {
  readonly policy: ExecutorPolicy;
  readonly size: NodeSize;
  /** Why it takes no more tasks. */
  readonly stopped?: BlockyardError;
}

/** One executor that can run a class, and what a task of the class takes there. */
export interface Route {
  readonly executor: string;
  readonly request: Request;
  /** The node that the counts are for. They are Infinity while nothing is known that would limit them. */
  readonly shape: Partial<NodeShape>;
  readonly perNode: number;
  readonly perBlock: number;
  readonly limitedBy: readonly Limit[];
  readonly arithmetic: string;
  /** Where blocks vary in size, how its tasks take up one. Absent for tasks that fill a block of any size as well. */
  readonly span?: Span;
}

export function fitOn(policy: ExecutorPolicy, request: Request, shape: Partial<NodeShape>): Fit {
  return fit(request, shape, { nodes: policy.layout.nodes, maxWorkersPerNode: policy.workers.maxWorkersPerNode });
}

/** The longest that a task can run in a block with this wall time. */
export function blockLifeMs(walltimeMs: number | undefined): number {
  return walltimeMs === undefined ? Infinity : walltimeMs - walltimeGraceMs(walltimeMs);
}

/** The route, or why there is none. */
export function routeTo({ policy, size }: SizedExecutor, needs: Needs): Route | string {
  const { walltimeMs, lastBlock } = policy.layout;
  const { checkpoint } = needs;
  if (walltimeMs !== undefined && (checkpoint?.beforeMs ?? 0) >= blockLifeMs(walltimeMs)) {
    return `it is to be warned ${formatDuration(checkpoint?.beforeMs ?? 0)} before its block ends, and a block lasts ${formatDuration(walltimeMs)}. Lower \`before\` in its checkpoint`;
  }
  if (walltimeMs !== undefined && !checkpoint && (needs.walltimeMs ?? 0) >= blockLifeMs(walltimeMs)) {
    return `it states a walltime of ${formatDuration(needs.walltimeMs ?? 0)}, and a block lasts ${formatDuration(walltimeMs)}, less ${formatDuration(walltimeGraceMs(walltimeMs))} to stop in. Lower the task's walltime, or ${lastBlock ? "run it in a job with more time left" : "raise the provider's"}. If it can save its state and carry on, give it \`checkpoint\``;
  }
  let problem = "";
  // A task too large for the usual node may still fit the largest.
  for (const shape of [size.expected, size.largest]) {
    const request = resolveRequest(needs, policy.workers, shape);
    const fits = fitOn(policy, request, shape);
    const span = varyInSize(policy.layout) ? spanOf(request, fits.perNode, policy.layout.nodes) : undefined;
    if (fits.perBlock > 0) return { executor: policy.name, request, shape, ...fits, ...(span && { span }) };
    problem = `it asks for ${describeRequest(request)}: ${fits.arithmetic}. Ask for less, or ${remedyOn(policy, fits)}`;
  }
  return problem;
}

function remedyOn(policy: ExecutorPolicy, { perNode, limitedBy }: Fit): string {
  const { hints, exclusive } = policy.layout;
  if (dividesMachine(policy) && !hints.cores && policy.scaling.maxBlocks > 1) {
    return "lower max_blocks, since local blocks divide the machine";
  }
  const lacks = (limit: Limit): boolean => exclusive === false && perNode === 0 && limitedBy.includes(limit);
  if (lacks("gpus") && !hints.gpus) return "set gpus_per_node, since part of a node has only the GPUs that it asks for";
  if (lacks("memory") && !hints.memoryMb) return "set mem_per_node, since without it a job gets the site's default";
  return "for larger blocks";
}

/** An unknown size counts as the largest, except for GPUs that the task does not want. */
function sizeOf({ request, shape }: Route): NodeShape {
  const { cores = Infinity, memoryMb = Infinity, gpus = request.gpuShares > 0 ? Infinity : 0 } = shape;
  return { cores, memoryMb, gpus };
}

/** Smallest first. Two unknown sizes differ by NaN, which counts as no difference. */
function bySize(one: Route, other: Route): number {
  const [a, b] = [sizeOf(one), sizeOf(other)];
  return a.gpus - b.gpus || a.cores - b.cores || a.memoryMb - b.memoryMb || 0;
}

/** The executors that may run such tasks, best first, or the error that they fail with. */
export function findRoutes(
  sizedExecutors: readonly SizedExecutor[],
  { name, needs, executor }: { name: string; needs: Needs; executor?: string | readonly string[] },
): Route[] | BlockyardError {
  const byName = new Map(sizedExecutors.map((sized) => [sized.policy.name, sized]));
  const named = [...new Set([executor ?? [...byName.keys()]].flat())];
  const unknown = named.find((one) => !byName.has(one));
  if (unknown !== undefined) {
    return invalidTask(`There is no executor "${unknown}". Choose one of: ${[...byName.keys()].join(", ")}`);
  }
  const candidates = named.map((one) => byName.get(one) as SizedExecutor);
  const routes: Route[] = [];
  const problems: string[] = [];
  const stops = new Map<string, BlockyardError>();
  for (const sized of candidates) {
    const route = routeTo(sized, needs);
    if (typeof route === "string") problems.push(`On executor ${sized.policy.name}, ${route}.`);
    else routes.push(route);
    if (sized.stopped) stops.set(sized.policy.name, sized.stopped);
  }
  if (routes.length === 0) return new BlockyardError("NEVER_FITS", `Task ${name} can never run. ${problems.join(" ")}`);

  // Unless it names them, a task without GPUs goes to GPU nodes only if it fits nowhere else.
  const plain = needs.gpus ? [] : routes.filter(({ shape, request }) => !shape.gpus && request.gpuShares === 0);
  const allowed = executor === undefined ? (plain.length > 0 ? plain : routes).sort(bySize) : routes;
  const open = allowed.filter((route) => !stops.has(route.executor));
  return open.length > 0 ? open : (stops.get((allowed[0] as Route).executor) as BlockyardError);
}
