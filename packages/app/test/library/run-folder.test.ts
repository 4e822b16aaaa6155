import { existsSync, readdirSync, statSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { BlockyardError } from "@blockyard/core";
import { expect, test } from "vitest";
import { tempDir } from "../../../../tests/helpers.js";
import { runOptionsFields, wireExecutors } from "../../src/config/executors.js";
import { RunFolder } from "../../src/library/run-folder.js";

function folderFor(provider: object, workDir: string, runDir?: string): Promise<RunFolder> {
  return RunFolder.open(runDir, workDir, wireExecutors(runOptionsFields.executors.parse({ one: { provider } })));
}

test.each([
  [{ type: "local" }, "temporary"],
  [{ type: "slurm", ssh: { host: "login" } }, "temporary"],
  [{ type: "slurm" }, "shared"],
])("%j gets a private %s folder, which leaves no trace", async (provider, kind) => {
  const workDir = tempDir();
  const folder = await folderFor(provider, workDir);
  expect(dirname(folder.path)).toBe(kind === "shared" ? join(workDir, ".blockyard") : tmpdir());
  expect(statSync(folder.path).mode & 0o777).toBe(0o700);
  folder.keepIfNamed(new BlockyardError("TASK_FAILED", "names no file"));
  await folder.removeUnlessKept();
  expect(existsSync(folder.path)).toBe(false);
  expect(readdirSync(workDir)).toEqual([]);
});

test("a folder stays if an error points into it, or if the user chose it", async () => {
  const workDir = tempDir({ "mine/notes": "" });
  const named = await folderFor({ type: "slurm" }, workDir);
  named.keepIfNamed(new BlockyardError("BLOCK_FAILED", `See ${named.path}/blocks/1/job.log`));
  for (const folder of [named, await folderFor({ type: "local" }, workDir, join(workDir, "mine"))]) {
    await folder.removeUnlessKept();
    expect(existsSync(folder.path)).toBe(true);
  }
});
