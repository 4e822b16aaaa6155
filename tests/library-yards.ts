import { existsSync } from "node:fs";
import { join } from "node:path";
import { type ExecutorOptions, type StartOptions, start, type Yard } from "blockyard";
import { expect, onTestFinished } from "vitest";

/** Two workers on any machine. */
export const twoWorkers = {
  provider: { type: "local", coresPerNode: 2, oversubscribe: true },
} satisfies ExecutorOptions;

/** A yard whose tasks run in `workDir`, closed when the test ends. */
export async function startIn(workDir: string, options: StartOptions = {}): Promise<Yard> {
  const yard = await start({ executors: { local: twoWorkers }, workDir, ...options });
  onTestFinished(() => yard.close({ cancel: true }));
  return yard;
}

export async function expectFile(dir: string, name: string): Promise<void> {
  await expect.poll(() => existsSync(join(dir, name)), { interval: 20 }).toBe(true);
}

/** A task that ends once a file called `name` exists, having made `name.started`. */
export function gate(name: string): string {
  const { existsSync, writeFileSync } = process.getBuiltinModule("node:fs");
  writeFileSync(`${name}.started`, "");
  while (!existsSync(name)) Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 10);
  return name;
}

export async function collect<Value>(values: AsyncIterable<Value>): Promise<Value[]> {
  const all: Value[] = [];
  for await (const value of values) all.push(value);
  return all;
}

export function failureWith(code: string, message: RegExp = /./): object {
  return { name: "BlockyardError", code, message: expect.stringMatching(message) };
}
