import { execFile } from "node:child_process";
import { readdirSync, readFileSync } from "node:fs";
import { availableParallelism, hostname, totalmem } from "node:os";
import { join } from "node:path";
import type { Environment } from "@blockyard/core/resources";

/** A GPU driver that is not in persistence mode takes seconds to answer, and a broken one never does. */
const TOOL_TIMEOUT_MS = 20_000;

type ToolAnswer =
  | { readonly type: "output"; readonly stdout: string }
  | { readonly type: "missing" }
  | { readonly type: "failed"; readonly message: string };

/** Everything that the probe can see of a node. */
export interface Machine {
  readonly hostname: string;
  readonly env: Environment;
  /** For systems without /proc. */
  readonly cpus: number;
  readonly memoryMb: number;
  /** A file's trimmed text. Much of /sys is absent or forbidden on any given node, so that is no error. */
  read(path: string): string | undefined;
  list(path: string): string[];
  run(program: string, args: readonly string[]): Promise<ToolAnswer>;
}

/** This machine, with its /proc and /sys under `root`. */
export function localMachine(root = "/", env: Environment = process.env): Machine {
  return {
    hostname: hostname(),
    env,
    cpus: availableParallelism(),
    memoryMb: Math.floor(totalmem() / 2 ** 20),
    read: (path) => unlessUnreadable(() => readFileSync(join(root, path), "utf8").trim()),
    list: (path) => unlessUnreadable(() => readdirSync(join(root, path))) ?? [],
    run: (program, args) => runTool(program, args, env),
  };
}

function unlessUnreadable<T>(read: () => T): T | undefined {
  try {
    return read();
  } catch {
    return undefined;
  }
}

function runTool(program: string, args: readonly string[], env: Environment): Promise<ToolAnswer> {
  // A process stuck in a driver outlasts even SIGKILL. Unlike `timeout`, a signal does not wait for it to end.
  const options = { env, signal: AbortSignal.timeout(TOOL_TIMEOUT_MS), killSignal: "SIGKILL" } as const;
  return new Promise((resolve) => {
    execFile(program, args, options, (error, stdout, stderr) => {
      if (!error) return resolve({ type: "output", stdout });
      if (error.code === "ENOENT") return resolve({ type: "missing" });
      const said = `${stderr}\n${stdout}`.trim().split("\n")[0] || error.message;
      resolve({ type: "failed", message: options.signal.aborted ? `no answer in ${TOOL_TIMEOUT_MS / 1000}s` : said });
    });
  });
}

/** The numbers of the entries in a folder that are named `prefix` and a number, ascending. */
export function numbered(machine: Machine, folder: string, prefix: string): number[] {
  const pattern = new RegExp(`^${prefix}(\\d+)$`);
  return machine
    .list(folder)
    .flatMap((name) => pattern.exec(name)?.[1] ?? [])
    .map(Number)
    .sort((a, b) => a - b);
}
