import { BlockyardError, invalidConfig } from "@blockyard/core";
import { parseConfig } from "@blockyard/core/config";
import type { Executor } from "@blockyard/core/engine";
import { sshSchema } from "@blockyard/core/providers";
import type { SourceState } from "@blockyard/hosts/ssh";
import * as z from "zod";
import { abortSignalSchema } from "../config/abort-signal.js";
import { sshHostsOf } from "../transfers/hosts.js";
import type { TransferOptions, TransferResult, Yard } from "./types.js";

const argumentsSchema = z.strictObject({
  paths: sshSchema.shape.upload.unwrap().optional(),
  executor: z.string().optional(),
  signal: abortSignalSchema.optional(),
});

export function transferMethods(
  executors: readonly Executor[],
  localDir: string,
  checkOpen: () => void,
  countSetbacks: () => number,
): Pick<Yard, "upload" | "download"> {
  /** By download, how many tasks had failed when it was last made. A later one may have written the files. */
  const setbacksAt = new Map<string, number>();

  async function transfer(
    way: "upload" | "download",
    paths: unknown,
    options?: TransferOptions,
  ): Promise<TransferResult> {
    checkOpen();
    const given = { ...options, paths: typeof paths === "string" ? [paths] : paths };
    const { paths: entries, executor, signal } = parseConfig(argumentsSchema, given, { keys: "camel" });
    const chosen = executors.filter(({ name }) => name === (executor ?? name));
    if (chosen.length === 0) {
      throw invalidConfig(
        `There is no executor ${executor}. Name one of: ${executors.map(({ name }) => name).join(", ")}`,
      );
    }
    const hosts = sshHostsOf(chosen);
    const [key, setbacks] = [JSON.stringify([way, entries, executor]), way === "download" ? countSetbacks() : 0];
    const stateOf = (): SourceState => (setbacks > (setbacksAt.get(key) ?? 0) ? "unsure" : "good");
    // All are begun at once, so that `close` waits for them.
    const reports = await Promise.all(
      hosts.map((host) => host.transfers(localDir)[way]({ entries, signal, stateOf, quiet: true })),
    );
    if (setbacks > 0) setbacksAt.set(key, setbacks);
    const lacking = reports[0]?.unmatched.find((entry) => reports.every(({ unmatched }) => unmatched.includes(entry)));
    if (entries && lacking !== undefined) {
      const place = way === "upload" ? localDir : `the workdir on ${hosts.map(({ name }) => name).join(" or ")}`;
      const message = `Nothing in ${place} matches ${lacking}, or it is excluded. Check the path`;
      throw new BlockyardError("STAGING_FAILED", message);
    }
    const sum = (key: keyof TransferResult): number => reports.reduce((total, report) => total + report[key], 0);
    return { files: sum("files"), bytes: sum("bytes"), unchanged: sum("unchanged") };
  }
  return {
    upload: (paths, options) => transfer("upload", paths, options),
    download: (paths, options) => transfer("download", paths, options),
  };
}
