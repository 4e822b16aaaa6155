import { once } from "node:events";
import { resolve } from "node:path";
import { dialRun } from "@blockyard/runtime";
import type { Command } from "commander";
import { EXIT } from "../runs/exit-codes.js";
import { say } from "../view/text.js";

/** For our own use over SSH. It exits as for bad input if the run is not live. */
export function addRelayCommand(program: Command): void {
  program
    .command("relay", { hidden: true })
    .description("join stdin and stdout to the control channel of a live run")
    .requiredOption("--run-dir <dir>")
    .action(async ({ runDir }: { runDir: string }) => {
      const channel = await dialRun(resolve(runDir), say);
      process.exitCode = channel ? EXIT.succeeded : EXIT.badInput;
      if (!channel) return;
      process.stdin.pipe(channel).pipe(process.stdout);
      await once(channel, "close").finally(() => process.stdin.destroy());
    });
}
