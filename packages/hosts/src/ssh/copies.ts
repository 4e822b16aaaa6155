// Tells a project from its copies. `cp -a` gives two folders the same run, and so the same jobs, key and files on the
// host. Each use leaves a random token on both sides, so a folder that does not know the host's token has been copied.

import { randomBytes } from "node:crypto";
import { appendFile, readFile } from "node:fs/promises";
import { join, posix } from "node:path";
import { BlockyardError } from "@blockyard/core";
import type { LocalRun } from "@blockyard/core/providers";
import { unlessMissing, writing } from "../files.js";
import type { GatewayClient } from "../gateway/client.js";
import { stateDir } from "./bootstrap.js";

export interface SharedRun extends LocalRun {
  readonly host: string;
  readonly remoteDir: string;
}

const knownPath = ({ runDir }: SharedRun): string => join(runDir, "host-tokens");
const tokenFolder = ({ remoteDir, runId }: SharedRun): string => posix.join(stateDir(remoteDir), "tokens", runId);

/** Gives the tokens on the host, all of which are this folder's. */
export async function refuseIfCopied(gateway: GatewayClient, run: SharedRun): Promise<string[]> {
  const folder = tokenFolder(run);
  const tokens = (await gateway.call("list", folder)).filter((name) => /^\w+$/.test(name));
  const known = (await unlessMissing(readFile(knownPath(run), "utf8")))?.split("\n") ?? [];
  const foreign = tokens.find((token) => !known.includes(token));
  if (foreign === undefined) return tokens;
  const other = Buffer.from((await gateway.readFile(posix.join(folder, foreign))) ?? "elsewhere").toString();
  const problem = `Another copy of this project (${other}) has since run in ${run.host}:${run.remoteDir}, and the two would overwrite each other's files`;
  const remedy = `Give this copy another \`workdir\`. If the other is no longer used, remove ${folder} there`;
  throw new BlockyardError("RUN_LOCKED", `${problem}. ${remedy}`);
}

/** From now on, any copy that was made earlier is refused. */
export async function outdateCopies(gateway: GatewayClient, run: SharedRun): Promise<void> {
  const earlier = await refuseIfCopied(gateway, run);
  const token = randomBytes(6).toString("hex");
  const path = posix.join(tokenFolder(run), token);
  // Here first, so that no crash leaves the host with a token that nobody knows.
  await writing(knownPath(run), appendFile(knownPath(run), `\n${token}`, { flush: true }));
  await gateway.writeFile(path, run.workDir);
  // Two copies may have started together.
  await refuseIfCopied(gateway, run).catch(async (error: unknown) => {
    await gateway.call("remove", path);
    throw error;
  });
  await Promise.all(earlier.map((name) => gateway.call("remove", posix.join(tokenFolder(run), name))));
}
