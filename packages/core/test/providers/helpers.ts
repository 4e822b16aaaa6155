import { join } from "node:path";
import { LocalHost } from "@blockyard/hosts/local";
import { BlockyardError } from "../../src/errors.js";
import type { CommandResult, Host } from "../../src/providers/host.js";
import type { BlockJob } from "../../src/providers/provider.js";

export type Answer = Partial<CommandResult>;
export type ScriptedHost = Host & { calls: string[] };

export function resultOf(answer: Answer): CommandResult {
  return { exitCode: 0, timedOut: false, stdout: "", stderr: "", ...answer };
}

/** A host that runs no command, and gives what `answer` says. `calls` has each command line. */
export function answering(answer: (argv: readonly string[]) => Answer): ScriptedHost {
  const calls: string[] = [];
  const run: Host["run"] = async (argv) => {
    const result = resultOf(answer(argv));
    calls.push(argv.join(" "));
    return result;
  };
  return Object.assign(new LocalHost(), { run, calls });
}

/** A host that has only the programs named. A list of answers is given out in turn. */
export function scriptedHost(programs: Record<string, Answer | Answer[]>): ScriptedHost {
  return answering(([program = ""]) => {
    const answers = programs[program];
    if (!answers) throw new BlockyardError("COMMAND_NOT_FOUND", `${program} was not found`);
    return Array.isArray(answers) ? (answers.shift() as Answer) : answers;
  });
}

export function jobIn(folder: string, managerCommand: readonly string[] = ["node", "manager.mjs"]): BlockJob {
  const paths = { scriptPath: join(folder, "job.sh"), logPath: join(folder, "job.log"), workDir: folder };
  return { tag: "blockyard-test", ...paths, managerCommand };
}
