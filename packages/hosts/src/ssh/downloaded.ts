// What is known here, without a login, of the copies that have been made to and from each host.
import { existsSync, readdirSync, readFileSync, statSync } from "node:fs";
import { join, posix } from "node:path";
import { type SshOptions, staysInside } from "@blockyard/core/providers";
import { contentHash } from "../files.js";
import { FAILED_FOLDER } from "../transfer/copy.js";
import { type CopyHistory, parseHistory } from "../transfer/history.js";

const PLACE = "place-";

/** The files in a project's `.blockyard` that concern one host, as its settings name it. */
export function notesOf({ host, user, port, workdir }: SshOptions, localDir: string): Record<"place" | "owed", string> {
  const id = contentHash(JSON.stringify([host, user, port, workdir]));
  return { place: join(localDir, ".blockyard", PLACE + id), owed: join(localDir, ".blockyard", `download-owed-${id}`) };
}

/** `place` is `host:workdir`, with the folder as a login has found it. */
export function historyPathOf(localDir: string, place: string): string {
  return join(localDir, ".blockyard", `copied-${contentHash(place)}.json`);
}

export function readNote(path: string): string {
  try {
    return readFileSync(path, "utf8");
  } catch {
    return "";
  }
}

/** Gives the function that says where a host's file was put here, if it has been downloaded since `sinceMs`. */
export function downloadsIn(localDir: string): (remotePath: string, sinceMs: number) => string | undefined {
  const folder = join(localDir, ".blockyard");
  const statOf = (path: string) => (existsSync(path) ? statSync(path) : undefined);
  const names = statOf(folder)?.isDirectory() ? readdirSync(folder).filter((name) => name.startsWith(PLACE)) : [];
  const histories = new Map<string, CopyHistory>();
  const places = names.map((name) => readNote(join(folder, name))).filter((place) => place.includes(":/"));
  return (remotePath, sinceMs) => {
    for (const place of places) {
      const path = posix.relative(place.slice(place.indexOf(":/") + 1), remotePath);
      const historyPath = historyPathOf(localDir, place);
      if (!staysInside(path)) continue;
      if (!histories.has(place)) histories.set(place, parseHistory(readNote(historyPath)));
      const last = histories.get(place)?.get(path);
      if (!last || (last.seenAtMs ?? statOf(historyPath)?.mtimeMs ?? 0) < sinceMs) continue;
      const failed = join(localDir, FAILED_FOLDER, path);
      return Math.abs((statOf(failed)?.mtimeMs ?? 0) - last.remote.mtimeMs) < 1 ? failed : join(localDir, path);
    }
    return undefined;
  };
}
