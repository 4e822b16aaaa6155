// The nodes that a run holds, as the control channel offers them.
import type { NodeStatus } from "@blockyard/core/engine";
import { nowMs } from "@blockyard/hosts/system";
import { type ControlRequest, controlRequest } from "../control/messages.js";

/** A host that takes work. Several blocks may each have a part of it. */
export interface LiveNode {
  readonly name: string;
  /** What slots call its parts. */
  readonly parts: readonly string[];
  readonly blocks: readonly string[];
  readonly cores: number;
  readonly gpus: number;
  readonly busyCores?: number;
}

export interface LiveNodes {
  readonly atMs: number;
  readonly nodes: readonly LiveNode[];
}

export const LIST_NODES: ControlRequest<undefined, LiveNodes> = controlRequest("nodes");

export function listNodes(statuses: readonly NodeStatus[]): LiveNodes {
  const hosts = new Map<string, LiveNode>();
  for (const { block, spec, busyCores } of statuses) {
    const known = hosts.get(spec.hostname);
    hosts.set(spec.hostname, {
      name: spec.hostname,
      parts: [...(known?.parts ?? []), spec.name],
      blocks: [...new Set(known?.blocks).add(block)],
      cores: (known?.cores ?? 0) + spec.cores.length,
      gpus: (known?.gpus ?? 0) + spec.gpus.length,
      busyCores: busyCores === undefined ? known?.busyCores : (known?.busyCores ?? 0) + busyCores,
    });
  }
  return { atMs: nowMs(), nodes: [...hosts.values()] };
}
