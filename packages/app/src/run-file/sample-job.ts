// The job that `plan` shows, and that `plan --check` puts to the scheduler.

import { randomUUID } from "node:crypto";
import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join, posix } from "node:path";
import { BlockyardError, plural } from "@blockyard/core";
import type { Executor } from "@blockyard/core/engine";
import { managerCommand, runFiles } from "@blockyard/core/protocol";
import type { BlockJob, CheckResult, Discovery, HostPaths, RunHost } from "@blockyard/core/providers";
import { localPaths } from "@blockyard/hosts/local";
import { SshHost, stateDir } from "@blockyard/hosts/ssh";

/** What the scheduler said of one executor. */
export interface Check {
  readonly ok: boolean;
  readonly message: string;
  readonly discovery?: Discovery;
}

function sampleJob({ provider, nodePath }: Executor, paths: HostPaths, nodes = provider.layout.nodes): BlockJob {
  const block = "1";
  const folder = runFiles.block(paths.runDir, block);
  return {
    tag: `by-RUN-${block}`,
    scriptPath: posix.join(folder, "job.sh"),
    logPath: posix.join(folder, "job.log"),
    workDir: paths.workDir,
    managerCommand: [
      "bash",
      posix.join(paths.runDir, "staged/start-node.sh"),
      ...managerCommand(
        nodePath ?? paths.nodePath,
        posix.join(paths.runDir, "staged/manager.mjs"),
        paths.runDir,
        block,
      ),
    ],
    nodes,
    walltimeMs: provider.layout.walltimeMs,
  };
}

/** The first block's script. Words in capitals stand for what is known only once the run has begun. */
export function sampleScript(executor: Executor, local: Omit<HostPaths, "nodePath">, nodes?: number): string {
  const remote = { workDir: "WORKDIR", runDir: posix.join(stateDir("WORKDIR"), "runs/RUN"), nodePath: "NODE" };
  const paths = executor.host instanceof SshHost ? remote : localPaths(local);
  return executor.provider.render(sampleJob(executor, paths, nodes));
}

/** Asks each scheduler about its nodes, and whether it would take the job. Queues nothing, and closes the hosts. */
export async function checkExecutors(executors: readonly Executor[], workDir: string): Promise<Map<string, Check>> {
  const runDir = await mkdtemp(join(tmpdir(), "blockyard-check-"));
  const runId = `check${randomUUID().slice(0, 8)}`;
  const opened = new Map<RunHost, HostPaths>();
  const checks = new Map<string, Check>();
  try {
    for (const executor of executors) {
      const { host } = executor;
      const paths = opened.get(host) ?? (await host.open({ runId, runDir, workDir }));
      opened.set(host, paths);
      checks.set(executor.name, await checkExecutor(executor, paths));
    }
    return checks;
  } finally {
    await Promise.allSettled([...opened].map(([host, paths]) => host.remove(paths.runDir)));
    await Promise.allSettled(executors.map(({ host }) => host.close()));
    await rm(runDir, { recursive: true, force: true });
  }
}

async function checkExecutor(executor: Executor, paths: HostPaths): Promise<Check> {
  const { provider, host } = executor;
  try {
    const discovery = await provider.discover?.(host);
    if (!provider.check) return { ok: true, message: "There is no scheduler to ask", discovery };
    // A site may limit a job's nodes from either side.
    const sizes = new Set([provider.layout.nodes, provider.layout.minNodes ?? provider.layout.nodes]);
    const answers: CheckResult[] = [];
    for (const nodes of sizes) {
      const job = sampleJob(executor, paths, nodes);
      await host.writeFile(job.scriptPath, provider.render(job), { mode: 0o700 });
      const { ok, message } = await provider.check(host, job);
      answers.push({ ok, message: sizes.size > 1 ? `With ${plural(nodes, "node")}: ${message}` : message });
    }
    return { ok: answers.every(({ ok }) => ok), message: answers.map(({ message }) => message).join("\n"), discovery };
  } catch (error) {
    if (!(error instanceof BlockyardError) || error.code === "INVALID_CONFIG") throw error;
    return { ok: false, message: error.message };
  }
}
