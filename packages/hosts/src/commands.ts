import { type ChildProcess, spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync } from "node:fs";
import { mkdir, open } from "node:fs/promises";
import { hostname } from "node:os";
import { dirname } from "node:path";
import type { Readable } from "node:stream";
import { BlockyardError, messageOf } from "@blockyard/core";
import type { CommandOptions, CommandResult } from "@blockyard/core/providers";
import { codeOf } from "./files.js";

export const COMMAND_TIMEOUT_MS = 60_000;
const MAX_OUTPUT_CHARACTERS = 64 * 2 ** 20;

/** Not through execa, which takes longer to load than most of these commands take to run. */
export async function runCommand(argv: readonly string[], options: CommandOptions = {}): Promise<CommandResult> {
  const child = await launch(argv, options, "pipe");
  const pipes = [child.stdout, child.stderr] as Readable[];
  let stoppedBy: "timeout" | "flood" | undefined;
  const stop = (cause: typeof stoppedBy): void => {
    stoppedBy ??= cause;
    killGroup(child.pid as number);
    // A daemon that has left the group may hold the pipes.
    for (const pipe of pipes) pipe.destroy();
  };
  const texts = pipes.map((pipe) => {
    const text = { value: "" };
    pipe.setEncoding("utf8").on("data", (piece: string) => {
      text.value += piece;
      if (text.value.length > MAX_OUTPUT_CHARACTERS) stop("flood");
    });
    return text;
  });
  const timer = setTimeout(stop, options.timeoutMs ?? COMMAND_TIMEOUT_MS, "timeout");
  const [exitCode] = (await once(child, "close")) as [number | null];
  clearTimeout(timer);
  const [stdout = "", stderr = ""] = texts.map(({ value }) => value);
  return { ...(exitCode === null || stoppedBy ? {} : { exitCode }), timedOut: stoppedBy === "timeout", stdout, stderr };
}

export function killGroup(leader: number): void {
  try {
    process.kill(-leader, "SIGKILL");
  } catch {
    // The group is gone. macOS says EPERM of one that holds only a zombie.
  }
}

export async function startCommand(
  argv: readonly string[],
  options: Omit<CommandOptions, "timeoutMs"> & { logPath: string },
): Promise<number> {
  await mkdir(dirname(options.logPath), { recursive: true });
  const log = await open(options.logPath, "a");
  try {
    const child = await launch(argv, options, log.fd);
    child.unref();
    return child.pid as number;
  } finally {
    await log.close();
  }
}

/** Each command has a session of its own, so that Ctrl-C at the terminal cannot cut a submission or a cancel short. */
function spawnOptions({ cwd, env, dropEnv }: CommandOptions): { cwd?: string; env: NodeJS.ProcessEnv; detached: true } {
  const drop = dropEnv === undefined ? undefined : new RegExp(`^(?:${dropEnv})$`);
  const inherited = Object.entries(process.env).filter(([name]) => !drop?.test(name));
  return { cwd, env: { ...Object.fromEntries(inherited), ...(cwd && { PWD: cwd }), ...env }, detached: true };
}

export async function launch(
  argv: readonly string[],
  options: CommandOptions,
  output: "pipe" | number,
  input: "pipe" | "ignore" = "ignore",
): Promise<ChildProcess> {
  const [program = "", ...args] = argv;
  try {
    const child = spawn(program, args, { ...spawnOptions(options), stdio: [input, output, output] });
    await once(child, "spawn");
    return child;
  } catch (cause) {
    throw launchError(program, options.cwd, cause);
  }
}

function launchError(program: string, cwd: string | undefined, cause: unknown): BlockyardError {
  // The system gives the same error for a missing folder as for a missing program.
  if (cwd !== undefined && !existsSync(cwd)) {
    const message = `Could not run ${program}: the folder ${cwd} does not exist on ${hostname()}`;
    return new BlockyardError("STAGING_FAILED", message, { cause });
  }
  const code = codeOf(cause);
  if (code === "ENOENT" || code === "EACCES") {
    const problem = code === "ENOENT" ? "was not found" : "was not found, or may not be executed,";
    return new BlockyardError("COMMAND_NOT_FOUND", `${program} ${problem} on ${hostname()}`, { cause });
  }
  const message = `Could not run ${program} on ${hostname()}: ${messageOf(cause)}`;
  return new BlockyardError("SCHEDULER_UNAVAILABLE", message, { cause });
}
