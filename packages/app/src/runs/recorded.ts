import { BlockyardError } from "@blockyard/core";
import { parseConfig } from "@blockyard/core/config";
import type { BlockStatus, Executor } from "@blockyard/core/engine";
import type { HostPaths } from "@blockyard/core/providers";
import type { History } from "@blockyard/journal";
import * as z from "zod";
import { runOptionsFields, wireExecutors } from "../config/executors.js";
import { withoutTransfers } from "../config/no-transfers.js";

export type Notify = ((message: string) => void) | undefined;

/** Not so for a library's own `Provider`, or for a block that was submitted while the run was detached to a host. */
export function hasRecordedExecutor({ submitters }: History, block: BlockStatus): boolean {
  const start = submitters.get(block.id);
  // A run file may leave `executors` out.
  return start?.file !== undefined || start?.executors !== undefined;
}

/** Opens the executor as it was when `block` was submitted, whatever the run file says now. It moves no files. */
export async function withRecordedExecutor<T>(
  history: History,
  block: BlockStatus,
  notify: Notify,
  action: (executor: Executor, paths: HostPaths) => Promise<T>,
): Promise<T> {
  const { runDir, header, submitters } = history;
  const start = submitters.get(block.id);
  if (!header || !start || !hasRecordedExecutor(history, block)) {
    const message =
      "Only the program that started this run knows its scheduler. Run it again, or use the scheduler's own commands";
    throw new BlockyardError("SCHEDULER_UNAVAILABLE", message);
  }
  const schema = z.object({ executors: runOptionsFields.executors });
  const parsed = parseConfig(schema, { executors: start.executors }, { keys: "snake" }).executors[block.executor];
  if (!parsed) throw new BlockyardError("JOURNAL_FAILED", `The journal does not describe executor ${block.executor}`);
  const executor = wireExecutors(withoutTransfers({ [block.executor]: parsed }), { notify })[0] as Executor;
  // This machine would make the recorded folder, which may have been moved. SSH settings only start from its path.
  const workDir = parsed.provider.ssh ? start.work_dir : runDir;
  try {
    return await action(executor, await executor.host.open({ runId: header.id, runDir, workDir }));
  } finally {
    await executor.host.close();
  }
}
