import { formatCount, invalidConfig, plural, someOf } from "@blockyard/core";
import { CANCEL_TASKS, type TaskChoice } from "@blockyard/runtime";
import { selectTasks } from "../runs/select.js";
import { commandFor, existingRunDir, type Target } from "../runs/target.js";
import { oneLine, print, printJson, say } from "../view/text.js";
import { withLiveRun } from "./ask.js";

/** Stops the chosen tasks of a live run, and no others. */
export async function cancelChosen(target: Target, choice: TaskChoice, json: boolean | undefined): Promise<void> {
  const runDir = existingRunDir(target);
  const cancelled = await withLiveRun(runDir, (client) => client.ask(CANCEL_TASKS, choice));
  if (!cancelled) {
    const remedy = `To end any jobs that it has left: ${commandFor("cancel", target)}`;
    throw invalidConfig(`The run is not live, so its tasks cannot be cancelled one by one. ${remedy}`);
  }
  const { running, waiting, stopping, keys } = cancelled;
  const count = running + waiting;
  if (count === 0) refuseUnlessEnded(runDir, target, choice);
  if (json) return printJson(cancelled);
  if (count === 0) return print(["Nothing was cancelled: every task that matches has already ended.\n"]);
  const parts = [running > 0 && plural(running, "running task"), waiting > 0 && plural(waiting, "waiting task")];
  const which = someOf(
    keys.map((key) => oneLine(key)),
    count,
  );
  await print([
    `Cancelled ${parts.filter(Boolean).join(" and ")}: ${which}.\n`,
    stopping > 0 ? `${formatCount(stopping)} still stopping: ${commandFor("tasks", target, "--running")}\n` : "",
  ]);
  const [subject, object] = count > 1 ? ["They are", "them"] : ["It is", "it"];
  say(`${subject} still to be done, so the next \`run\` starts ${object} again. \`reload\` does so only with --rerun.`);
}

function refuseUnlessEnded(runDir: string, target: Target, choice: TaskChoice): void {
  const { history, rows } = selectTasks(runDir, choice, new Map());
  history.close();
  if (rows.length > 0) return;
  throw invalidConfig(`No task matches, so nothing was cancelled. To list them: ${commandFor("tasks", target)}`);
}
