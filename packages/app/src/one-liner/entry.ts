// A line as the entry of a run file, and the tasks that its values make.
import {
  CommandReader,
  type Inherited,
  openStream,
  pointOutLookalikes,
  type StreamedTask,
  taskSchema,
} from "@blockyard/campaign";
import { invalidTask } from "@blockyard/core";
import { parseConfig } from "@blockyard/core/config";
import type { TaskOptions } from "@blockyard/core/engine";
import type { Line, Values } from "./line.js";
import { type Command, cellsOf, commandOf, escapeDollars } from "./placeholders.js";

const STDIN = "stdin";

export interface LineEntry {
  /** As a run file has it, apart from its rows. */
  readonly typed: Readonly<Record<string, unknown>>;
  /** Absent where the values are whole commands. */
  readonly command?: Command;
}

export function entryOf(line: Line): LineEntry {
  if (line.words.length === 0) return { typed: { commands: STDIN, ...line.settings } };
  const command = commandOf(line);
  const keys = command.columns.filter(({ isKey }) => isKey).map(({ name }) => name);
  return {
    command,
    typed: { run: command.run, ...(keys.length < command.columns.length && { key: keys }), ...line.settings },
  };
}

/** Makes tasks one at a time, and remembers nothing of them. */
export class LineTasks {
  readonly options: TaskOptions;
  readonly notices: readonly string[];
  readonly #command: Command | undefined;
  readonly #commands: CommandReader;
  readonly #stream: ReturnType<typeof openStream>;
  readonly #notify: (message: string) => void;
  #hasLookalikes = false;
  #records = 0;
  #tasks = 0;

  /** Makes the checks that a run file's entry gets, and throws `INVALID_TASK`. `cwd` is taken as it is. */
  constructor(line: Line, inherited: Inherited, notify: (message: string) => void, cwd?: string) {
    const { typed, command } = entryOf(line);
    const refuse = (message: string): never => {
      throw invalidTask(message);
    };
    const entry = { ...typed, cwd: cwd && escapeDollars(cwd) };
    const spec = parseConfig(taskSchema, entry, { keys: "snake", code: "INVALID_TASK" });
    const names = command?.columns.map(({ name }) => name) ?? ["command"];
    this.#stream = openStream({ name: line.name, spec, names, inherited, refuse: (_, message) => refuse(message) });
    this.#command = command;
    this.#notify = notify;
    this.#commands = new CommandReader(STDIN, refuse, notify);
    this.options = this.#stream.options;
    this.notices = [...(command?.notices ?? []), ...this.#stream.notices];
  }

  /** A task's parameters. Nothing for a comment, or for a line that the next one continues. */
  cellsOf(values: Values): string[] | undefined {
    if (this.#command) return cellsOf(this.#command, values, ++this.#tasks);
    const text = values[0] as string;
    const command = this.#commands.take(text, ++this.#records);
    for (const notice of this.#hasLookalikes ? [] : pointOutLookalikes(text, STDIN)) {
      this.#notify(notice.replace(/:\d+/, `:${this.#records}`));
      this.#hasLookalikes = true;
    }
    return command && [command.text];
  }

  /** Of a last command that ends in a backslash. */
  lastCells(): string[] | undefined {
    const command = this.#commands.end();
    return command && [command.text];
  }

  taskOf(cells: readonly string[]): StreamedTask {
    return this.#stream.taskOf(cells);
  }

  get needsVariables(): boolean {
    return this.#command?.needsVariables ?? true;
  }
}

/** Where else the variables that a command reads may be set. */
export function inheritedFrom(executors: Readonly<Record<string, { provider: { workerInit?: string } }>>): Inherited {
  const setUp = Object.values(executors).map(({ provider }) => provider.workerInit ?? "");
  return { setUp: setUp.join("\n"), names: Object.keys(process.env) };
}
