import Denque from "denque";
import TinyQueue from "tinyqueue";
import type { Task } from "./task.js";

interface Level {
  readonly priority: number;
  readonly tasks: Denque<Task>;
}

/** A task that comes back belongs near the front, and one that has changed class near the back. */
function placeOf({ id }: Task, tasks: Denque<Task>): number {
  let [low, high] = [0, tasks.length];
  while (low < high) {
    const middle = (low + high) >>> 1;
    if ((tasks.peekAt(middle) as Task).id < id) low = middle + 1;
    else high = middle;
  }
  return low;
}

/** The tasks of one class that wait for room: highest priority first, then oldest. */
export class ReadyQueue {
  size: number = 0;
  readonly #levels: Map<number, Level> = new Map();
  readonly #order: TinyQueue<Level> = new TinyQueue<Level>([], (a, b) => b.priority - a.priority);

  add(task: Task): void {
    const { priority } = task.prepared;
    let level = this.#levels.get(priority);
    if (!level) {
      level = { priority, tasks: new Denque() };
      this.#levels.set(priority, level);
      this.#order.push(level);
    }
    const { tasks } = level;
    if (task.id > (tasks.peekBack()?.id ?? 0)) tasks.push(task);
    else {
      const place = placeOf(task, tasks);
      if (place === 0) tasks.unshift(task);
      else tasks.splice(place, 0, task);
    }
    task.waitsFor = "room";
    this.size++;
  }

  /** The task keeps its place until it reaches the front, where `peek` drops it. */
  remove(task: Task): void {
    task.waitsFor = undefined;
    if (--this.size === 0) this.peek();
  }

  /** In no particular order. One that has left and come back may still have its old place too. */
  list(): Set<Task> {
    const all = [...this.#levels.values()].flatMap(({ tasks }) => tasks.toArray());
    return new Set(all.filter((task) => task.waitsFor === "room" && task.taskClass.queue === this));
  }

  peek(): Task | undefined {
    for (let level = this.#order.peek(); level; level = this.#order.peek()) {
      for (let task = level.tasks.peekFront(); task; task = level.tasks.peekFront()) {
        if (task.waitsFor === "room" && task.taskClass.queue === this) return task;
        level.tasks.shift();
      }
      this.#order.pop();
      this.#levels.delete(level.priority);
    }
    return undefined;
  }
}
