import { execFile } from "node:child_process";
import { promisify } from "node:util";
import { ENV, systemEnvironment } from "../../workers/system-tools.js";
import { ALL_DIVIDED, DECLINED, MOST_ORPHAN_CHARACTERS } from "./driver.js";
import SOURCE from "./spawner.py" with { type: "text" };

const ISOLATED = ["-I", "-S", "-c"];
/** One that is slower than this to start is on a shared file system, and not worth having. */
export const SPAWNER_START_MS = 3000;

let python: Promise<string | undefined> | undefined;

/** The words that start `spawner.py`, if the node has a Python for it. */
export async function spawnerCommand(halfDivider: string, orphans: string): Promise<string[] | undefined> {
  python ??= findPython().catch(() => undefined);
  const program = await python;
  const numbers = [MOST_ORPHAN_CHARACTERS, ALL_DIVIDED, DECLINED].map(String);
  return program ? [program, ...ISOLATED, SOURCE, halfDivider, orphans, ...numbers] : undefined;
}

/** For this whole manager, once a spawner has cost a worker its shell. The same would likely happen again. */
export function giveUpSpawners(): void {
  python = Promise.resolve(undefined);
}

async function findPython(): Promise<string> {
  const trial = "import os, select, signal, sys; os.posix_spawn; print(sys.executable)";
  const options = { env: systemEnvironment(), signal: AbortSignal.timeout(SPAWNER_START_MS) };
  return (await promisify(execFile)(ENV, ["python3", ...ISOLATED, trial], options)).stdout.trim();
}
