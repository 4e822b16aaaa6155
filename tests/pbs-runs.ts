import { execFileSync } from "node:child_process";
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect } from "vitest";
import { realPbs } from "../packages/providers-pbs/test/helpers.js";
import { expectNoProcesses, runCli, writeFiles } from "./helpers.js";

export const REACH: object = realPbs ? {} : { address: "127.0.0.1" };
const PBS = { type: "pbs", ...REACH, cores_per_node: 2, oversubscribe: true, poll_interval: "500ms", walltime: "10m" };

export function writeRun(dir: string, provider: object, tasks: object, rest: object = {}): void {
  const executors = { pbs: { provider: { ...PBS, ...provider }, ...rest } };
  writeFiles(dir, { "run.json": JSON.stringify({ executors, tasks }) });
}

export const run = (dir: string, ...flags: string[]): ReturnType<typeof runCli> =>
  runCli(["run", "run.json", "--json", ...flags], dir);
export const command = (program: string, ...args: string[]): string =>
  execFileSync(program, args, { encoding: "utf8" }).trim();
export const myJobs = (states: string): string[] =>
  command("qselect", "-u", command("id", "-un"), "-s", states).split("\n").filter(Boolean);
export const outputs = (dir: string, folder = "out"): string[] =>
  readdirSync(join(dir, folder)).map((name) => readFileSync(join(dir, folder, name), "utf8").trim());

/** A deleted job stays in state R until PBS has cleaned up after it. */
export async function expectNothingLeft(dir: string): Promise<void> {
  expect(myJobs("QH")).toEqual([]);
  await expect.poll(() => myJobs("RE"), { interval: 500 }).toEqual([]);
  await expectNoProcesses(dir);
}
