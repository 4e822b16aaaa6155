import { expect, onTestFinished } from "vitest";
import { isAlive, processesOf, runCli, tempDir } from "./helpers.js";
import type { Running } from "./recovery-scenarios.js";

export const local = (blocks: number): string =>
  `{ provider: { type: local, cores_per_node: 2, oversubscribe: true }, scaling: { max_blocks: ${blocks}, idle_timeout: 10m } }`;

/** Whatever a failed test leaves of its own run is ended with it. */
export function project(files: Record<string, string>): {
  dir: string;
  blockyard: (command: string, ...args: string[]) => Running;
} {
  const dir = tempDir(files);
  onTestFinished(() => {
    for (const { pid } of processesOf(dir)) if (isAlive(pid)) process.kill(pid, "SIGKILL");
  });
  return { dir, blockyard: (command, ...args) => runCli([command, "run.yaml", ...args], dir) };
}

export async function json(running: Running): Promise<Record<string, unknown>> {
  const { stdout, stderr, exitCode } = await running;
  expect(exitCode, stderr).toBe(0);
  return JSON.parse(stdout);
}
