import { closeSync, existsSync, openSync, statSync } from "node:fs";
import { basename, dirname, join, posix, resolve } from "node:path";
import { formatDuration, invalidConfig, shortJobId } from "@blockyard/core";
import { runFiles, STREAMS, type StreamName } from "@blockyard/core/protocol";
import { downloadsIn } from "@blockyard/hosts/ssh";
import { readTail, unlessMissing } from "@blockyard/hosts/system";
import { type History, readAt, readHistory, scanLines, type TaskEntry } from "@blockyard/journal";
import { hasRecordedExecutor, withRecordedExecutor } from "../runs/recorded.js";
import { localTime, oneLine, say } from "./text.js";

const CHUNK_BYTES = 1 << 20;
/** Under a heading, a file of the user's own is shown only this far back. */
export const FILE_TAIL_BYTES: number = 16 << 10;
const BLOCK_LOG_BYTES = 8 << 20;
/** In pino's numbering. */
const WARNING_LEVEL = 40;
const LOSSES = {
  cut: "the output store was at its cap, so only the end was kept",
  missing: "its captured output has been deleted",
};

interface Places {
  readonly workDir: string;
  readonly runDir: string;
  /** Where a file of an SSH host was put here, if it has been downloaded since then. */
  downloaded?(path: string, sinceMs: number): string | undefined;
  /** Whether the task ran on this machine's files. */
  isLocal?(entry: TaskEntry): boolean;
}

export function* fileChunks(path: string, from: number, to: number): Generator<Buffer> {
  const fd = openSync(path, "r");
  try {
    for (let at = from; at < to; at += CHUNK_BYTES) yield readAt(fd, at, Math.min(CHUNK_BYTES, to - at));
  } finally {
    closeSync(fd);
  }
}

/** A stream is in the store, or in a file that is on this machine unless the task ran over SSH. */
function locate(
  entry: TaskEntry,
  stream: StreamName,
  { workDir, runDir, downloaded, isLocal }: Places,
): { text: string; name?: string; path: string; size?: number; absence?: string } {
  const name = entry.output?.[`${stream}File`];
  const text = entry.output?.[stream] ?? "";
  const recorded = resolve(workDir, name ?? "");
  // A long stream goes with its run directory when that is moved, or set aside by --fresh.
  const overflow = runFiles.overflow(runDir);
  const moved = basename(dirname(recorded)) === basename(overflow) ? [join(overflow, basename(recorded))] : [];
  const copy = name === undefined || isLocal?.(entry) ? undefined : downloaded?.(name, entry.endedAtMs);
  for (const path of name === undefined ? [] : [copy ?? recorded, ...moved]) {
    // A cluster's path may lead into a folder here that we cannot open, which `statSync` alone would throw for.
    const stat = existsSync(path) ? statSync(path) : undefined;
    if (stat?.isFile()) return { text, name: path === recorded ? name : path, path, size: stat.size };
  }
  // Outside the project, it may be on a node's own disk.
  const wasHere =
    copy !== undefined || (isLocal?.(entry) && [workDir, runDir].some((dir) => recorded.startsWith(`${dir}/`)));
  return { text, name: copy ?? name, path: recorded, absence: wasHere ? "has been deleted" : "is not on this machine" };
}

type Headed = Pick<TaskEntry, "key" | "attempts" | "ms" | "node" | "block"> & { readonly state: string };

export function heading({ key, state, attempts, ms, node, block }: Headed): string {
  const tries = attempts > 1 ? `, attempt ${attempts}` : "";
  const where = node === undefined ? "" : ` on ${node} (block ${block}${tries})`;
  return oneLine(
    `${key}: ${state}${attempts > 0 ? ` ${state === "running" ? "for" : "after"} ${formatDuration(ms)}` : ""}${where}`,
    1000,
  );
}

export function placesOf({ runDir, starts, submitters }: History): Places {
  const workDir = starts.at(-1)?.work_dir ?? ".";
  // A run that was detached has its host's folder on record.
  const projectDir = basename(dirname(runDir)) === ".blockyard" ? dirname(dirname(runDir)) : workDir;
  const isLocal = ({ block = "", executor = "" }: TaskEntry): boolean => {
    const start = submitters.get(block);
    const executors = start?.executors as Record<string, { provider?: { ssh?: unknown } } | undefined> | undefined;
    // A run that was detached to a host has left no executors on record.
    return (start?.file ?? executors) !== undefined && !executors?.[executor]?.provider?.ssh;
  };
  return { workDir, runDir, isLocal, downloaded: downloadsIn(projectDir) };
}

/** With `only`, that stream whole and nothing else. */
export function* taskLog(entry: TaskEntry, places: Places, only?: StreamName): Generator<string | Buffer> {
  const loss = entry.outputLoss && LOSSES[entry.outputLoss];
  if (only) {
    const { text, name, path, size, absence } = locate(entry, only, places);
    const gap = name !== undefined && size === undefined ? `its whole ${only} is in ${name}, which ${absence}` : loss;
    if (gap && size === undefined) say(oneLine(`${entry.key}: ${gap}`, 1000));
    yield* size === undefined ? [text] : fileChunks(path, 0, size);
    return;
  }
  yield `==> ${heading(entry)}\n`;
  if (entry.error) yield `${entry.error.message}\n`;
  if (entry.error?.stack) yield `${entry.error.stack}\n`;
  if (loss) yield `(${loss})\n`;
  for (const stream of STREAMS) {
    const { text, name, path, size, absence } = locate(entry, stream, places);
    const from = Math.max(0, (size ?? 0) - FILE_TAIL_BYTES);
    const shown = size === undefined ? text : Buffer.concat([...fileChunks(path, from, size)]).toString();
    const absent = size === undefined ? `, which ${absence}` : "";
    const source = name === undefined ? "" : `, ${from > 0 ? "the end of" : "in"} ${oneLine(name, 1000)}${absent}`;
    if (shown || source) yield `--- ${stream}${source}\n${shown}${shown === "" || shown.endsWith("\n") ? "" : "\n"}`;
  }
  yield "\n";
}

function readableLogLine(line: string): string {
  try {
    const { time, msg, level, pid: _pid, hostname: _hostname, ...facts } = JSON.parse(line);
    const job = facts.block?.jobId && shortJobId(facts.block.jobId);
    const plain = Object.entries({
      ...facts,
      job,
      reason: facts.block?.reason ?? facts.reason,
      error: facts.err?.message,
    }).filter(([, value]) => value !== undefined && typeof value !== "object");
    const details = plain.map(([name, value]) => `${name}=${value}`).join(" ");
    return [localTime(time), level >= WARNING_LEVEL ? "!" : "", msg, details].filter(Boolean).join("  ");
  } catch {
    return line;
  }
}

export function coordinatorLog(path: string): string[] {
  const lines: string[] = [];
  scanLines(path, 0, (line) => lines.push(`${readableLogLine(line)}\n`));
  return lines;
}

/** From the run directory here, where a detached run's logs are also brought, or else through the block's host. */
export async function blockLog(runDir: string, id: string): Promise<Buffer> {
  const history = readHistory(runDir);
  const block = history.blocks.get(id);
  if (!block) {
    const known = [...history.blocks.keys()].slice(-20).join(", ") || "none";
    throw invalidConfig(`This run has no block ${id}. Its latest are: ${known}`);
  }
  const pathIn = (folder: string): string => posix.join(runFiles.block(folder, id), "job.log");
  const here = await unlessMissing(readTail(pathIn(runDir), BLOCK_LOG_BYTES));
  if (here) return Buffer.from(here);
  if (!hasRecordedExecutor(history, block)) {
    say(`There is no ${pathIn(runDir)}, and the journal does not say where else block ${id} ran`);
    return Buffer.alloc(0);
  }
  return withRecordedExecutor(history, block, undefined, async ({ host }, paths) => {
    const bytes = await host.readFile(pathIn(paths.runDir), { lastBytes: BLOCK_LOG_BYTES });
    if (!bytes) say(`Block ${id} has written nothing to ${pathIn(paths.runDir)}`);
    return Buffer.from(bytes ?? []);
  });
}
