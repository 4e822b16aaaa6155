import type { ErrorCode } from "@blockyard/core";

/** Raised when these messages change. A request that changes its meaning takes a new name instead. */
export const CONTROL_VERSION = 1;
export const HEARTBEAT_MS = 2000;
const USUAL_PATIENCE_MS = 60_000;

/** What can be asked of a live run. The run sends any number of items, and then its reply. */
export interface ControlRequest<Params, Reply, Item = never> {
  readonly name: string;
  /** The longest that a client waits for the next item, or for the reply. */
  readonly patienceMs: number;
  /** Never present. It ties the types to the name. */
  readonly types?: (params: Params, reply: Reply, item: Item) => [Params, Reply, Item];
}

/** Whatever a structured clone can carry may be sent. */
export function controlRequest<Params, Reply, Item = never>(
  name: string,
  patienceMs: number = USUAL_PATIENCE_MS,
): ControlRequest<Params, Reply, Item> {
  return { name, patienceMs };
}

export type FromClient =
  | { readonly type: "ask"; readonly id: number; readonly name: string; readonly params: unknown }
  /** One item has been dealt with. */
  | { readonly type: "taken"; readonly id: number }
  | { readonly type: "withdraw"; readonly id: number };

export type FromRun =
  | { readonly type: "item"; readonly id: number; readonly item: unknown }
  | { readonly type: "reply"; readonly id: number; readonly reply: unknown }
  | { readonly type: "error"; readonly id: number; readonly code: ErrorCode; readonly message: string };
