import { readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import { expect } from "vitest";
import { runCli, tempDir, writeFiles } from "./helpers.js";

/** A project whose tasks each add a line to `ran`. */
export function project(tasks: string, files: Record<string, string> = {}, dir = tempDir(), head = "") {
  const setTasks = (text: string): void =>
    writeFiles(dir, { "run.yaml": `${head}tasks:${text.replaceAll("MARK", "echo $BLOCKYARD_TASK${s-} >> ran")}` });
  setTasks(tasks);
  writeFiles(dir, files);
  const read = (name: string): string => readFileSync(join(dir, name), "utf8");
  return {
    dir,
    read,
    setTasks,
    write: (more: Record<string, string>) => writeFiles(dir, more),
    remove: (...names: string[]) => {
      for (const name of names) rmSync(join(dir, name), { recursive: true });
    },
    async run(...flags: string[]) {
      writeFiles(dir, { ran: "" });
      const { exitCode, stderr } = await runCli(["run", "run.yaml", ...flags], dir);
      expect(exitCode, stderr).toBe(0);
      const warnings = stderr.split("\n").filter((line) => line.includes("Warning:"));
      return { ran: read("ran").split("\n").filter(Boolean).sort().join(" "), warnings };
    },
    /** Each rerun's key and reason. */
    async plan(...flags: string[]): Promise<Record<string, string>> {
      const { groups } = JSON.parse((await runCli(["plan", "run.yaml", "--json", ...flags], dir)).stdout);
      const reruns = Object.values<{ reruns: { keys: string[]; message: string }[] }>(groups).flatMap((g) => g.reruns);
      return Object.fromEntries(reruns.flatMap(({ keys, message }) => keys.map((key) => [key, message])));
    },
  };
}

export const QUIET = { ran: "", warnings: [] };

export const pipeline = (samples = "1, 2"): string => `
  index: { run: "MARK; cp ref ref.idx", inputs: ref, outputs: ref.idx }
  align:
    run: MARK; cat ref.idx in/$s > mid/$s
    matrix: { s: [${samples}] }
    needs: index
    inputs: [in/$s, ref.idx]
    outputs: mid/$s
  call: { run: "MARK; cat mid/* > final", needs: align, outputs: final }`;
export const SOURCES = { ref: "R", "in/1": "a", "in/2": "b" };
