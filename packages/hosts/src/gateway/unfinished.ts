import { readdir, realpath } from "node:fs/promises";
import { join, relative } from "node:path";
import { unlessMissing } from "../files.js";
import { unfinishedOutputs } from "../stamps/outputs.js";
import { coverOf } from "../transfer/selection.js";
import type { Scan } from "../transfer/tree.js";

/** An output has its name while it is being written. Asked after the scan, so that what was begun meanwhile counts. */
export async function withoutUnfinished(scan: Scan, workDir: string, runId: string | null): Promise<Scan> {
  if (runId === null) return scan;
  const runs = join(workDir, ".blockyard", "runs");
  const names = ((await unlessMissing(readdir(runs))) ?? []).filter((name) => name.startsWith(`${runId}-`));
  const outputs = (await Promise.all(names.map((name) => unfinishedOutputs(join(runs, name))))).flat();
  if (outputs.length === 0) return scan;
  const roots = [workDir, await realpath(workDir)];
  const isUnfinished = coverOf(outputs.flatMap((output) => roots.map((root) => relative(root, output))));
  const unfinished = scan.files.map(({ path }) => path).filter(isUnfinished);
  return { ...scan, files: scan.files.filter(({ path }) => !isUnfinished(path)), unfinished };
}
