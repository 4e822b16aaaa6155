import { closeSync, openSync, writeSync } from "node:fs";
import { createInterface } from "node:readline";
import { Writable } from "node:stream";
import { isatty, ReadStream } from "node:tty";
import { stripVTControlCharacters } from "node:util";

export interface SshQuestion {
  /** The host that is being reached, as the configuration names it. */
  readonly host: string;
  /**
   * `challenge` is the server's own question, such as a one-time code. `reconnect` asks whether someone is there to log
   * in again after a lost link: any answer means yes. `instructions` are only to be shown, while the server waits.
   */
  readonly kind: "passphrase" | "password" | "challenge" | "reconnect" | "instructions";
  readonly message: string;
  /** Whether the answer may be shown as it is typed. */
  readonly echo: boolean;
  /** Aborts when the answer is no longer needed. */
  readonly signal: AbortSignal;
}

/** Gives the answer, or `undefined` to give up on the login. */
export type SshPrompt = (question: SshQuestion) => string | undefined | Promise<string | undefined>;

let queue: Promise<unknown> = Promise.resolve();
let prompting = false;

/** While it is true, nothing else should draw on the terminal. */
export function isPrompting(): boolean {
  return prompting;
}

/** Absent where nobody is watching a terminal. */
export function terminalPrompt(): SshPrompt | undefined {
  if (!isatty(0) && !isatty(2)) return undefined;
  return (question) => {
    const answer = queue.then(() => askOnTerminal(question));
    queue = answer.catch(() => {});
    return answer;
  };
}

/** Uses the terminal itself, as ssh does, so that redirected streams neither hide the question nor answer it. */
async function askOnTerminal({ kind, message, echo, signal }: SshQuestion): Promise<string | undefined> {
  if (signal.aborted) return undefined;
  const screen = openSync("/dev/tty", "w");
  if (kind === "instructions") {
    writeSync(screen, `${stripVTControlCharacters(message)}\n`);
    return void closeSync(screen);
  }
  const input = new ReadStream(openSync("/dev/tty", "r"));
  const output = new Writable({
    write: (chunk: Buffer, _encoding, done): void => {
      if (echo) writeSync(screen, chunk);
      done();
    },
  });
  const lines = createInterface({ input, output, terminal: true, historySize: 0, prompt: "", signal });
  prompting = true;
  try {
    writeSync(screen, stripVTControlCharacters(message));
    return await new Promise((resolve) => {
      lines.on("line", resolve).on("close", () => resolve(undefined));
      // A raw terminal turns Ctrl-C into a key.
      lines.on("SIGINT", () => {
        lines.close();
        process.kill(process.pid, "SIGINT");
      });
    });
  } finally {
    prompting = false;
    lines.close();
    input.destroy();
    if (!echo) writeSync(screen, "\n");
    closeSync(screen);
  }
}
