import type { TaskQuery } from "../report/common/find-tasks.js";
import { type Report, type Reporter, RunReporter } from "../report/reporter.js";
import { runDirOf, type Target } from "../runs/target.js";
import { readPointer } from "./pointer.js";
import { RemoteReporter } from "./reporter.js";

/** Reports on a run wherever it is just now, as it is detached to an SSH host and brought home again. */
export class FollowingReporter implements Reporter {
  readonly #target: Target;
  #current: { readonly place: string; readonly reporter: Reporter } | undefined;

  constructor(target: Target) {
    this.#target = target;
  }

  async report(query: TaskQuery): Promise<Report> {
    const pointer = readPointer(runDirOf(this.#target));
    const place = JSON.stringify(pointer ?? "here");
    if (this.#current?.place !== place) {
      await this.close();
      const reporter = pointer ? new RemoteReporter(pointer, this.#target) : new RunReporter(this.#target);
      this.#current = { place, reporter };
    }
    return this.#current.reporter.report(query);
  }

  async close(): Promise<void> {
    await this.#current?.reporter.close();
  }
}
