import { mkdirSync, readFileSync, renameSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { type Listing, parseFilePattern } from "@blockyard/campaign";
import type { Executor } from "@blockyard/core/engine";
import { SshHost } from "@blockyard/hosts/ssh";
import { contentHash, Stamper } from "@blockyard/hosts/system";
import { unlessMissingSync } from "@blockyard/journal";
import type { RunFile } from "./load.js";

interface MatchOptions {
  readonly runDir: string;
  readonly executors: readonly Executor[];
  readonly contact?: boolean;
  notify(message: string): void;
}

/** Those that may run a task. If it has `files`, they share one host. */
export function executorsFor(runFile: RunFile, name: string, executors: readonly Executor[]): readonly Executor[] {
  const names = [runFile.tasks[name]?.executor ?? []].flat();
  const named = names.flatMap((typed) => executors.find((one) => one.name === typed) ?? []);
  // One that comes from a parameter may be any.
  return named.length > 0 && named.length === names.length ? named : executors;
}

/** Matches a task's `files` where it runs. A host's answer is remembered for the commands that contact nothing. */
export async function matchFiles(runFile: RunFile, name: string, options: MatchOptions): Promise<Listing> {
  const { runDir, executors, contact, notify } = options;
  const { files = "" } = runFile.tasks[name] ?? {};
  const refuse = (message: string): never => runFile.refuseFor(name)(["files"], message);
  const pattern = parseFilePattern(files, refuse);
  const [host, otherHost] = new Set(executorsFor(runFile, name, executors).map((one) => one.host));
  if (otherHost) refuse(`could be matched on ${host?.name} or on ${otherHost.name}. Say which, with \`executor\``);

  const glob = pattern.globFor();
  const matchHere = async (): Promise<string[]> => (await new Stamper(runFile.dir).match([glob])).flat();
  if (!(host instanceof SshHost)) return { pattern, paths: await matchHere(), place: runFile.dir };

  const { workdir } = host.options;
  const savedPath = join(runDir, "matches", `${contentHash(JSON.stringify([host.name, workdir, glob]))}.json`);
  if (contact) {
    const paths = await host.glob(runFile.dir, [glob]);
    save(savedPath, paths);
    return { pattern, paths, place: `${workdir ?? "the working directory"} on ${host.name}` };
  }
  const remembered = readSaved<string[]>(savedPath);
  const basis = remembered ? "what matched there last time" : "the matches on this machine";
  notify(`${files} is matched on ${host.name} when the run starts. The count for ${name} goes by ${basis}.`);
  return { pattern, paths: remembered ?? (await matchHere()) };
}

export function save(path: string, value: unknown): void {
  mkdirSync(dirname(path), { recursive: true });
  const partialPath = `${path}.${process.pid}`;
  writeFileSync(partialPath, JSON.stringify(value));
  renameSync(partialPath, path);
}

/** Nothing if it is missing, or was torn by a crash of the machine. */
export function readSaved<T>(path: string): T | undefined {
  const text = unlessMissingSync(() => readFileSync(path, "utf8"));
  try {
    return text === undefined ? undefined : JSON.parse(text);
  } catch {
    return undefined;
  }
}
