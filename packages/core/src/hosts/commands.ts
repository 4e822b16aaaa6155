import { type ChildProcess, spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync } from "node:fs";
import { mkdir, open } from "node:fs/promises";
import { hostname } from "node:os";
import { dirname } from "node:path";
import { BlockyardError, messageOf } from "../errors.js";
import type { CommandOptions, CommandResult } from "./host.js";

export const COMMAND_TIMEOUT_MS = 60_000;
const MAX_OUTPUT_BYTES = 64 * 2 ** 20;

export async function runCommand(argv: readonly string[], options: CommandOptions = {}): Promise<CommandResult> {
  const child = await launch(argv, options, "pipe");
  const stdout = collect(child.stdout);
  const stderr = collect(child.stderr);
  let timedOut = false;
  const timer = setTimeout(() => {
    timedOut = true;
    try {
      process.kill(-(child.pid as number), "SIGKILL");
    } catch {
      // The group is gone, and only a daemon that left it holds the pipes.
    }
    child.stdout?.destroy();
    child.stderr?.destroy();
  }, options.timeoutMs ?? COMMAND_TIMEOUT_MS);
  const [exitCode] = (await once(child, "close")) as [number | null];
  clearTimeout(timer);
  return { ...(exitCode === null || timedOut ? {} : { exitCode }), timedOut, stdout: stdout(), stderr: stderr() };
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
export async function launch(
  argv: readonly string[],
  options: CommandOptions,
  output: "pipe" | number,
): Promise<ChildProcess> {
  const [program = "", ...args] = argv;
  const drop = options.dropEnv === undefined ? undefined : new RegExp(`^(?:${options.dropEnv})$`);
  const inherited = Object.entries(process.env).filter(([name]) => !drop?.test(name));
  const env = { ...Object.fromEntries(inherited), ...options.env };
  try {
    const child = spawn(program, args, { cwd: options.cwd, env, detached: true, stdio: ["ignore", output, output] });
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
  const { code } = cause as NodeJS.ErrnoException;
  if (code === "ENOENT" || code === "EACCES") {
    const problem = code === "ENOENT" ? "was not found" : "was not found, or may not be executed,";
    return new BlockyardError("COMMAND_NOT_FOUND", `${program} ${problem} on ${hostname()}`, { cause });
  }
  const message = `Could not run ${program} on ${hostname()}: ${messageOf(cause)}`;
  return new BlockyardError("SCHEDULER_UNAVAILABLE", message, { cause });
}

function collect(stream: NodeJS.ReadableStream | null): () => string {
  const chunks: Buffer[] = [];
  let bytes = 0;
  stream?.on("data", (chunk: Buffer) => {
    bytes += chunk.length;
    if (bytes <= MAX_OUTPUT_BYTES) chunks.push(chunk);
  });
  return () => Buffer.concat(chunks).toString();
}
