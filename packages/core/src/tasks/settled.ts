import type { BlockyardError } from "../errors.js";
import type { Result } from "../protocol/messages.js";
import type { Settled } from "./types.js";

/** What is known of a task's last attempt. A task that never ran has none. */
export type LastAttempt = Pick<Result, "value" | "output" | "stamps" | "ms"> &
  Partial<Pick<Settled, "usage" | "held" | "cores" | "executor" | "block" | "node">>;

/** Every `Settled` is made here, so that a new field cannot be missed on one of the ways in which a task ends. */
export function settledAs(
  state: Settled["state"],
  attempts: number,
  last?: LastAttempt,
  error?: BlockyardError,
): Settled {
  return {
    state,
    value: last?.value,
    output: last?.output,
    stamps: last?.stamps,
    usage: last?.usage,
    held: last?.held,
    error,
    attempts,
    ms: last?.ms ?? 0,
    cores: last?.cores ?? 0,
    executor: last?.executor,
    block: last?.block,
    node: last?.node,
  };
}
