import type { ControlClient } from "../control/client.js";
import { LIST_TASKS, type LiveChoice, type LiveTask } from "./task-requests.js";

/** The running and waiting tasks, by key. Asking only for the running ones costs the run nothing per waiting task. */
export async function liveTasks(client: ControlClient, choice: LiveChoice = {}): Promise<Map<string, LiveTask>> {
  const tasks = new Map<string, LiveTask>();
  const onItem = (page: LiveTask[]): void => {
    for (const task of page) tasks.set(task.key, task);
  };
  await client.ask(LIST_TASKS, choice, { onItem });
  return tasks;
}
