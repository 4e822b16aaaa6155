import type { Block } from "../blocks/block.js";
import type { ExecutorPolicy } from "../coordinator/executor.js";
import { shapeOf } from "../resources/offer.js";
import { type Request, type Slot, WHOLE } from "../resources/types.js";
import type { Manager } from "./grant.js";
import { fitOn } from "./routes.js";

/** Looking at every block would make a placement cost grow with the cluster. */
const BLOCKS_COMPARED = 16;

interface Room {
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
  readonly spare: ReadonlyMap<string, Room>;
  /** When the tasks in its way will have ended, by their stated wall times. */
  readonly startsByMs: number;
}

function freeByMs(manager: Manager): number {
  let latestMs = 0;
  for (const grant of manager.grants) {
    const walltimeMs = grant.hold ? undefined : grant.taskClass?.needs.walltimeMs;
    latestMs = Math.max(latestMs, grant.busySinceMs + (walltimeMs ?? Infinity));
  }
  return latestMs;
}

function claimIn(managers: readonly Manager[], request: Request, policy: ExecutorPolicy): Claim | undefined {
  const spare = new Map<string, Room>();
  const claimed: Manager[] = [];
  let left = request.processes;
  for (const manager of managers.toSorted((a, b) => a.grants.size - b.grants.size)) {
    const shape = shapeOf(manager.spec);
    const processes = Math.min(left, request.processesPerNode ?? left, fitOn(policy, request, shape).perNode);
    if (processes === 0) continue;
    const whole = (shares: number): number => Math.ceil((shares * processes) / WHOLE) * WHOLE;
    claimed.push(manager);
    spare.set(manager.spec.name, {
      coreShares: shape.cores * WHOLE - whole(request.coreShares),
      gpuShares: shape.gpus * WHOLE - whole(request.gpuShares),
      memoryMb: shape.memoryMb - request.memoryMb * processes,
      workers: (policy.workers.maxWorkersPerNode ?? Infinity) - processes,
    });
    left -= processes;
    if (left === 0) return { managers: claimed, spare, startsByMs: Math.max(...claimed.map(freeByMs)) };
  }
  return undefined;
}

/** Picks the nodes that will be free soonest or, where nobody has said, those with the fewest tasks in the way. */
export function makeClaim(
  blocks: Iterable<Block>,
  request: Request,
  policy: ExecutorPolicy,
  usable: (manager: Manager) => boolean,
): Claim | undefined {
  const claims: Claim[] = [];
  for (const block of blocks) {
    const managers = [...block.managers].filter(usable);
    // A reservation may be held for ever, so nodes without one come first.
    const unheld = managers.filter((manager) => ![...manager.grants].some((grant) => grant.hold));
    const claim = claimIn(unheld, request, policy);
    if (claim && claims.push(claim) === BLOCKS_COMPARED) break;
  }
  const inTheWay = (claim: Claim): number => claim.managers.reduce((sum, manager) => sum + manager.grants.size, 0);
  return claims.sort((a, b) => a.startsByMs - b.startsByMs || inTheWay(a) - inTheWay(b))[0];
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
    room.coreShares += sign * slot.coreShares.reduce((sum, shares) => sum + shares, 0);
    room.gpuShares += sign * slot.gpus.reduce((sum, gpu) => sum + gpu.shares, 0);
    room.memoryMb += sign * slot.memoryMb;
    room.workers += sign;
  }
}
