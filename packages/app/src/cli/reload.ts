import { resolve } from "node:path";
import type { RevisionKind } from "@blockyard/campaign";
import { plural, someOf } from "@blockyard/core";
import { snakeKeys } from "@blockyard/core/config";
import type { Command } from "commander";
import { notLive, RELOAD, type Reloaded } from "../run-file/reload.js";
import { commandFor, existingRunDir, type Target } from "../runs/target.js";
import { oneLine, print, printJson, say } from "../view/text.js";
import { withLiveRun } from "./ask.js";
import { type CampaignFlags, choosingCommand } from "./options.js";

/** In the order that they are shown. */
const HEADINGS: Readonly<Record<RevisionKind, (tasks: string) => string>> = {
  added: (tasks) => `Added ${tasks}`,
  changed: (tasks) => `Changed ${tasks}`,
  retried: (tasks) => `Trying ${tasks} again`,
  rerun: (tasks) => `Running ${tasks} again, for --rerun`,
  outdated: (tasks) => `Running ${tasks} again, as out of date`,
  updated: (tasks) => `Gave new settings to ${tasks} yet to start`,
  removed: (tasks) => `Removed ${tasks}`,
  stopped: (tasks) => `Stopping ${tasks} that had started`,
  stillCancelled: (tasks) => `Left ${tasks} cancelled, which --rerun would start`,
  leftOut: (tasks) => `Left out ${tasks}, by --where or --limit`,
};

export function addReloadCommand(program: Command): void {
  choosingCommand(program, "reload", "have the live run take up its edited file, and try failed tasks again").action(
    async (file: string, { runDir, rerun, accept, where, json }: CampaignFlags): Promise<void> => {
      const target = { file, runDir };
      const choice = { path: resolve(file), rerun, accept, where };
      const reloaded = await withLiveRun(existingRunDir(target), (client) =>
        client.ask(RELOAD, choice, { onItem: say }),
      );
      if (!reloaded) throw notLive(target);
      await (json ? printJson(snakeKeys(reloaded)) : print(render(reloaded, target).map((line) => `${line}\n`)));
    },
  );
}

function render({ tasks, applied, needsRestart }: Reloaded, target: Target): string[] {
  const lines = Object.entries(HEADINGS).flatMap(([kind, heading]) => {
    const { count, keys } = tasks[kind as RevisionKind];
    const which = someOf(
      keys.map((key) => oneLine(key)),
      count,
    );
    return count > 0 ? [`${heading(plural(count, "task"))}: ${which}.`] : [];
  });
  if (applied.length > 0) lines.push(`Now in force: ${oneLine(applied.join(", "), 1000)}.`);
  if (needsRestart.length > 0) {
    const restart = `${commandFor("cancel", target)}, and run it again. Finished tasks are kept`;
    lines.push(`Not in force until a restart: ${oneLine(needsRestart.join(", "), 1000)}.`, `To restart: ${restart}.`);
  }
  return lines.length > 0 ? lines : ["Nothing has changed."];
}
