import { join } from "node:path";
import type { Campaign, Group } from "@blockyard/campaign";
import { tempDir } from "../../../../tests/helpers.js";
import { wireExecutors } from "../../src/config/executors.js";
import { loadCampaign } from "../../src/run-file/campaign.js";
import { loadRunFile } from "../../src/run-file/load.js";

export type Files = Record<string, string | Uint8Array>;

export async function campaignAt(path: string): Promise<Campaign> {
  const runFile = loadRunFile(path);
  const executors = wireExecutors(runFile.options.executors);
  return loadCampaign(runFile, { runDir: join(runFile.dir, "state"), executors });
}

/** The campaign of a run file with these lines under `tasks`. */
export function campaignOf(tasks: string, files: Files = {}): Promise<Campaign> {
  const text = `tasks:\n${tasks.replace(/^\n/, "").replace(/^/gm, "  ")}`;
  return campaignAt(join(tempDir({ "run.yaml": text, ...files }), "run.yaml"));
}

export function eachRow<T>(group: Group | undefined, read: (row: number, group: Group) => T): T[] {
  if (!group) throw new Error("There is no such group");
  return Array.from({ length: group.rows.count }, (_, row) => read(row, group));
}

export function parametersOf(group: Group | undefined): object[] {
  return eachRow(group, (row, { rows }) => rows.parameters(row));
}

export function keysOf(group: Group | undefined): string[] {
  return eachRow(group, (row, { keyOf }) => keyOf(row));
}
