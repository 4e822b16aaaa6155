import { readdirSync, readFileSync } from "node:fs";
import { availableParallelism, hostname, totalmem } from "node:os";
import { join } from "node:path";
import { execa } from "execa";

/** A GPU driver that is not in persistence mode takes seconds to answer, and a broken one never does. */
const TOOL_TIMEOUT_MS = 20_000;

export type ToolAnswer =
  | { readonly type: "output"; readonly stdout: string }
  | { readonly type: "missing" }
  | { readonly type: "failed"; readonly message: string };

/** Everything that the probe can see of a node. */
export interface Machine {
  readonly hostname: string;
  readonly env: Readonly<Record<string, string | undefined>>;
  /** For systems without /proc. */
  readonly cpus: number;
  readonly memoryMb: number;
  /** A file's trimmed text. Much of /sys is absent or forbidden on any given node, so that is no error. */
  read(path: string): string | undefined;
  list(path: string): string[];
  run(program: string, args: readonly string[]): Promise<ToolAnswer>;
}

/** This machine, with its /proc and /sys under `root`. */
export function localMachine(root = "/", env: Machine["env"] = process.env): Machine {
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

async function runTool(program: string, args: readonly string[], env: Machine["env"]): Promise<ToolAnswer> {
  const tool = execa(program, args, { env, extendEnv: false, reject: false, stdin: "ignore" });
  // A process stuck in a driver outlasts even SIGKILL, so the deadline does not wait for it to end.
  let timer: NodeJS.Timeout | undefined;
  const deadline = new Promise<undefined>((resolve) => {
    timer = setTimeout(() => resolve(undefined), TOOL_TIMEOUT_MS);
  });
  const result = await Promise.race([tool, deadline]);
  clearTimeout(timer);
  if (result === undefined) {
    tool.kill("SIGKILL");
    return { type: "failed", message: `no answer in ${TOOL_TIMEOUT_MS / 1000}s` };
  }
  if (!result.failed) return { type: "output", stdout: result.stdout };
  if (result.code === "ENOENT") return { type: "missing" };
  const said = `${result.stderr}\n${result.stdout}`.trim().split("\n")[0];
  return { type: "failed", message: said || String(result.shortMessage) };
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

/** Schedulers and the kernel write no limit as `max`, `-1`, `0` or nothing. */
export function positive(text: string | undefined): number | undefined {
  return /^\d+$/.test(text ?? "") && Number(text) > 0 ? Number(text) : undefined;
}
