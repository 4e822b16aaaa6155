// A line that is sent to a run on an SSH host copies files as a run of its own would: before it starts, and at its end.
import { posix, relative } from "node:path";
import { BlockyardError, invalidConfig } from "@blockyard/core";
import { checkUploads, type SourceState, type SshHost } from "@blockyard/hosts/ssh";
import { NO_SSH } from "./executors.js";
import type { Line, LineEnd } from "./line.js";

interface Copying {
  readonly hosts: readonly SshHost[];
  /** The run's folder here. */
  readonly localDir: string;
  /** The terminal's, as a path from there. */
  readonly folder: string;
  readonly line: Line;
  /** Of a run that is not open in this process. */
  readonly runId?: string;
  readonly signal?: AbortSignal;
}

/** Only the run's folder has a counterpart on the host. */
export function folderWithin(localDir: string, dir: string): string {
  const folder = relative(localDir, dir) || ".";
  if (!/^\.\.(\/|$)/.test(folder)) return folder;
  throw invalidConfig(`The run works over SSH, so it takes work only from ${localDir} and the folders in it. Go there`);
}

export async function withTransfers(copying: Copying, work: () => Promise<LineEnd>): Promise<LineEnd> {
  const { hosts, localDir, folder, line, runId, signal } = copying;
  if (hosts.length === 0 && line.upload.length + line.download.length > 0) throw invalidConfig(NO_SSH);
  const start = folder.replace(/[\\*?[\]{}()!]/g, "\\$&");
  const entriesFor = (host: SshHost, way: "upload" | "download"): string[] => [
    ...host.options[way],
    ...line[way].map((entry) => {
      const [, negation = "", path = ""] = /^(!?)(.*)$/s.exec(entry) ?? [];
      const joined = posix.join(start, path);
      if (!/^[/~]/.test(path) && !/^\.\.(\/|$)/.test(joined)) return negation + joined;
      throw invalidConfig(`--${way} ${entry} leaves ${localDir}. Give a relative path inside it`);
    }),
  ];
  const lists = hosts.map((host) => ({ host, up: entriesFor(host, "upload"), down: entriesFor(host, "download") }));
  for (const { host, up } of lists.filter(({ up }) => up.length > 0)) {
    await checkUploads({ ...host.options, upload: up }, localDir);
    await host.transfers(localDir).upload({ entries: up, signal });
  }
  const end = await work();
  // Other lines share the folder, so a failure here does not show whose a file is.
  const stateOf = (): SourceState => (end.tasks.failed + end.tasks.cancelled > 0 ? "unsure" : "good");
  try {
    for (const { host, down } of lists.filter(({ down }) => down.length > 0)) {
      const { unmatched } = await host.transfers(localDir).download({ entries: down, runId, signal, stateOf });
      const own = unmatched.filter((entry) => !host.options.download.includes(entry));
      if (own.length > 0)
        throw new BlockyardError("STAGING_FAILED", `Nothing on ${host.name} matches ${own.join(", ")}`);
    }
    return end;
  } catch (error) {
    if (!(error instanceof BlockyardError)) throw error;
    return { ...end, fault: end.fault ?? { code: error.code, message: error.message } };
  }
}
