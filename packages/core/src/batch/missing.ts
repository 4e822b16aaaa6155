import { BlockyardError, hasCode } from "../errors.js";

/** Gives `undefined` if the command that `running` runs does not exist. Sites hide those that users can do without. */
export async function ifInstalled<T>(running: Promise<T>): Promise<T | undefined> {
  try {
    return await running;
  } catch (error) {
    if (hasCode(error, "COMMAND_NOT_FOUND")) return undefined;
    throw error;
  }
}

/** Says what to do if the command that `running` runs turns out not to exist. */
export async function needingScheduler<T>(name: string, running: Promise<T>): Promise<T> {
  try {
    return await running;
  } catch (cause) {
    if (!hasCode(cause, "COMMAND_NOT_FOUND")) throw cause;
    const remedy = `Run this on a login node of the cluster, load its ${name} module, or add ssh to the provider`;
    throw new BlockyardError("COMMAND_NOT_FOUND", `${cause.message}. ${remedy}`, { cause });
  }
}
