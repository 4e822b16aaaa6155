import { randomBytes } from "node:crypto";
import { readFile } from "node:fs/promises";
import { posix } from "node:path";
import { invalidConfig } from "@blockyard/core";
import type { BlockStatus, Executor, Remains } from "@blockyard/core/engine";
import { type Contact, type Endpoint, managerCommand, runFiles } from "@blockyard/core/protocol";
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
export interface OpenHost {
  readonly host: RunHost;
  readonly runId: string;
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
export async function openHost(host: RunHost, options: CoordinatorOptions, runId: string): Promise<OpenHost> {
  const local = { runId, runDir: options.runDir, workDir: options.workDir };
  if (options.record) host.guardAgainstCopies?.(local);
  const paths = await host.open(local);
  const keyPath = runFiles.key(paths.runDir);
  const start = startNodeScript(paths.nodePath, paths.nodeAliases ?? [], paths.nodeLibraryPath ?? "");
  const [managerPath, startPath, stored] = await Promise.all([
    readFile(options.managerPath).then((bundle) => host.stage("manager.mjs", bundle)),
    host.stage("start-node.sh", start),
    options.record?.earlierBlocks.length ? host.readFile(keyPath) : undefined,
  ]);
  if (managerPath.includes("\\")) {
    const problem = `Node.js cannot load a program from ${posix.dirname(managerPath)}, whose path has a backslash`;
    throw invalidConfig(`${problem}. Rename the folder, or choose another run directory or \`workdir\``);
  }
  const key = stored ? Buffer.from(Buffer.from(stored).toString(), "hex") : randomBytes(KEY_BYTES);
  if (!stored) await host.writeFile(keyPath, key.toString("hex"), { mode: 0o600 });
  const executors = options.executors.filter((executor) => executor.host === host);
  return { host, runId, executors, paths, managerPath, startPath, key, firstLogs: new Set() };
}

export function writeContact(
  opened: OpenHost,
  options: CoordinatorOptions,
  endpoints: readonly Endpoint[],
): Promise<void> {
  const { record, leaseMs, heartbeatTimeoutMs } = options;
  // A manager that gives up first leaves the addresses that it tried in its log, for the block's error to show.
  const patienceMs = Math.min(...opened.executors.map(({ scaling }) => scaling.startupTimeout)) / 2;
  return saveContact(opened, {
    endpoints,
    resumable: record !== undefined,
    leaseMs,
    heartbeatTimeoutMs,
    firstContactMs: Math.min(leaseMs, patienceMs),
  });
}

function saveContact(opened: OpenHost, contact: Omit<Contact, "workDir">): Promise<void> {
  opened.contact = { ...contact, workDir: opened.paths.workDir };
  return opened.host.writeFile(runFiles.contact(opened.paths.runDir), JSON.stringify(opened.contact));
}

function logPathOf(opened: OpenHost, block: string): string {
  return posix.join(runFiles.block(opened.paths.runDir, block), "job.log");
}

export function jobOf(opened: OpenHost, executor: Executor, { id, tag, nodes, walltimeMs }: BlockStatus): BlockJob {
  const { runDir, workDir, nodePath } = opened.paths;
  if (opened.firstLogs.size < FIRST_LOGS && !executor.provider.layout.onHost)
    opened.firstLogs.add(logPathOf(opened, id));
  const command = managerCommand(executor.nodePath ?? nodePath, opened.managerPath, runDir, id);
  return {
    tag,
    scriptPath: posix.join(runFiles.block(runDir, id), "job.sh"),
    logPath: logPathOf(opened, id),
    workDir,
    // A user's provider may rely on Node being the first word, as when it swaps in the one of its container.
    managerCommand: executor.isCustom ? command : ["bash", opened.startPath, ...command],
    nodes,
    walltimeMs,
  };
}

/** `failed` says that the job ran and failed, as opposed to being cancelled, perhaps while it was queued. */
export async function readRemains(opened: OpenHost, block: string, failed = false): Promise<Remains> {
  const logPath = logPathOf(opened, block);
  const [log, inProfile] = await Promise.all([
    opened.host.readFile(logPath, { lastBytes: LOG_TAIL_BYTES }),
    opened.host.readFile(profileMarkOf(logPath)),
  ]);
  const lines = Buffer.from(log ?? [])
    .toString()
    .trimEnd()
    .split("\n")
    .slice(-LOG_TAIL_LINES);
  if (inProfile?.length) lines.push(`[blockyard] ${PROFILE_DID_NOT_RETURN}`);
  else if (failed && !log) lines.push(`[blockyard] ${await onMissingLog(opened)}`);
  else if (lines.some((line) => line.includes("has no Node.js at "))) lines.push(...(await onMissingNode(opened)));
  return { logPath, logTail: lines.join("\n") };
}

/** A link may exist only on the host, as one in a home that the nodes lack does. Later jobs then go round it. */
async function onMissingLog(opened: OpenHost): Promise<string> {
  const { host, paths, managerPath, startPath } = opened;
  const problem = `The job left no log, so its node probably does not have the folder ${paths.runDir}`;
  const logs = await Promise.all([...opened.firstLogs].map((path) => host.readFile(path, { lastBytes: 1 })));
  if (logs.some(Boolean)) return `${problem}, though other nodes do`;
  const folders = [paths.runDir, paths.workDir, posix.dirname(managerPath)];
  const { stdout } = await host.run(["sh", "-c", 'for folder; do cd "$folder" && pwd -P; done', "sh", ...folders]);
  const [runDir, workDir, staged] = stdout.split("\n");
  if (!runDir || !workDir || !staged || runDir === paths.runDir) {
    return `${problem}. Work in a folder that the nodes share`;
  }
  opened.paths = { ...paths, runDir, workDir };
  opened.managerPath = posix.join(staged, posix.basename(managerPath));
  opened.startPath = posix.join(staged, posix.basename(startPath));
  if (opened.contact) await saveContact(opened, opened.contact);
  return `${problem}. Later jobs use the path without links, ${runDir}`;
}

/** A Node.js that was shipped lies in the account's home, which some sites keep from their compute nodes. */
async function onMissingNode(opened: OpenHost): Promise<string[]> {
  const { nodePath, workDir } = opened.paths;
  const name = /\/blockyard\/(node-v[^/]+\/node)$/.exec(nodePath)?.[1];
  if (!name) return [];
  const copy = posix.join(workDir, ".blockyard", name);
  const script = 'mkdir -p "${2%/*}" && cp "$1" "$2.$$" && mv -f "$2.$$" "$2" || { rm -f "$2.$$"; false; }';
  if ((await opened.host.run(["sh", "-c", script, "sh", nodePath, copy])).exitCode !== 0) return [];
  opened.paths = { ...opened.paths, nodePath: copy };
  return [`[blockyard] Later jobs use a copy of it, ${copy}`];
}
