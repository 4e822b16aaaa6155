import { formatMemory } from "@blockyard/core";
import type { ExecutorPolicy } from "@blockyard/core/engine";

/**
 * Warns where tasks need `memoryMb` of a job that could ask for memory and does not. Only a manager can measure the
 * site's default, so the user would otherwise learn of it after the wait in the queue.
 */
export function noteUnaskedMemory(
  parsed: Readonly<Record<string, { readonly provider: object }>>,
  { name, layout }: ExecutorPolicy,
  memoryMb = 0,
): string[] {
  const provider = parsed[name]?.provider ?? {};
  const canAsk = "memoryFlag" in provider && provider.memoryFlag !== "none";
  if (memoryMb === 0 || !canAsk || layout.exclusive || layout.hints.memoryMb !== undefined) return [];
  return [
    `A task needs ${formatMemory(memoryMb)}, but a task's memory does not raise what the jobs of executor ${name} ask for. ` +
      "Set mem_per_node, or a job may get too little.",
  ];
}
