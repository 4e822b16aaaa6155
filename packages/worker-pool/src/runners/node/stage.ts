import { mkdirSync } from "node:fs";
import { taskVariables } from "../../workers/surroundings.js";
import type { Calls } from "./messages.js";

/** Gives each call its folder and variables. They are changed only when they differ, which is seldom. */
export class Stage {
  readonly workDir: string = process.cwd();

  #calls: Calls | undefined;
  /** What the variables of the last call have hidden. */
  #hidden: [name: string, value: string | undefined][] = [];

  set(calls: Calls, memory: string): void {
    const { cwd = this.workDir, env = {} } = calls;
    if (calls !== this.#calls) {
      this.#uncover();
      const own = taskVariables(calls.name, calls.number, memory);
      for (const name in own) setVariable(name, own[name]);
      this.#hidden = Object.keys(env).map((name) => [name, process.env[name]]);
      Object.assign(process.env, env);
      this.#calls = calls;
    }
    enter(cwd);
  }

  /** A module is shared by many calls, so it loads with the surroundings of none. */
  reset(): void {
    this.#uncover();
    enter(this.workDir);
  }

  #uncover(): void {
    for (const [name, value] of this.#hidden.splice(0)) setVariable(name, value);
  }
}

function enter(folder: string): void {
  if (currentFolder() === folder) return;
  mkdirSync(folder, { recursive: true });
  process.chdir(folder);
}

function currentFolder(): string | undefined {
  try {
    return process.cwd();
  } catch {
    return undefined; // A task has removed it.
  }
}

function setVariable(name: string, value: string | undefined): void {
  if (value === undefined) delete process.env[name];
  else if (process.env[name] !== value) process.env[name] = value;
}
