import TinyQueue from "tinyqueue";
import type { Task, TaskClass } from "./task.js";

/** How many blocked classes of one executor a round of placement tries. */
export const DEPTH = 64;

/** A class with the rank that it had when it was put off. */
interface Deferred {
  readonly taskClass: TaskClass;
  readonly next: Task;
}

/** Higher priority first, then oldest. */
export function byRank(a: Task, b: Task): number {
  return b.prepared.priority - a.prepared.priority || a.id - b.id;
}

/** Both classes have a task ready. */
export function byNextTask(a: TaskClass, b: TaskClass): number {
  return byRank(a.queue.peek() as Task, b.queue.peek() as Task);
}

/** Classes that wait for a limit stand in a line of their own, so that they put off no other. */
function homeOf({ routes, allowed }: TaskClass): string {
  return allowed?.tasks === 0 ? `limit ${allowed.limit}` : (routes[0]?.executor ?? "");
}

/**
 * The classes that a round of placement looks at. A table with resources per row can make a class of every task,
 * and trying them all whenever a task ends would cost the square of their number.
 */
export class Shortlist {
  readonly #listed: Set<TaskClass> = new Set();
  /** By what they wait for. */
  readonly #putOff: Map<string, TinyQueue<Deferred>> = new Map();

  add(taskClass: TaskClass): void {
    this.#listed.add(taskClass);
  }

  /** Those that have a task ready. */
  ready(): TaskClass[] {
    for (const taskClass of this.#listed) {
      if (taskClass.queue.size > 0) continue;
      taskClass.blocked = false;
      taskClass.claim = undefined;
      this.#listed.delete(taskClass);
    }
    return [...this.#listed];
  }

  /**
   * Offers room in rank order, until every class is empty or blocked, or stands behind `DEPTH` blocked ones.
   * `start` says whether it started a task; `last` tells it that no class ranks behind.
   */
  offerRoom(start: (taskClass: TaskClass, last: boolean) => boolean): void {
    const order = new TinyQueue(this.ready(), byNextTask);
    const blocked = new Map<string, number>();
    for (;;) {
      for (const [home, entries] of this.#putOff) if ((blocked.get(home) ?? 0) < DEPTH) this.#bringBack(entries, order);
      const taskClass = order.pop();
      if (!taskClass) return;
      if (start(taskClass, order.length === 0 && this.#putOff.size === 0)) {
        if (taskClass.queue.size > 0) order.push(taskClass);
        continue;
      }
      const home = homeOf(taskClass);
      const count = (blocked.get(home) ?? 0) + 1;
      blocked.set(home, count);
      if (count > DEPTH) this.#defer(taskClass, home);
    }
  }

  #bringBack(entries: TinyQueue<Deferred>, order: TinyQueue<TaskClass>): void {
    for (let entry = entries.peek(); entry; entry = entries.peek()) {
      const rival = order.peek()?.queue.peek();
      if (rival && byRank(rival, entry.next) <= 0) return;
      entries.pop();
      const { taskClass } = entry;
      if (this.#listed.has(taskClass)) continue;
      this.#listed.add(taskClass);
      if (taskClass.queue.size > 0) order.push(taskClass);
    }
  }

  /** Lists every class again, for one round. False if none had been put off. */
  listAll(): boolean {
    if (this.#putOff.size === 0) return false;
    for (const { data } of this.#putOff.values()) for (const { taskClass } of data) this.#listed.add(taskClass);
    this.#putOff.clear();
    return true;
  }

  #defer(taskClass: TaskClass, home: string): void {
    const entries = this.#putOff.get(home) ?? new TinyQueue<Deferred>([], (a, b) => byRank(a.next, b.next));
    this.#putOff.set(home, entries);
    entries.push({ taskClass, next: taskClass.queue.peek() as Task });
    this.#listed.delete(taskClass);
  }
}
