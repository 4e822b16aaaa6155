import { spawn } from "node:child_process";
import { once } from "node:events";
import { ownNode } from "@blockyard/hosts/system";

const CHECK_TIMEOUT_MS = 20_000;

let words: string[] = [process.execPath];

/**
 * A call is a task too: its add-ons need the tasks' library path, which is read only as a process starts, and it may
 * need their NODE_OPTIONS. So its worker goes without them only where Node cannot start with them.
 */
export async function chooseNodeForCalls(managerPath: string): Promise<void> {
  if (ownNode().length === 1) return;
  const options = { stdio: "ignore", timeout: CHECK_TIMEOUT_MS, killSignal: "SIGKILL" } as const;
  const [code] = await once(spawn(process.execPath, [managerPath, "--check"], options), "exit").catch(() => []);
  if (code !== 0) words = ownNode();
}

/** The words that start the Node of a worker that runs JavaScript calls. */
export function nodeForCalls(): readonly string[] {
  return words;
}
