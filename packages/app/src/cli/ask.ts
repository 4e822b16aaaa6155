import { type ControlClient, connectToRun } from "@blockyard/runtime";
import { say } from "../view/text.js";

/** Gives nothing if the run is not live. Throws `RUN_LOCKED` if it is, and cannot be asked. */
export async function withLiveRun<T>(
  runDir: string,
  action: (client: ControlClient) => Promise<T>,
): Promise<T | undefined> {
  const client = await connectToRun(runDir, say);
  try {
    return client && (await action(client));
  } finally {
    client?.close();
  }
}
