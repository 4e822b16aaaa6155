import {
  mkdirSync,
  mkdtempSync,
  readdirSync,
  readFileSync,
  realpathSync,
  rmSync,
  symlinkSync,
  writeFileSync,
} from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { fileURLToPath } from "node:url";
import { execa, type Options, type ResultPromise } from "execa";
import { expect, onTestFinished } from "vitest";

export const root: string = fileURLToPath(new URL("..", import.meta.url));
export const cliPath: string = join(root, "dist/cli.js");

/** A folder holding `files`, removed when the test ends. Call it inside a test. */
export function tempDir(files: Record<string, string | Uint8Array> = {}): string {
  const dir = realpathSync(mkdtempSync(join(tmpdir(), "blockyard-test-")));
  onTestFinished(() => rmSync(dir, { recursive: true, force: true, maxRetries: 5 }));
  writeFiles(dir, files);
  return dir;
}

/** Text that starts with `#!` is made executable. */
export function writeFiles(dir: string, files: Record<string, string | Uint8Array>): void {
  for (const [name, content] of Object.entries(files)) {
    mkdirSync(dirname(join(dir, name)), { recursive: true });
    const mode = typeof content === "string" && content.startsWith("#!") ? 0o755 : 0o644;
    writeFileSync(join(dir, name), content, { mode });
  }
}

type Running = ResultPromise<{ reject: false }>;

/** Every process that a test starts in a folder inherits this variable, which is how `processesOf` knows them. */
const MARK = "STARTED_BY_TEST_IN";

function runNode(args: readonly string[], cwd: string, options: Options): Running {
  const env = { [MARK]: cwd, NO_COLOR: "1", ...options.env };
  const running = execa(process.execPath, args, { cwd, stdin: "ignore", ...options, env, reject: false });
  onTestFinished(async () => {
    running.kill();
    await running;
  });
  return running as unknown as Running;
}

/** Runs the built CLI. Await it for `exitCode`, `stdout` and `stderr`, or hold it to send signals. Never rejects. */
export function runCli(args: readonly string[], cwd: string, options: Options = {}): Running {
  return runNode([cliPath, ...args], cwd, options);
}

/** Runs an ES module that can import "blockyard", as `runCli` runs the CLI. */
export function runProgram(source: string, cwd: string, options: Options = {}): Running {
  const link = join(cwd, "node_modules/blockyard");
  mkdirSync(dirname(link), { recursive: true });
  rmSync(link, { force: true });
  symlinkSync(root, link);
  writeFiles(cwd, { "program.mjs": source });
  return runNode(["program.mjs"], cwd, options);
}

export interface LiveProcess {
  readonly pid: number;
  readonly command: string;
}

/** The live processes that came from `runCli` or `runProgram` in `dir`, or whose command line names it. */
export function processesOf(dir: string): LiveProcess[] {
  return readdirSync("/proc")
    .filter((name) => /^\d+$/.test(name) && Number(name) !== process.pid)
    .flatMap((pid) => {
      try {
        const command = readFileSync(`/proc/${pid}/cmdline`, "utf8").replaceAll("\0", " ").trim();
        const ours = command.includes(dir) || readFileSync(`/proc/${pid}/environ`, "utf8").includes(`${MARK}=${dir}`);
        return ours && command ? [{ pid: Number(pid), command }] : [];
      } catch {
        return []; // It has just ended, or is another user's.
      }
    });
}

/** Waits until none of `processesOf(dir)` is left. */
export async function expectNoProcesses(dir: string): Promise<void> {
  await expect.poll(() => processesOf(dir)).toEqual([]);
}

/** A zombie counts as dead. */
export function isAlive(pid: number): boolean {
  try {
    return !/\) Z /.test(readFileSync(`/proc/${pid}/stat`, "utf8"));
  } catch {
    return false;
  }
}
