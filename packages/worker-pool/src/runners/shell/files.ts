import { mkdir, rm, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { BlockyardError, messageOf } from "@blockyard/core";
import { type CommandWork, runFiles } from "@blockyard/core/protocol";
import type { ManagerContext } from "../../workers/context.js";
import { checkName, type Variables } from "./request.js";

/** Saves a command's `files` where all the nodes of its block can read them. Gives their paths by variable name. */
export async function saveFiles(files: NonNullable<CommandWork["files"]>, context: ManagerContext): Promise<Variables> {
  const folder = join(runFiles.block(context.runDir, context.block), "files");
  const prefix = context.uniqueName();
  const paths = Object.fromEntries(Object.keys(files).map((key) => [key, join(folder, `${prefix}-${checkName(key)}`)]));
  try {
    await mkdir(folder, { recursive: true });
    const lineOf = (path: string): string => `${path.startsWith("/") ? "" : `${context.workDir}/`}${path}\n`;
    for (const [name, content] of Object.entries(files)) {
      const parts =
        typeof content === "string"
          ? [content]
          : "parts" in content
            ? content.parts
            : [content.paths.map(lineOf).join("")];
      const read = parts.map((part) => (typeof part === "string" ? part : context.shared.read(part)));
      await writeFile(paths[name] as string, await Promise.all(read));
    }
    return paths;
  } catch (error) {
    await removeFiles(paths);
    throw new BlockyardError("TASK_FAILED", `Could not save the task's files in ${folder}: ${messageOf(error)}`);
  }
}

export async function removeFiles(paths: Variables): Promise<void> {
  await Promise.allSettled(Object.values(paths).map((path) => rm(path)));
}
