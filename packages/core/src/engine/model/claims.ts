import type { ExecutorPolicy } from "../../executors/executor.js";
import { shapeOf } from "../../executors/offer.js";
import { fitOn } from "../../executors/routes.js";
import { coreSharesOf, gpuSharesOf } from "../../resources/shares.js";
import { type NodeSpec, type Request, type Slot, WHOLE } from "../../resources/types.js";
import type { Block } from "./block.js";
import type { Manager } from "./grant.js";

/** Comparing every node would make a placement cost grow with the cluster. */
const NODES_COMPARED = 16;

/** What is left of a claimed node beside the claimant. */
interface Spare {
  coreShares: number;
  gpuShares: number;
  memoryMb: number;
  workers: number;
}

/**
 * Nodes promised to a blocked task. Tasks ranked behind it may use only the room that it will not need,
 * so it starts once the tasks that were running at the promise have ended.
 */
export interface Claim {
  readonly managers: readonly Manager[];
  readonly spare: ReadonlyMap<string, Spare>;
  /** When the tasks in its way will have ended, by their stated wall times. */
  readonly startsByMs: number;
}

function freeByMs(manager: Manager): number {
  let latestMs = 0;
  for (const grant of manager.grants) {
    const walltimeMs = grant.reservation ? undefined : grant.taskClass?.needs.walltimeMs;
    latestMs = Math.max(latestMs, grant.busySinceMs + (walltimeMs ?? Infinity));
  }
  return latestMs;
}

interface ClaimableNode {
  readonly manager: Manager;
  /** How many of the task's processes it could hold when empty. */
  readonly processes: number;
  readonly freeByMs: number;
}

/** Free soonest or, where nobody has said, with the fewest tasks in the way. */
function bySoonest(a: ClaimableNode, b: ClaimableNode): number {
  return a.freeByMs - b.freeByMs || a.manager.grants.size - b.manager.grants.size;
}

/** The nodes that the task needs, best first, or none if these are too few. */
function choose(candidates: ClaimableNode[], request: Request): ClaimableNode[] | undefined {
  const chosen: ClaimableNode[] = [];
  let left = request.processes;
  for (const candidate of candidates.sort(bySoonest)) {
    chosen.push({ ...candidate, processes: Math.min(left, candidate.processes) });
    left -= candidate.processes;
    if (left <= 0) return chosen;
  }
  return undefined;
}

function spareBeside({ manager, processes }: ClaimableNode, request: Request, policy: ExecutorPolicy): Spare {
  const shape = shapeOf(manager.spec);
  const whole = (shares: number): number => Math.ceil((shares * processes) / WHOLE) * WHOLE;
  return {
    coreShares: shape.cores * WHOLE - whole(request.coreShares),
    gpuShares: shape.gpus * WHOLE - whole(request.gpuShares),
    memoryMb: shape.memoryMb - request.memoryMb * processes,
    workers: (policy.workers.maxWorkersPerNode ?? Infinity) - processes,
  };
}

/** Claims the nodes, all of one block, that should have room for the request soonest. */
export function makeClaim(
  blocks: Iterable<Block>,
  request: Request,
  policy: ExecutorPolicy,
  usable: (manager: Manager) => boolean,
): Claim | undefined {
  let best: ClaimableNode[] | undefined;
  let compared = 0;
  let last: { spec: NodeSpec; perNode: number } | undefined;
  for (const block of blocks) {
    const candidates: ClaimableNode[] = [];
    let room = 0;
    for (const manager of block.use.managers) {
      const { spec } = manager;
      if (!usable(manager)) continue;
      if (!last || !alike(last.spec, spec)) last = { spec, perNode: fitOn(policy, request, shapeOf(spec)).perNode };
      const processes = Math.min(last.perNode, request.processesPerNode ?? Infinity);
      if (processes === 0) continue;
      candidates.push({ manager, processes, freeByMs: freeByMs(manager) });
      room += processes;
      if (++compared >= NODES_COMPARED && room >= request.processes) break;
    }
    const chosen = choose(candidates, request);
    if (chosen && (!best || bySoonest(chosen.at(-1) as ClaimableNode, best.at(-1) as ClaimableNode) < 0)) best = chosen;
    if (best && compared >= NODES_COMPARED) break;
  }
  return (
    best && {
      managers: best.map(({ manager }) => manager),
      spare: new Map(best.map((candidate) => [candidate.manager.spec.name, spareBeside(candidate, request, policy)])),
      startsByMs: (best.at(-1) as ClaimableNode).freeByMs,
    }
  );
}

function alike(a: NodeSpec, b: NodeSpec): boolean {
  return a.cores.length === b.cores.length && a.memoryMb === b.memoryMb && a.gpus.length === b.gpus.length;
}

/** Whether a task that ends by this time is out of the way before the claim could start anyway. */
export function endsBefore(claim: Claim, endsByMs: number): boolean {
  return Number.isFinite(claim.startsByMs) && endsByMs <= claim.startsByMs;
}

export function hasSpare(claim: Claim, node: string, request: Request): boolean {
  const room = claim.spare.get(node);
  if (!room) return true;
  const processes = Math.min(request.processes, request.processesPerNode ?? Infinity);
  return (
    processes <= room.workers &&
    processes * request.coreShares <= room.coreShares &&
    processes * request.gpuShares <= room.gpuShares &&
    processes * request.memoryMb <= room.memoryMb
  );
}

export function changeSpare(claim: Claim, slots: readonly Slot[], sign: 1 | -1): void {
  for (const slot of slots) {
    const room = claim.spare.get(slot.node);
    if (!room) continue;
    room.coreShares += sign * coreSharesOf(slot);
    room.gpuShares += sign * gpuSharesOf(slot);
    room.memoryMb += sign * slot.memoryMb;
    room.workers += sign;
  }
}
