import { mkdir, open } from "node:fs/promises";
import { dirname, resolve } from "node:path";
import { BlockyardError, messageOf } from "@blockyard/core";
import type { Output, Surroundings } from "@blockyard/core/protocol";
import { textOfEnd } from "./capture.js";

const FAILURE_TAIL_BYTES = 8192;

/** The absolute paths of a task's surroundings. */
export type Paths = Pick<Surroundings, "cwd" | "stdout" | "stderr">;

export function resolvePaths({ cwd, stdout, stderr }: Surroundings, workDir: string): Paths {
  const absolute = (path?: string): string | undefined => (path === undefined ? path : resolve(workDir, path));
  return { cwd: absolute(cwd), stdout: absolute(stdout), stderr: absolute(stderr) };
}

/** The variables that can differ between two tasks of one worker. */
export function taskVariables(name: string, attempt: number, memory: string): Record<string, string> {
  return { BLOCKYARD_TASK: name, BLOCKYARD_ATTEMPT: String(attempt), BLOCKYARD_MEMORY_MB: memory };
}

export async function makeFolders({ cwd, stdout, stderr }: Paths): Promise<void> {
  for (const folder of new Set([cwd, stdout && dirname(stdout), stderr && dirname(stderr)])) {
    if (!folder) continue;
    await mkdir(folder, { recursive: true }).catch((error: unknown) => {
      throw new BlockyardError("TASK_FAILED", `Could not make the folder ${folder}: ${messageOf(error)}`);
    });
  }
}

/** Names the files that took the streams. A failure also brings the end of its errors, for the message. */
export async function withFiles(output: Output, { stdout, stderr }: Paths, failed: boolean): Promise<Output> {
  return {
    ...output,
    ...(stdout && { stdoutFile: stdout }),
    ...(stderr && { stderrFile: stderr, stderr: (failed ? await readTail(stderr) : "") + output.stderr }),
  };
}

async function readTail(path: string): Promise<string> {
  // Opened for writing too, since that does not block if the path is a named pipe.
  const file = await open(path, "r+").catch(() => undefined);
  if (!file) return "";
  try {
    const { size } = await file.stat();
    const length = Math.min(size, FAILURE_TAIL_BYTES);
    return length === 0 ? "" : textOfEnd((await file.read(Buffer.alloc(length), 0, length, size - length)).buffer);
  } catch {
    return "";
  } finally {
    await file.close();
  }
}
