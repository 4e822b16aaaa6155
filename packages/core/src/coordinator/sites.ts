import { randomBytes } from "node:crypto";
import { readFile } from "node:fs/promises";
import { posix } from "node:path";
import { deserialize } from "node:v8";
import type { Remains } from "../blocks/ending.js";
import type { HostPaths, RunHost } from "../hosts/host.js";
import { type Contact, type Endpoint, managerCommand, runFiles } from "../protocol/contact.js";
import type { SavedResults } from "../protocol/messages.js";
import type { BlockJob } from "../providers/provider.js";
import type { CoordinatorOptions } from "./api.js";
import type { Executor } from "./executor.js";
import type { BlockStatus } from "./status.js";

const KEY_BYTES = 32;
const LOG_TAIL_BYTES = 4096;
const LOG_TAIL_LINES = 25;

/** A host with this run's files in place. */
export interface Site {
  readonly host: RunHost;
  readonly executors: readonly Executor[];
  readonly paths: HostPaths;
  readonly managerPath: string;
  readonly key: Buffer;
}

/** A resumed run keeps its key, so that the managers of its earlier coordinators can come back. */
export async function openSite(host: RunHost, options: CoordinatorOptions, runId: string): Promise<Site> {
  const paths = await host.open({ runId, runDir: options.runDir, workDir: options.workDir });
  const keyPath = runFiles.key(paths.runDir);
  const [managerPath, stored] = await Promise.all([
    readFile(options.managerPath).then((bundle) => host.stage("manager.mjs", bundle)),
    options.record?.earlierBlocks.length ? host.readFile(keyPath) : undefined,
  ]);
  const key = stored ? Buffer.from(Buffer.from(stored).toString(), "hex") : randomBytes(KEY_BYTES);
  if (!stored) await host.writeFile(keyPath, key.toString("hex"), { mode: 0o600 });
  return { host, executors: options.executors.filter((executor) => executor.host === host), paths, managerPath, key };
}

export function writeContact(site: Site, options: CoordinatorOptions, endpoints: readonly Endpoint[]): Promise<void> {
  const { record, leaseMs, heartbeatTimeoutMs } = options;
  // A manager that gives up first leaves the addresses that it tried in its log, for the block's error to show.
  const patienceMs = Math.min(...site.executors.map(({ scaling }) => scaling.startupTimeout)) / 2;
  const contact: Contact = {
    endpoints,
    workDir: site.paths.workDir,
    resumable: record !== undefined,
    leaseMs,
    heartbeatTimeoutMs,
    firstContactMs: Math.min(leaseMs, patienceMs),
  };
  return site.host.writeFile(runFiles.contact(site.paths.runDir), JSON.stringify(contact));
}

function logPathOf(site: Site, block: string): string {
  return posix.join(runFiles.block(site.paths.runDir, block), "job.log");
}

export function jobOf(site: Site, executor: Executor, { id, tag, walltimeMs }: BlockStatus): BlockJob {
  const { runDir, workDir, nodePath } = site.paths;
  return {
    tag,
    scriptPath: posix.join(runFiles.block(runDir, id), "job.sh"),
    logPath: logPathOf(site, id),
    workDir,
    managerCommand: managerCommand(executor.nodePath ?? nodePath, site.managerPath, runDir, id),
    walltimeMs,
  };
}

export async function readRemains(site: Site, block: string): Promise<Remains> {
  const logPath = logPathOf(site, block);
  const tail = Buffer.from((await site.host.readFile(logPath, { lastBytes: LOG_TAIL_BYTES })) ?? []).toString();
  return { logPath, logTail: tail.trimEnd().split("\n").slice(-LOG_TAIL_LINES).join("\n") };
}

/** A file that cannot be read, because its manager died writing it, holds nothing: its tasks run again. */
export async function readSaved(site: Site, block: string): Promise<SavedResults[]> {
  const folder = runFiles.saved(site.paths.runDir, block);
  const saved: SavedResults[] = [];
  for (const name of await site.host.list(folder)) {
    const bytes = await site.host.readFile(posix.join(folder, name));
    try {
      if (bytes) saved.push(deserialize(bytes) as SavedResults);
    } catch {}
  }
  return saved;
}

export function removeSaved(site: Site, block: string): Promise<void> {
  return site.host.remove(runFiles.saved(site.paths.runDir, block));
}
