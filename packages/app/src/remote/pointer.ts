import { readFileSync, rmSync } from "node:fs";
import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import { BlockyardError, messageOf } from "@blockyard/core";
import { sshSchema } from "@blockyard/core/providers";
import { replaceFile } from "@blockyard/hosts/system";
import { unlessMissingSync } from "@blockyard/journal";
import * as z from "zod";

const pointerSchema = z.object({
  ssh: sshSchema,
  nodePath: z.string().optional(),
  localDir: z.string(),
  /** The run's `--set`, which may say what tables a reload is to send. */
  set: z.record(z.string(), z.string()).optional(),
  /** Its `--executors`. */
  executors: z.string().optional(),
  /** On the host. */
  runDir: z.string(),
});

/** Says where a run has gone. While it is in a run directory, the journal beside it is only an old copy. */
export type Pointer = z.output<typeof pointerSchema>;

export function pointerPath(runDir: string): string {
  return join(runDir, "remote.json");
}

export function readPointer(runDir: string): Pointer | undefined {
  const path = pointerPath(runDir);
  const text = unlessMissingSync(() => readFileSync(path, "utf8"));
  try {
    return text === undefined ? undefined : pointerSchema.parse(JSON.parse(text));
  } catch (cause) {
    const problem = `${path} should say where this run was detached, but is damaged (${messageOf(cause)})`;
    throw new BlockyardError("JOURNAL_FAILED", `${problem}. End the run's jobs there, then remove the file`, { cause });
  }
}

export function writePointer(runDir: string, pointer: Pointer): Promise<void> {
  return replaceFile(pointerPath(runDir), (partial) => writeFile(partial, JSON.stringify(pointer, null, 2)));
}

export function removePointer(runDir: string): void {
  rmSync(pointerPath(runDir), { force: true });
}
