import { fileURLToPath } from "node:url";
import { parseArgs } from "node:util";
import { IN_WORKER } from "@blockyard/core/protocol";
import type { NodeScheduler } from "@blockyard/core/resources";
import { restoreVariables } from "@blockyard/hosts/system";
import { chooseNodeForCalls } from "../call-node.js";

/** One bundled file is the manager, its workers, and what cleans up after it. Each loads only its own part. */
export async function runManagerProgram(schedulers: readonly NodeScheduler[]): Promise<void> {
  restoreVariables();
  const { values, positionals } = parseArgs({
    allowPositionals: true,
    options: {
      "run-dir": { type: "string" },
      block: { type: "string" },
      worker: { type: "boolean" },
      sweep: { type: "string" },
      check: { type: "boolean" },
    },
  });

  // Node would answer this signal by opening a debugger, which any user of the node could connect to.
  process.on("SIGUSR1", () => {});

  if (values.worker) {
    Reflect.set(globalThis, IN_WORKER, true);
    const { CallWorker } = await import("../runners/node/worker.js");
    new CallWorker();
  } else if (values.sweep && values["run-dir"]) {
    const { sweep } = await import("../processes/guardian.js");
    await sweep(positionals, values["run-dir"], values.sweep);
  } else if (values["run-dir"] && values.block) {
    const managerPath = fileURLToPath(import.meta.url);
    const [{ startManager }] = await Promise.all([import("../manager/start.js"), chooseNodeForCalls(managerPath)]);
    await startManager(values["run-dir"], values.block, managerPath, schedulers);
  } else if (values.check) {
    // That Node has got this far is the answer.
    process.exit(0);
  } else {
    console.error("Blockyard starts this program on each node, as: manager.mjs --run-dir FOLDER --block NAME");
    process.exitCode = 2;
  }
}
