import type { NodeLedger } from "./node-ledger.js";
import type { Room, RoomIndex } from "./room-index.js";
import { type Request, WHOLE } from "./types.js";

interface Candidate {
  readonly rank: number;
  readonly ledger: NodeLedger;
}

/** A node with less than this cannot hold `processes`. For whole amounts, one with this much has the room. */
export function leastRoom(request: Request, processes: number): Room {
  const least = (shares: number): number => (processes - 1) * (shares - (shares % WHOLE)) + shares;
  return { gpus: least(request.gpuShares), cores: least(request.coreShares), memoryMb: processes * request.memoryMb };
}

/**
 * Deals a task's processes over as few of a block's nodes as will hold them, or over as many as `processesPerNode`
 * asks for. No node holds more than `most`. Changes nothing.
 */
export function spread<N extends Candidate>(
  nodes: RoomIndex<N>,
  request: Request,
  most: number,
  accept: (node: N) => boolean,
): Map<N, number> | undefined {
  const dealt = new Map<N, number>();
  let left = request.processes;
  let each = Math.min(left, request.processesPerNode ?? most);
  while (each > 0) {
    const size = each;
    nodes.find(leastRoom(request, size), (node) => {
      if (dealt.has(node) || node.ledger.count(request) < size || !accept(node)) return false;
      dealt.set(node, size);
      left -= size;
      return left < size;
    });
    if (left === 0) return dealt;
    if (request.processesPerNode !== undefined && left >= size) return undefined;
    each = Math.min(left, size - 1);
  }
  return undefined;
}
