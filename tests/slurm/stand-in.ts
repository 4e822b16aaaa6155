import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { tempDir } from "../helpers.js";

const COMMANDS = ["sbatch", "squeue", "scancel", "srun", "sinfo", "sacct", "scontrol"] as const;
const script = readFileSync(new URL("stand-in.sh", import.meta.url), "utf8");

export interface StandIn {
  readonly dir: string;
  /** Options for `runCli` and `runProgram` that put the stand-in first on PATH. */
  readonly options: { readonly env: Record<string, string> };
  calls(command: string): string[];
  /** The state of each job that it remembers. */
  states(): string[];
}

/** A folder that holds `files` and a stand-in Slurm. A hook is bash that runs before the command of its name. */
export function standInSlurm(
  hooks: Partial<Record<(typeof COMMANDS)[number], string>>,
  files: Record<string, string> = {},
): StandIn {
  const dir = tempDir({
    ...files,
    ...Object.fromEntries(COMMANDS.map((command) => [`slurm/bin/${command}`, script])),
    ...Object.fromEntries(Object.entries(hooks).map(([command, hook]) => [`slurm/hooks/${command}`, hook])),
    ...{ "slurm/calls": "", "slurm/jobs/.keep": "", "slurm/pids/.keep": "" },
  });
  const read = (name: string): string => readFileSync(join(dir, "slurm", name), "utf8");
  return {
    dir,
    options: { env: { PATH: `${dir}/slurm/bin:${process.env.PATH}`, HOME: dir } },
    calls: (command) =>
      read("calls")
        .split("\n")
        .filter((line) => line.startsWith(command)),
    states: () =>
      readdirSync(join(dir, "slurm/jobs"))
        .filter((name) => !name.startsWith("."))
        .map((name) => read(`jobs/${name}`).split(" ")[1] ?? ""),
  };
}
