import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { execa } from "execa";

export function median(values) {
  const sorted = values.toSorted((a, b) => a - b);
  return (sorted[Math.floor((sorted.length - 1) / 2)] + sorted[Math.floor(sorted.length / 2)]) / 2;
}

/** The median of each figure over the rounds. */
export function medians(rounds) {
  return Object.fromEntries(Object.keys(rounds[0]).map((key) => [key, median(rounds.map((round) => round[key]))]));
}

export function show(value, unit = "") {
  return `${value.toLocaleString("en-US", { maximumSignificantDigits: 3 })}${unit}`;
}

export function subjectPath(file) {
  return fileURLToPath(new URL(`../subjects/${file}`, import.meta.url));
}

/**
 * Runs a subject in a process and a folder of its own. It takes the number of tasks for each figure as JSON, and
 * prints `FIGURE name value` lines. `startup` is timed from here, so that it includes loading the framework.
 */
export async function runSubject([program, ...args], sizes, env = {}) {
  const cwd = mkdtempSync(join(tmpdir(), "blockyard-bench-"));
  const began = performance.now();
  const figures = {};
  try {
    for await (const line of execa(program, [...args, JSON.stringify(sizes)], { cwd, env, timeout: 1_200_000 })) {
      const [mark, name, value] = line.split(" ");
      if (mark === "FIGURE") figures[name] = name === "startup" ? performance.now() - began : Number(value);
    }
    return figures;
  } finally {
    rmSync(cwd, { recursive: true, force: true });
  }
}
