import type { CommandWork } from "@blockyard/core/protocol/messages";
import { passingVariables } from "@blockyard/core/resources/container";
import { asList, type Variables } from "./request.js";

/** Puts the command inside its wrapper, along with the task's variables. Gives the words to run. */
export function wrap(
  wrapper: readonly string[],
  command: CommandWork["command"],
  variables: Variables,
): { command: string[]; env: Variables } {
  return { command: [...passingVariables(wrapper, Object.keys(variables)), ...asList(command)], env: {} };
}
