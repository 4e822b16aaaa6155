import { randomUUID } from "node:crypto";
import { readFile, writeFile } from "node:fs/promises";
import { hostname } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { nowMs } from "../clock.js";
import { COMMAND_TIMEOUT_MS } from "../commands.js";
import { writing } from "../files.js";

interface GatewayProcess {
  readonly token: string;
  readonly hostname: string;
  readonly pid: number;
}

/**
 * Says which gateway speaks for a run. After a cut link the old gateway lives on, and a request that was stuck in the
 * network can still reach it. It must not submit a job after the new one has reported that there is none.
 */
export class RunOwner {
  readonly #self: GatewayProcess = { token: randomUUID(), hostname: hostname(), pid: process.pid };
  #path: string | undefined;

  /** Resolves once an earlier gateway on this machine has finished its commands and freed its port. */
  async takeOver(runDir: string): Promise<void> {
    const path = join(runDir, "gateway.json");
    const earlier = await readOwner(path);
    // In place, since NFS shows other machines new content at the next open, but a renamed file only later.
    await writing(path, writeFile(path, JSON.stringify(this.#self)));
    this.#path = path;
    if (earlier?.hostname !== this.#self.hostname || earlier.pid === process.pid) return;
    const deadlineMs = nowMs() + COMMAND_TIMEOUT_MS + 10_000;
    while (nowMs() < deadlineMs && (await isGateway(earlier.pid))) await sleep(50);
  }

  async isReplaced(): Promise<boolean> {
    const owner = this.#path === undefined ? undefined : await readOwner(this.#path);
    return owner !== undefined && owner.token !== this.#self.token;
  }
}

function readOwner(path: string): Promise<GatewayProcess | undefined> {
  return readFile(path, "utf8")
    .then((text) => JSON.parse(text) as GatewayProcess)
    .catch(() => undefined);
}

async function isGateway(pid: number): Promise<boolean> {
  return /\/gateway-\w+\.mjs/.test(await readFile(`/proc/${pid}/cmdline`, "utf8").catch(() => ""));
}
