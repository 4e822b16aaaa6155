import { spawnSync } from "node:child_process";
import { test } from "vitest";

function findPython(): string | undefined {
  const script = "import sys; assert sys.version_info >= (3, 9); print(sys.executable)";
  const { status, stdout } = spawnSync(process.env.TEST_PYTHON ?? "python3", ["-c", script], { encoding: "utf8" });
  if (status === 0) return stdout.trim();
  if (process.env.TEST_PYTHON)
    throw new Error(`TEST_PYTHON is ${process.env.TEST_PYTHON}, which is no Python 3.9 or later`);
  return undefined;
}

/** The path of the interpreter that the tests use: `TEST_PYTHON`, or else `python3`. */
export const PYTHON: string | undefined = findPython();

/** Where there is no Python the test is skipped, and says so. */
export function testWithPython(name: string, body: () => Promise<void>): void {
  if (!PYTHON) process.stderr.write(`Skipped, for want of Python 3.9 or later: ${name}\n`);
  test.skipIf(!PYTHON)(name, body);
}
