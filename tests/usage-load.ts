/**
 * A module whose functions use memory and cores, and say what they used by the kernel's own account. Run as a program,
 * it prints that for the function that its first argument names.
 */
export const LOAD: string = `
import { execFileSync } from "node:child_process";
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { Worker } from "node:worker_threads";

const cpuSeconds = () => Object.values(process.cpuUsage()).reduce((a, b) => a + b) / 1e6;
const status = (name) => Number(readFileSync("/proc/self/status", "utf8").split(name + ":")[1].split("kB")[0]) / 1024;
const SPIN = "(until) => { while (Object.values(process.cpuUsage()).reduce((a, b) => a + b) / 1e6 < until); }";

/** Holds the memory while two threads use the CPU time between them. */
export async function load(megabytes, seconds, gate) {
  const before = cpuSeconds();
  const held = Buffer.alloc(megabytes * 2 ** 20, 1);
  const spin = "(" + SPIN + ")(" + (before + seconds) + ")";
  const other = new Worker(spin, { eval: true });
  const ended = new Promise((resolve) => other.on("exit", resolve));
  (0, eval)(spin);
  const peakMemoryMb = process.resourceUsage().maxRSS / 1024 - status("RssFile");
  await ended;
  const used = { cpuSeconds: cpuSeconds() - before, peakMemoryMb, pid: process.pid };
  if (gate) writeFileSync(gate + ".started", JSON.stringify(used));
  while (gate && !existsSync(gate)) await new Promise((resolve) => setTimeout(resolve, 20));
  return held[0] && used;
}

export async function rest() {
  await new Promise((resolve) => setTimeout(resolve, 300));
  return process.pid;
}

export function spawns(path, ...args) {
  return execFileSync(process.execPath, [path, ...args], { encoding: "utf8" });
}

if (process.argv[2] === "load") {
  const used = await load(Number(process.argv[3]), Number(process.argv[4]), process.argv[5]);
  console.log(JSON.stringify({ ...used, cpuSeconds: cpuSeconds() }));
}
`;

export interface Used {
  readonly cpuSeconds?: number;
  readonly peakMemoryMb?: number;
}

/** Of all the processes that printed a line. */
export function totalOf(stdout: string): Required<Used> {
  const lines = stdout.trim().split("\n");
  const all = lines.map((line): Required<Used> => JSON.parse(line));
  const sum = (key: keyof Used): number => all.reduce((total, used) => total + used[key], 0);
  return { cpuSeconds: sum("cpuSeconds"), peakMemoryMb: sum("peakMemoryMb") };
}

/** The figures that are more than a tenth away from the task's own, or missing. */
export function misses(reported: Used | undefined, own: Used): string[] {
  return (["cpuSeconds", "peakMemoryMb"] as const)
    .filter((key) => key in own && !(Math.abs(Number(reported?.[key]) / Number(own[key]) - 1) <= 0.1))
    .map((key) => `${key} is ${reported?.[key]}, and the task measured ${own[key]}`);
}
