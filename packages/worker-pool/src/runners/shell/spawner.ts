import { execFile } from "node:child_process";
import { promisify } from "node:util";
import { ENV, systemEnvironment } from "../../workers/system-tools.js";
import { ALL_DIVIDED, DECLINED } from "./driver.js";
import SOURCE from "./spawner.py" with { type: "text" };

const ISOLATED = ["-I", "-S", "-c"];
/** One that is slower than this to start is on a shared file system, and not worth having. */
const START_MS = 1000;

let python: Promise<string | undefined> | undefined;

/** The words that start `spawner.py`, if the node has a Python for it. Bash can only fork, which costs a third more. */
export async function spawnerCommand(halfDivider: string, orphans: string): Promise<string[] | undefined> {
  python ??= findPython().catch(() => undefined);
  const program = await python;
  return program ? [program, ...ISOLATED, SOURCE, halfDivider, orphans, `${ALL_DIVIDED}`, `${DECLINED}`] : undefined;
}

async function findPython(): Promise<string> {
  const trial = "import os, select, signal, sys; os.posix_spawnp; print(sys.executable)";
  const options = { env: systemEnvironment(), signal: AbortSignal.timeout(START_MS) };
  return (await promisify(execFile)(ENV, ["python3", ...ISOLATED, trial], options)).stdout.trim();
}
