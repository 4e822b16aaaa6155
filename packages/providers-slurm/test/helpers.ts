import { parseConfig } from "@blockyard/core/config";
import type { BlockJob, Provider } from "@blockyard/core/providers";
import { workersSchema } from "@blockyard/core/resources";
import type { Answer } from "../../core/test/providers/helpers.js";
import { slurmSchema } from "../src/options.js";
import { slurmProvider } from "../src/provider.js";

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

export function failed(stderr: string): Answer {
  return { exitCode: 1, stderr };
}
