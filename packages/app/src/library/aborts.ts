import { BlockyardError, messageOf } from "@blockyard/core";

/** A signal has one listener however many tasks share it: Node warns above ten, and searches the list at each change. */
const watchers = new WeakMap<AbortSignal, Set<() => void>>();

/** Gives a function that stops watching. */
export function watchAbort(signal: AbortSignal, onAbort: () => void): () => void {
  const callbacks = watchers.get(signal) ?? new Set();
  if (callbacks.size === 0) {
    watchers.set(signal, callbacks);
    signal.addEventListener("abort", notify);
  }
  callbacks.add(onAbort);
  return () => {
    if (callbacks.delete(onAbort) && callbacks.size === 0) signal.removeEventListener("abort", notify);
  };
}

function notify(this: AbortSignal): void {
  for (const callback of watchers.get(this) ?? []) callback();
}

export function cancellation(reason: unknown): BlockyardError {
  return new BlockyardError("CANCELLED", `The task was cancelled: ${messageOf(reason)}`, { cause: reason });
}
