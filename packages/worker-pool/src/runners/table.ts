import type { Work, WorkKind } from "@blockyard/core/protocol";
import type { RunnerFactory } from "../workers/runner.js";
import { NODE_RUNNERS } from "./node/caller.js";
import { PYTHON_RUNNERS } from "./python/runners.js";
import { SHELL_RUNNERS } from "./shell/shell.js";

/** A new kind of work needs a folder beside this file, and a line here. */
const FACTORIES: { readonly [Kind in WorkKind]: RunnerFactory<Kind> } = {
  call: NODE_RUNNERS,
  command: SHELL_RUNNERS,
  python: PYTHON_RUNNERS,
};

export function factoryFor<Kind extends WorkKind>(work: Work<Kind>): RunnerFactory<Kind> {
  return FACTORIES[work.kind];
}
