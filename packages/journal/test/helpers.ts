import { BlockyardError } from "@blockyard/core";
import type { BlockStatus, Settled } from "@blockyard/core/engine";
import { onTestFinished } from "vitest";
import { type Journal, type JournalOptions, openJournal } from "../src/journal.js";
import type { Description } from "../src/task-records.js";

export async function begun(runDir: string, options?: JournalOptions): Promise<Journal> {
  const journal = await openJournal(runDir, options);
  journal.begin({ file: "run.yaml", workDir: runDir });
  onTestFinished(() => journal.close());
  return journal;
}

export function settle(journal: Journal, key: string, settled: Partial<Settled> = {}, about?: Description): void {
  journal.describe(key, about ?? { name: key.split("[")[0] as string });
  journal.recordTask({ key, fingerprint: "f1" }, { state: "succeeded", attempts: 1, ms: 5, cores: 1, ...settled });
}

export function failure(stderr: string, exitCode = 1): Partial<Settled> {
  const error = new BlockyardError("COMMAND_FAILED", `The command exited with ${exitCode}`);
  return { state: "failed", error, output: { exitCode, stdout: "", stderr } };
}

export function block(fields: Partial<BlockStatus> = {}): BlockStatus {
  const id = fields.id ?? "cpu-1";
  return {
    id,
    executor: "cpu",
    tag: `t-${id}`,
    state: "queued",
    nodes: 1,
    hosts: [],
    cores: 0,
    submittedAtMs: 1,
    ...fields,
  };
}
