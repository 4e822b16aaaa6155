import { randomBytes } from "node:crypto";
import { mkdir, readdir, readFile } from "node:fs/promises";
import { join } from "node:path";
import type { Duplex } from "node:stream";
import { setTimeout as sleep } from "node:timers/promises";
import { BlockyardError, messageOf } from "@blockyard/core";
import { codeOf, nowMs, unlessMissing } from "@blockyard/hosts/system";
import { fateOf, type Holder, isLocked, readPublished, readTerm } from "@blockyard/journal";
import { dialCoordinator } from "../connection/tls.js";
import { ADDRESS_FILE, type ControlAddress, controlFolder } from "./address.js";
import { ControlClient } from "./client.js";
import { FolderStream } from "./folder-stream.js";
import { CALLER_PREFIX } from "./listener.js";
import { CONTROL_VERSION } from "./messages.js";

/** How long a process that holds the run gets to read its files and begin. */
const STARTING_MS = 30_000;
const POLL_MS = 100;

/**
 * Gives nothing if the run is not live. Throws `RUN_LOCKED` if it is and cannot be asked, with the cause and the
 * remedy. `onWait` is told why it is taking long.
 */
export async function connectToRun(
  runDir: string,
  onWait?: (message: string) => void,
): Promise<ControlClient | undefined> {
  const channel = await dialRun(runDir, onWait);
  return channel && new ControlClient(channel);
}

/** The stream that `connectToRun` puts a client on. */
export async function dialRun(runDir: string, onWait?: (message: string) => void): Promise<Duplex | undefined> {
  const untilMs = nowMs() + STARTING_MS;
  if (!(await isLocked(runDir))) return undefined;
  for (let looks = 0, begunLooks = 0; ; looks++, await sleep(POLL_MS)) {
    const { held, holder, number } = readTerm(runDir);
    const fate = holder && fateOf(holder);
    if (!held || fate === "dead") return undefined;
    if (fate === "paused") throw refusal(holder, "is suspended. Resume it with `fg` or `kill -CONT`");
    // A coordinator gives its address before its first snapshot, and takes it back just before it lets go.
    const begun = hasBegun(runDir, holder);
    const folder = controlFolder(runDir, number);
    try {
      const address = await readAddress(folder);
      if (address?.version === CONTROL_VERSION) return await dial(folder, address);
      if (address) throw refusal(holder, `is another release of Blockyard. Use that release, or ${RESTART}`);
    } catch (error) {
      if (error instanceof BlockyardError) throw error;
      if (!(await isLocked(runDir))) return undefined;
      if (codeOf(error) === "EACCES") throw refusal(holder, "takes requests only from the user who started it");
      throw refusal(holder, `could not be reached through ${folder} (${messageOf(error)}). Try again`);
    }
    if (begun && ++begunLooks > 10) {
      throw refusal(
        holder,
        `is an earlier release of Blockyard, which takes no requests. Let it finish, or ${RESTART}`,
      );
    }
    if (nowMs() > untilMs) throw refusal(holder, "is still starting. Try again in a while");
    if (looks === 20) onWait?.("Waiting for the run to start");
  }
}

const RESTART = "`cancel` it and `run` it again, which keeps the finished tasks";

function refusal(holder: Holder | undefined, problem: string): BlockyardError {
  const who = holder ? `process ${holder.pid} on ${holder.host}` : "its coordinator";
  return new BlockyardError("RUN_LOCKED", `The run is live, but ${who} ${problem}`);
}

function hasBegun(runDir: string, holder: Holder | undefined): boolean {
  const { coordinator, end } = readPublished(runDir) ?? {};
  return !end && holder !== undefined && coordinator?.pid === holder.pid && coordinator.host === holder.host;
}

async function readAddress(folder: string): Promise<ControlAddress | undefined> {
  // NFS remembers that a name was missing until its folder is listed.
  await unlessMissing(readdir(join(folder, "..")));
  if (!(await unlessMissing(readdir(folder)))?.includes(ADDRESS_FILE)) return undefined;
  const text = await unlessMissing(readFile(join(folder, ADDRESS_FILE), "utf8"));
  return text === undefined ? undefined : JSON.parse(text);
}

/** The socket is missing on another machine, and where a session has its own /tmp or a cleaner has been through it. */
async function dial(folder: string, { key, socket }: ControlAddress): Promise<Duplex> {
  const secret = Buffer.from(key, "hex");
  try {
    if (socket !== undefined) return await dialCoordinator({ path: socket }, secret);
  } catch (error) {
    if (codeOf((error as Error).cause) === undefined) throw error;
  }
  const own = join(folder, CALLER_PREFIX + randomBytes(6).toString("hex"));
  await mkdir(own);
  return dialCoordinator(new FolderStream(own, "client"), secret);
}
