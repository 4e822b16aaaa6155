import { PROCESSES } from "../../probe/limits.js";
import type { RunnerFactory } from "../../workers/runner.js";
import { PythonCaller } from "./caller.js";
import { PythonRanks } from "./ranks.js";

export const PYTHON_RUNNERS: RunnerFactory<"python"> = {
  processes: PROCESSES.shell,
  warming: "its init and its imports to finish",
  keyOf: ({ interpreter: { program, init, version, modules }, launch }) =>
    JSON.stringify(launch ? [init] : [program, init, version, modules?.id]),
  create: ({ interpreter, launch }, placement, context) =>
    launch ? new PythonRanks(interpreter.init, placement, context) : new PythonCaller(interpreter, placement, context),
};
