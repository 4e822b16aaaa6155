import { parseConfig } from "@blockyard/core/config/parse";
import type { Executor } from "@blockyard/core/coordinator/executor";
import type { BlockStatus } from "@blockyard/core/coordinator/status";
import { BlockyardError } from "@blockyard/core/errors";
import type { HostPaths } from "@blockyard/core/hosts/host";
import type { History } from "@blockyard/core/journal/history";
import * as z from "zod";
import { runOptionsFields, wireExecutors } from "../config/executors.js";

export type Notify = ((message: string) => void) | undefined;

/** Opens the executor as it was when `block` was submitted, whatever the run file says now. It moves no files. */
export async function withRecordedExecutor<T>(
  history: History,
  block: BlockStatus,
  notify: Notify,
  action: (executor: Executor, paths: HostPaths) => Promise<T>,
): Promise<T> {
  const { runDir, header, submitters } = history;
  const start = submitters.get(block.id);
  if (!header || !start || (start.file === undefined && start.executors === undefined)) {
    const message =
      "Only the program that started this run knows its scheduler. Run it again, or use the scheduler's own commands";
    throw new BlockyardError("SCHEDULER_UNAVAILABLE", message);
  }
  const schema = z.object({ executors: runOptionsFields.executors });
  const parsed = parseConfig(schema, { executors: start.executors }, { keys: "snake" }).executors[block.executor];
  if (!parsed) throw new BlockyardError("JOURNAL_FAILED", `The journal does not describe executor ${block.executor}`);
  const { ssh } = parsed.provider;
  const provider = { ...parsed.provider, ssh: ssh && { ...ssh, upload: [], download: [] } };
  const executor = wireExecutors({ [block.executor]: { ...parsed, provider } }, { notify })[0] as Executor;
  try {
    return await action(executor, await executor.host.open({ runId: header.id, runDir, workDir: start.work_dir }));
  } finally {
    await executor.host.close();
  }
}
