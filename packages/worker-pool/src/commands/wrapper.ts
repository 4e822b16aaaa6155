import { basename } from "node:path";
import type { CommandWork } from "@blockyard/core/protocol/messages";
import { asList, type Variables } from "./request.js";

/**
 * Puts the command inside its wrapper, in such a way that the task's variables get into a container even if that
 * starts with a clean environment. Gives the words to run and the variables to add.
 */
export function wrap(
  wrapper: readonly string[],
  command: CommandWork["command"],
  variables: Variables,
): { command: string[]; env: Variables } {
  const names = Object.keys(variables);
  const run = wrapper.indexOf("run");
  if (run > 0 && wrapper.slice(0, run).some((word) => /^(docker|podman|podman-hpc)$/.test(basename(word)))) {
    // With no value after it, a name stands for the variable's value outside.
    const passed = names.flatMap((name) => ["--env", name]);
    return { command: [...wrapper.toSpliced(run + 1, 0, ...passed), ...asList(command)], env: {} };
  }
  // Any other wrapper may be a script that calls one of these two. Without NO_EVAL they read values as shell text.
  const env = ["APPTAINER", "SINGULARITY"].flatMap((runtime) => [
    [`${runtime}_NO_EVAL`, "1"],
    ...names.map((name) => [`${runtime}ENV_${name}`, variables[name]]),
  ]);
  return { command: [...wrapper, ...asList(command)], env: Object.fromEntries(env) };
}
