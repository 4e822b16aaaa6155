import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { type ExecOptions, type StartOptions, start, type Yard } from "blockyard";
import { expect, onTestFinished } from "vitest";
import { tempDir } from "./helpers.js";

/** A yard whose commands can be held open, so that a test decides what runs beside what, and for how long. */
export interface GatedYard {
  readonly yard: Yard;
  readonly dir: string;
  /** Runs `script`, then waits for `end(name)`. Resolves to its output. */
  hold(name: string, options?: ExecOptions, script?: string): Promise<string>;
  end(...names: string[]): void;
  /** The names of the held commands, in the order in which they started. */
  started(): string[];
  untilStarted(...names: string[]): Promise<void>;
}

export async function gatedYard(executors: StartOptions["executors"]): Promise<GatedYard> {
  const dir = tempDir({ started: "" });
  const yard = await start({ executors, workDir: dir, runDir: join(dir, "run") });
  onTestFinished(() => yard.close({ cancel: true }));
  const started = (): string[] => readFileSync(join(dir, "started"), "utf8").split("\n").filter(Boolean);
  return {
    yard,
    dir,
    started,
    hold(name, options, script = "") {
      const command = `${script}\necho ${name} >> started; until [ -e end-${name} ]; do sleep 0.05; done`;
      const output = yard.exec(command, options).then(({ stdout }) => stdout.trim());
      // What is still held when the test ends is cancelled.
      output.catch(() => {});
      return output;
    },
    end(...names) {
      for (const name of names) writeFileSync(join(dir, `end-${name}`), "");
    },
    untilStarted: (...names) => expect.poll(started).toEqual(expect.arrayContaining(names)),
  };
}

/** A pretend node, whatever this machine has. */
export function rehearsal<Size extends object>(size: Size): Size & { type: "local"; oversubscribe: true } {
  return { type: "local", oversubscribe: true, ...size };
}
