import { readFileSync } from "node:fs";
import { parseConfig } from "@blockyard/core/config/parse";
import { workersSchema } from "@blockyard/core/config/workers";
import { BlockyardError } from "@blockyard/core/errors";
import type { CommandResult, Host } from "@blockyard/core/hosts/host";
import type { BlockJob, Provider } from "@blockyard/core/providers/provider";
import { slurmProvider, slurmSchema } from "../src/provider.js";

export const job: BlockJob = {
  tag: "by-run-cpu-1",
  scriptPath: "/run/b1/job.sh",
  logPath: "/run/b1/job.log",
  workDir: "/work",
  managerCommand: ["node", "manager.mjs"],
};

/** Keys are as in a run file. */
export function providerOf(options: object = {}, workers: object = {}): Provider {
  return slurmProvider(
    parseConfig(slurmSchema, { type: "slurm", ...options }, { keys: "snake" }),
    parseConfig(workersSchema, workers, { keys: "snake" }),
  );
}

export function directivesIn(script: string): string[] {
  return [...script.matchAll(/^#SBATCH (.*)$/gm)].map(([, text = ""]) => text);
}

/** The directives that say what is asked for, without those that every script has. */
export function requested(provider: Provider): string[] {
  return directivesIn(provider.render(job)).filter(
    (text) => !/^--(job-name=by|output|chdir|no-|time=01:00:00)/.test(text),
  );
}

export type Answer = Partial<CommandResult>;

export function resultOf(answer: Answer): CommandResult {
  return { exitCode: 0, timedOut: false, stdout: "", stderr: "", ...answer };
}

/** A host that has only the programs named. A list of answers is given out in turn. */
export function scriptedHost(programs: Record<string, Answer | Answer[]>): Host & { calls: string[] } {
  const calls: string[] = [];
  const run: Host["run"] = async (argv) => {
    const answers = programs[argv[0] ?? ""];
    if (!answers) throw new BlockyardError("COMMAND_NOT_FOUND", `${argv[0]} was not found`);
    calls.push(argv.join(" "));
    return resultOf(Array.isArray(answers) ? (answers.shift() as Answer) : answers);
  };
  return { run, calls } as Host & { calls: string[] };
}

/** What Slurm 22.05 answered to `command`, from the `nth` time that it was run in a capture. */
export function captured(file: string, command: string, nth = 0): CommandResult {
  const text = readFileSync(new URL(`fixtures/${file}.txt`, import.meta.url), "utf8");
  const [, body = "", exitCode] = /^(.*?)\[exit (\d+)/s.exec(text.split(`$ ${command}\n`)[nth + 1] ?? "") ?? [];
  if (exitCode === undefined) throw new Error(`${command} is not in ${file}`);
  const lines = body.split(/(?<=\n)/);
  const errors = lines.filter((line) => line.startsWith("[stderr] "));
  return resultOf({
    exitCode: Number(exitCode),
    stdout: lines.filter((line) => !errors.includes(line)).join(""),
    stderr: errors.join("").replaceAll("[stderr] ", ""),
  });
}
