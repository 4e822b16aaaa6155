import type { Selection } from "@blockyard/campaign";
import { hasCode } from "@blockyard/core";
import { bytesIn } from "@blockyard/hosts/ssh";
import { sshHostsOf } from "../transfers/hosts.js";
import { DeclaredInputs, loginsOf, type Project } from "./declared-files.js";

const LARGEST_SHOWN = 5;

/** What `run` would send to one SSH host. */
export interface UploadReport {
  readonly host: string;
  readonly files: number;
  readonly bytes: number;
  readonly unchanged: number;
  readonly largest: readonly { readonly path: string; readonly bytes: number }[];
  /** Whether the host was looked at. If not, this goes by what was last sent there. */
  readonly checked: boolean;
  readonly problems: readonly string[];
}

export async function planUploads(project: Project, selection: Selection, logIn: boolean): Promise<UploadReport[]> {
  const reports: UploadReport[] = [];
  for (const host of sshHostsOf(project.executors)) {
    const entries = loginsOf(project, host).flatMap(({ upload }) => upload);
    const declared = await DeclaredInputs.of(project, host)?.requestFor(selection);
    if (entries.length === 0 && !declared) continue;
    const [transfers, request] = [host.transfers(project.runFile.dir), { ...declared, entries }];
    const online = logIn
      ? await transfers.planUpload(request).catch((error: unknown) => {
          if (!hasCode(error, "HOST_UNREACHABLE")) throw error;
        })
      : undefined;
    const { moves, unchanged, unmatched, problems } = online ?? (await transfers.guessUpload(request));
    const largest = moves.toSorted((one, other) => other.size - one.size).slice(0, LARGEST_SHOWN);
    reports.push({
      host: host.name,
      files: moves.length,
      bytes: bytesIn(moves),
      unchanged,
      largest: largest.map(({ path, size }) => ({ path, bytes: size })),
      checked: online !== undefined,
      problems: [...unmatched.map((entry) => `nothing here matches ${entry}`), ...problems],
    });
  }
  return reports;
}
