import { invalidConfig } from "@blockyard/core";
import { readExecutors } from "../config/saved-executors.js";
import type { Line } from "./line.js";

type Transfers = Pick<Line, "upload" | "download">;

/** As much of a checked executor as matters here. */
interface Typed {
  readonly provider?: { readonly ssh?: Partial<Transfers> };
}

export const NO_SSH = "--upload and --download are for executors that are reached over SSH, and there are none";

/** As a run file would have them, with the line's transfers added. */
export function executorsOf({ upload, download }: Transfers, name = "local"): unknown {
  const typed = readExecutors(name, ".").typed as Readonly<Record<string, Typed>>;
  if (upload.length + download.length === 0) return typed;
  if (!Object.values(typed).some(({ provider }) => provider?.ssh)) throw invalidConfig(NO_SSH);
  return Object.fromEntries(
    Object.entries(typed).map(([key, executor]) => {
      const ssh = executor.provider?.ssh;
      if (!ssh) return [key, executor];
      const lists = { upload: [...(ssh.upload ?? []), ...upload], download: [...(ssh.download ?? []), ...download] };
      return [key, { ...executor, provider: { ...executor.provider, ssh: { ...ssh, ...lists } } }];
    }),
  );
}
