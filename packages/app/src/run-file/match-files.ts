import { existsSync, mkdirSync, readFileSync, renameSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { parseFilePattern, type Source } from "@blockyard/campaign";
import type { Executor } from "@blockyard/core/engine";
import { SshHost } from "@blockyard/hosts/ssh";
import { contentHash } from "@blockyard/hosts/system";
import { glob } from "tinyglobby";
import type { RunFile } from "./load.js";

interface MatchOptions {
  readonly runDir: string;
  readonly executors: readonly Executor[];
  readonly contact?: boolean;
  notify(message: string): void;
}

/** Matches a task's `files` where it runs. A host's answer is remembered for the commands that contact nothing. */
export async function matchFiles(runFile: RunFile, name: string, options: MatchOptions): Promise<Source> {
  const { runDir, executors, contact, notify } = options;
  const { files = "", executor } = runFile.tasks[name] ?? {};
  const refuse = (message: string): never => runFile.refuseFor(name)(["files"], message);
  const pattern = parseFilePattern(files, refuse);
  const named = executors.filter((one) => one.name === executor);
  const [host, otherHost] = new Set((named.length > 0 ? named : executors).map((one) => one.host));
  if (otherHost) refuse(`could be matched on ${host?.name} or on ${otherHost.name}. Say which, with \`executor\``);

  const matched = (paths: readonly string[], place: string): Source => {
    const source = pattern.sourceOf(paths);
    return source.count > 0 ? source : refuse(`no file matches ${files} in ${place}. Check the pattern`);
  };
  const matchHere = (): Promise<string[]> =>
    glob(pattern.glob, { cwd: runFile.dir, expandDirectories: false, absolute: pattern.glob.startsWith("/") });
  if (!(host instanceof SshHost)) return matched(await matchHere(), runFile.dir);

  const { workdir } = host.options;
  const savedPath = join(runDir, "matches", `${contentHash(JSON.stringify([host.name, workdir, pattern.glob]))}.json`);
  if (contact) {
    const paths = await host.glob(runFile.dir, [pattern.glob]);
    const source = matched(paths, `${workdir ?? "the working directory"} on ${host.name}`);
    mkdirSync(dirname(savedPath), { recursive: true });
    const partialPath = `${savedPath}.${process.pid}`;
    writeFileSync(partialPath, JSON.stringify(paths));
    renameSync(partialPath, savedPath);
    return source;
  }
  const remembered = existsSync(savedPath);
  const basis = remembered ? "what matched there last time" : "the matches on this machine";
  notify(`${files} is matched on ${host.name} when the run starts. The count for ${name} goes by ${basis}.`);
  return pattern.sourceOf(remembered ? JSON.parse(readFileSync(savedPath, "utf8")) : await matchHere());
}
