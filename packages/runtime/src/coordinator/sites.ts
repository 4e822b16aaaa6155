import { randomBytes } from "node:crypto";
import { readFile } from "node:fs/promises";
import { posix } from "node:path";
import { deserialize } from "node:v8";
import type { BlockStatus, Executor, Remains } from "@blockyard/core/engine";
import { type Contact, type Endpoint, managerCommand, runFiles, type SavedResults } from "@blockyard/core/protocol";
import {
  type BlockJob,
  type HostPaths,
  PROFILE_DID_NOT_RETURN,
  profileMarkOf,
  type RunHost,
} from "@blockyard/core/providers";
import { startNodeScript } from "@blockyard/hosts/system";
import type { CoordinatorOptions } from "./api.js";

const KEY_BYTES = 32;
const LOG_TAIL_BYTES = 4096;
const LOG_TAIL_LINES = 25;
const FIRST_LOGS = 20;

/** A host with this run's files in place. */
export interface Site {
  readonly host: RunHost;
  readonly executors: readonly Executor[];
  /** These three change if the nodes turn out to lack a link that they go through. */
  paths: HostPaths;
  managerPath: string;
  startPath: string;
  readonly key: Buffer;
  /** As it was last written. */
  contact?: Contact;
  /** The logs of this coordinator's first jobs. */
  readonly firstLogs: Set<string>;
}

/** A resumed run keeps its key, so that the managers of its earlier coordinators can come back. */
export async function openSite(host: RunHost, options: CoordinatorOptions, runId: string): Promise<Site> {
  const paths = await host.open({ runId, runDir: options.runDir, workDir: options.workDir });
  const keyPath = runFiles.key(paths.runDir);
  const start = startNodeScript(paths.nodePath, paths.nodeAliases ?? [], paths.nodeLibraryPath ?? "");
  const [managerPath, startPath, stored] = await Promise.all([
    readFile(options.managerPath).then((bundle) => host.stage("manager.mjs", bundle)),
    host.stage("start-node.sh", start),
    options.record?.earlierBlocks.length ? host.readFile(keyPath) : undefined,
  ]);
  const key = stored ? Buffer.from(Buffer.from(stored).toString(), "hex") : randomBytes(KEY_BYTES);
  if (!stored) await host.writeFile(keyPath, key.toString("hex"), { mode: 0o600 });
  const executors = options.executors.filter((executor) => executor.host === host);
  return { host, executors, paths, managerPath, startPath, key, firstLogs: new Set() };
}

export function writeContact(site: Site, options: CoordinatorOptions, endpoints: readonly Endpoint[]): Promise<void> {
  const { record, leaseMs, heartbeatTimeoutMs } = options;
  // A manager that gives up first leaves the addresses that it tried in its log, for the block's error to show.
  const patienceMs = Math.min(...site.executors.map(({ scaling }) => scaling.startupTimeout)) / 2;
  return saveContact(site, {
    endpoints,
    resumable: record !== undefined,
    leaseMs,
    heartbeatTimeoutMs,
    firstContactMs: Math.min(leaseMs, patienceMs),
  });
}

function saveContact(site: Site, contact: Omit<Contact, "workDir">): Promise<void> {
  site.contact = { ...contact, workDir: site.paths.workDir };
  return site.host.writeFile(runFiles.contact(site.paths.runDir), JSON.stringify(site.contact));
}

function logPathOf(site: Site, block: string): string {
  return posix.join(runFiles.block(site.paths.runDir, block), "job.log");
}

export function jobOf(site: Site, executor: Executor, { id, tag, walltimeMs }: BlockStatus): BlockJob {
  const { runDir, workDir, nodePath } = site.paths;
  if (site.firstLogs.size < FIRST_LOGS && !executor.provider.layout.onHost) site.firstLogs.add(logPathOf(site, id));
  return {
    tag,
    scriptPath: posix.join(runFiles.block(runDir, id), "job.sh"),
    logPath: logPathOf(site, id),
    workDir,
    managerCommand: [
      "bash",
      site.startPath,
      ...managerCommand(executor.nodePath ?? nodePath, site.managerPath, runDir, id),
    ],
    walltimeMs,
  };
}

/** `failed` says that the job ran and failed, as opposed to being cancelled, perhaps while it was queued. */
export async function readRemains(site: Site, block: string, failed = false): Promise<Remains> {
  const logPath = logPathOf(site, block);
  const [log, inProfile] = await Promise.all([
    site.host.readFile(logPath, { lastBytes: LOG_TAIL_BYTES }),
    site.host.readFile(profileMarkOf(logPath)),
  ]);
  const lines = Buffer.from(log ?? [])
    .toString()
    .trimEnd()
    .split("\n")
    .slice(-LOG_TAIL_LINES);
  if (inProfile?.length) lines.push(`[blockyard] ${PROFILE_DID_NOT_RETURN}`);
  else if (failed && !log) lines.push(`[blockyard] ${await onMissingLog(site)}`);
  return { logPath, logTail: lines.join("\n") };
}

/** A link may exist only on the host, as one in a home that the nodes lack does. Later jobs then go round it. */
async function onMissingLog(site: Site): Promise<string> {
  const { host, paths, managerPath, startPath } = site;
  const problem = `The job left no log, so its node probably does not have the folder ${paths.runDir}`;
  const logs = await Promise.all([...site.firstLogs].map((path) => host.readFile(path, { lastBytes: 1 })));
  if (logs.some(Boolean)) return `${problem}, though other nodes do`;
  const folders = [paths.runDir, paths.workDir, posix.dirname(managerPath)];
  const { stdout } = await host.run(["sh", "-c", 'for folder; do cd "$folder" && pwd -P; done', "sh", ...folders]);
  const [runDir, workDir, staged] = stdout.split("\n");
  if (!runDir || !workDir || !staged || runDir === paths.runDir) {
    return `${problem}. Work in a folder that the nodes share`;
  }
  site.paths = { ...paths, runDir, workDir };
  site.managerPath = posix.join(staged, posix.basename(managerPath));
  site.startPath = posix.join(staged, posix.basename(startPath));
  if (site.contact) await saveContact(site, site.contact);
  return `${problem}. Later jobs use the path without links, ${runDir}`;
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
