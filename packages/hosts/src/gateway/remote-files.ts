import type { Stamp } from "@blockyard/core/protocol";
import type { HostFiles } from "@blockyard/core/providers";
import type { GatewayClient } from "./client.js";

/** Bounds a message, and what is asked again after a lost link. */
const BATCH = 20_000;
/** An inventory may take 5 kB. */
const FOLDERS = 500;

type Ask = <T>(question: (gateway: GatewayClient, workDir: string) => Promise<T>) => Promise<T>;

/** The files behind a gateway. */
export function remoteFiles(ask: Ask): HostFiles {
  async function inBatches<I, O>(
    items: readonly I[],
    question: (gateway: GatewayClient, workDir: string, batch: readonly I[]) => Promise<O[]>,
    size = BATCH,
  ): Promise<O[]> {
    let answers: O[] = [];
    for (let from = 0; from < items.length; from += size) {
      const batch = items.slice(from, from + size);
      answers = answers.concat(await ask((gateway, workDir) => question(gateway, workDir, batch)));
    }
    return answers;
  }
  return {
    stamp: (requests) =>
      inBatches(requests, async (gateway, workDir, batch) =>
        (await gateway.call("changedStamps", workDir, batch)).map((stamp, index) => stamp ?? (batch[index] as Stamp)),
      ),
    missing: (paths) => inBatches(paths, (gateway, workDir, batch) => gateway.call("missing", workDir, batch)),
    depleted: (folders) =>
      inBatches(folders, (gateway, workDir, batch) => gateway.call("depleted", workDir, batch), FOLDERS),
    ages: (paths) => inBatches(paths, (gateway, workDir, batch) => gateway.call("ages", workDir, batch)),
    match: (patterns) => inBatches(patterns, (gateway, workDir, batch) => gateway.call("match", workDir, batch)),
  };
}
