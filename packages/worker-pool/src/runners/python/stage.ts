import { mkdir, mkdtemp, rename, rm, stat, writeFile } from "node:fs/promises";
import { basename, dirname, join } from "node:path";
import { BlockyardError, messageOf } from "@blockyard/core";
import type { Interpreter, PythonModule } from "@blockyard/core/protocol";
import { codeOf, contentHash } from "@blockyard/hosts/system";
import type { ManagerContext } from "../../workers/context.js";
import WORKER_SOURCE from "./worker.py" with { type: "text" };

const WORKER_FILE = "blockyard_worker.py";

let workerHash: string | undefined;
/** By folder. A node's workers all start at once. */
const underWay = new Map<string, Promise<void>>();

/** The words that start a worker, once `stageWorker` has resolved. */
export function workerCommand(interpreter: Interpreter, runDir: string): string[] {
  const { program = "python3", version = "" } = interpreter;
  return [program, join(folderOf(interpreter, runDir), WORKER_FILE), version];
}

/** Puts the worker and the user's modules in the run directory, in a folder that is named by what it holds. */
export function stageWorker(interpreter: Interpreter, context: ManagerContext): Promise<void> {
  const folder = folderOf(interpreter, context.runDir);
  const staged = underWay.get(folder) ?? stage(folder, interpreter, context).finally(() => underWay.delete(folder));
  underWay.set(folder, staged);
  return staged;
}

function folderOf({ modules }: Interpreter, runDir: string): string {
  workerHash ??= contentHash(WORKER_SOURCE);
  return join(runDir, "python", contentHash(`${workerHash} ${modules?.id}`));
}

async function stage(folder: string, { modules }: Interpreter, { shared }: ManagerContext): Promise<void> {
  const isThere = (): Promise<unknown> => stat(join(folder, WORKER_FILE)).catch(() => false);
  if (await isThere()) return;
  const listing = modules ? Buffer.from(await shared.read(modules)).toString() : "[]";
  const files = new Map([
    [WORKER_FILE, WORKER_SOURCE],
    ["modules.json", listing],
  ]);
  for (const { name, file, source } of JSON.parse(listing) as PythonModule[]) {
    const path = join("modules", ...name.split("."));
    files.set(basename(file) === "__init__.py" ? join(path, "__init__.py") : `${path}.py`, source);
  }
  let draft: string | undefined;
  try {
    await mkdir(dirname(folder), { recursive: true });
    draft = await mkdtemp(`${folder}-`);
    for (const [path, text] of files) {
      await mkdir(dirname(join(draft, path)), { recursive: true });
      await writeFile(join(draft, path), text);
    }
    await rename(draft, folder);
  } catch (error) {
    if (draft) await rm(draft, { recursive: true, force: true }).catch(() => {});
    // Another node was first.
    if (["ENOTEMPTY", "EEXIST"].includes(codeOf(error) ?? "") || (await isThere())) return;
    throw new BlockyardError("LOAD_FAILED", `Could not write the Python worker to ${folder}: ${messageOf(error)}`);
  }
}
