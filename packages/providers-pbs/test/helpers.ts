import { mkdtempSync, realpathSync, rmSync } from "node:fs";
import { homedir } from "node:os";
import { join } from "node:path";
import { workersSchema } from "@blockyard/core/config/workers";
import type { CommandResult, Host } from "@blockyard/core/hosts/host";
import { LocalHost } from "@blockyard/core/hosts/local";
import type { BlockJob, Provider } from "@blockyard/core/providers/provider";
import { onTestFinished } from "vitest";
import { pbsProvider, pbsSchema } from "../src/provider.js";
import { type StandInConfig, standInPbs } from "./stand-in.js";

/** The PBS on PATH is used instead of the stand-in. docs/pbs.md says what it must have. */
export const realPbs: boolean = process.env.BLOCKYARD_TEST_PBS === "real";

/** Makes a PBS available for one test, and gives an empty folder that its nodes can see. */
export function usePbs(config?: StandInConfig): string {
  const folder = realpathSync(mkdtempSync(join(realPbs ? homedir() : standInPbs(config).home, "blockyard-test-")));
  if (realPbs) onTestFinished(() => rmSync(folder, { recursive: true, force: true, maxRetries: 5 }));
  return folder;
}

export function pbs(options: object = {}, workers: object = {}): Provider {
  return pbsProvider(pbsSchema.parse({ type: "pbs", ...options }), workersSchema.parse(workers));
}

/** A host whose commands get the given answers. */
export function answering(answer: (argv: readonly string[]) => CommandResult): { host: Host; calls: string[][] } {
  const calls: string[][] = [];
  const host = new LocalHost();
  host.run = async (argv) => {
    calls.push([...argv]);
    return answer(argv);
  };
  return { host, calls };
}

export function jobIn(folder: string, managerCommand: readonly string[] = ["node", "manager.mjs"]): BlockJob {
  const paths = { scriptPath: join(folder, "job.sh"), logPath: join(folder, "job.log"), workDir: folder };
  return { tag: "blockyard-test", ...paths, managerCommand };
}
