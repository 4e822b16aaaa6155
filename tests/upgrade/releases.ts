import { existsSync, mkdirSync, mkdtempSync, renameSync, rmSync } from "node:fs";
import { homedir } from "node:os";
import { join } from "node:path";
import { execa } from "execa";
import { root } from "../helpers.js";

export interface Release {
  readonly commit: string;
  /** Its `PROTOCOL_VERSION`. */
  readonly protocol: number;
}

/** Every release, oldest first. This build must resume the runs of each. */
export const RELEASES: readonly Release[] = [
  { commit: "8a651c5", protocol: 2 }, // 0.1.0
];

/** The folder of the release, installed and built from the git history the first time that it is asked for. */
export async function buildRelease({ commit }: Release): Promise<string> {
  const cache = join(process.env.XDG_CACHE_HOME || join(homedir(), ".cache"), "blockyard-releases");
  const dir = join(cache, commit);
  if (existsSync(dir)) return dir;
  mkdirSync(cache, { recursive: true });
  // A build that is interrupted, or made by two suites at once, never passes for a whole one.
  const partial = mkdtempSync(`${dir}-`);
  try {
    const archive = join(partial, "release.tar");
    await execa("git", ["archive", "--output", archive, commit], { cwd: root }).catch((cause: unknown) => {
      throw new Error(`These tests need commit ${commit}. In a shallow clone, run: git fetch --unshallow`, { cause });
    });
    await execa("tar", ["-xf", archive], { cwd: partial });
    const env = { NODE_EXTRA_CA_CERTS: process.env.REGISTRY_CA_CERTS };
    await execa("npm", ["run", "-s", "setup"], { cwd: partial, env });
    if (!existsSync(dir)) renameSync(partial, dir);
  } finally {
    rmSync(partial, { recursive: true, force: true });
  }
  return dir;
}
