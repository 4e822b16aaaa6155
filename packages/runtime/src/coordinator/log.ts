import { close, mkdirSync, openSync, writeSync } from "node:fs";
import { join } from "node:path";
import { inspect } from "node:util";

/** As pino numbers them, whose tools can so read the file. That library takes longer to load than a run to start. */
const LEVELS = { info: 30, warn: 40, error: 50 } as const;

/** The coordinator's log, with a JSON object on each line. One that cannot be written is no reason to stop a run. */
export class Log {
  #file: number | undefined;

  constructor(runDir: string) {
    try {
      mkdirSync(runDir, { recursive: true });
      this.#file = openSync(join(runDir, "coordinator.log"), "a");
    } catch {
      this.#file = undefined;
    }
  }

  write(level: keyof typeof LEVELS, msg: string, facts: object): void {
    if (this.#file === undefined) return;
    try {
      writeSync(this.#file, `${lineOf(LEVELS[level], msg, facts)}\n`);
    } catch {
      // The disk may have room again for the next line.
    }
  }

  close(): void {
    const file = this.#file;
    this.#file = undefined;
    if (file !== undefined) close(file, () => {});
  }
}

function lineOf(level: number, msg: string, facts: object): string {
  const head = { level, time: Date.now(), pid: process.pid };
  try {
    return JSON.stringify({ ...head, ...facts, msg }, withErrors);
  } catch {
    // What a provider has thrown may hold a cycle or a bigint.
    return JSON.stringify({ ...head, facts: inspect(facts), msg });
  }
}

function withErrors(_key: string, value: unknown): unknown {
  if (!(value instanceof Error)) return value;
  return { ...value, type: value.name, message: value.message, stack: value.stack, cause: value.cause };
}
