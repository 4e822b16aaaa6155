import { setTimeout as sleep } from "node:timers/promises";
import { nowMs } from "@blockyard/hosts/system";
import { presentOf } from "@blockyard/journal";
import type { Command } from "commander";
import { createLogUpdate } from "log-update";
import { EXIT } from "../runs/exit-codes.js";
import { type Inspection, inspectRun } from "../runs/inspect.js";
import { existingRunDir, type Target } from "../runs/target.js";
import { snapshotJson } from "../view/json.js";
import { renderStatus } from "../view/status.js";
import { isTerminal, print, printJson, wrap } from "../view/text.js";
import { existingRunCommand } from "./options.js";

const WATCH_MS = 1000;
const PLAIN_GAP_MS = 10_000;

interface StatusOptions {
  readonly runDir?: string;
  readonly json?: boolean;
  readonly watch?: boolean;
}

function toJson({ state, snapshot }: Inspection): object {
  return snapshot ? snapshotJson(snapshot, state) : { state };
}

/** The top is what matters, and what scrolls off a terminal cannot be redrawn. */
function fitScreen(text: string, { rows, columns }: NodeJS.WriteStream): string {
  const lines = text.split("\n").flatMap((line) => wrap(line, (columns || 80) - 1, 2));
  return lines.slice(0, (rows || 24) - 2).join("\n");
}

/** Follows the run to its end, and exits as `run` did. */
async function watch(runDir: string, target: Target, json: boolean | undefined): Promise<void> {
  const update =
    !json && isTerminal(process.stdout) ? createLogUpdate(process.stdout, { showCursor: true }) : undefined;
  let unread = false;
  process.stdout.once("error", () => {
    unread = true;
  });
  for (let shownAtMs = 0; !unread; await sleep(WATCH_MS)) {
    const inspection = inspectRun(runDir);
    const over = inspection.state === "finished" || inspection.state === "crashed";
    const text = json
      ? JSON.stringify(toJson(inspection))
      : renderStatus(inspection, target, presentOf(inspection.snapshot));
    if (update && !over) {
      update(fitScreen(text, process.stdout));
    } else if (json || over || nowMs() - shownAtMs >= PLAIN_GAP_MS) {
      update?.clear();
      await print([text, json || over ? "\n" : "\n\n"]);
      shownAtMs = nowMs();
    }
    if (!over) continue;
    process.exitCode = EXIT[inspection.snapshot?.end?.outcome ?? "failed"] ?? EXIT.failed;
    return;
  }
}

export function addStatusCommand(program: Command): void {
  existingRunCommand(program, "status", "show a live, crashed or finished run")
    .option("--watch", "keep showing it until it ends, then exit as the run did")
    .option("--json", "print JSON; with --watch, one line a second")
    .action(async (file: string | undefined, options: StatusOptions): Promise<void> => {
      const target = { file, runDir: options.runDir };
      const runDir = existingRunDir(target);
      if (options.watch) return watch(runDir, target, options.json);
      const inspection = inspectRun(runDir);
      if (options.json) return printJson(toJson(inspection));
      await print([renderStatus(inspection, target, presentOf(inspection.snapshot)), "\n"]);
    });
}
