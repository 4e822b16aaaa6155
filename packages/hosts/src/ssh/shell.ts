import { once } from "node:events";
import { promisify } from "node:util";
import { gzip } from "node:zlib";
import { shellQuote } from "@blockyard/core";
import type { TransferMeter } from "../transfer/meter.js";
import type { Login, SshSession } from "./login.js";

const READY = "\nblockyard:ready\n";
const DONE = "\nblockyard:done ";
const PIECE_BYTES = 256 * 2 ** 10;
const MAX_CHATTER_BYTES = 2 ** 20;

/**
 * The one command that sshd runs. The user's shell reads it first, and that may be tcsh or fish, so it is one line of
 * single-quoted words. It starts a login bash that runs each NUL-terminated step sent to it. The login scripts cannot
 * read the steps or write between the answers, as the connection is parked on descriptors 8 and 9 while they run.
 * The empty line that comes before them tells that the login itself is over.
 */
export const SHELL_COMMAND: string = [
  "exec /bin/sh -c",
  `'echo; exec 8<&0 9>&1 </dev/null >&2; BLOCKYARD_PATH=$PATH; export BLOCKYARD_PATH; exec bash -lc "$0"'`,
  `'set +euvxC; exec <&8 >&9 8<&- 9>&-; echo; echo blockyard:ready; while IFS= read -r -d "" step; do eval "$step"; done'`,
].join(" ");

export interface StepResult {
  readonly ok: boolean;
  /** Both streams. */
  readonly text: string;
}

/** Prepares the far side over the session that the gateway then takes over, so that one login is all it takes. */
export class RemoteShell {
  readonly #session: SshSession;
  readonly #login: Login;
  #unread: Buffer = Buffer.alloc(0);
  #wake: (() => void) | undefined;
  /** Answers are read in the order of their steps. */
  #lastAnswer: Promise<unknown> = Promise.resolve();

  readonly #onData = (chunk: Buffer): void => {
    this.#login.admit();
    this.#unread = Buffer.concat([this.#unread.subarray(-MAX_CHATTER_BYTES), chunk]);
    this.#wake?.();
  };

  constructor(session: SshSession, login: Login) {
    this.#session = session;
    this.#login = login;
    session.input.on("data", this.#onData);
    void session.ended.then((reason) => login.abort(reason));
  }

  /** Aborts when the session is over. */
  get signal(): AbortSignal {
    return this.#login.signal;
  }

  /** Starts the login's deadline anew, while this machine is busy with something. */
  keepOpen(what: string): void {
    this.#login.expect(what);
  }

  ready(): Promise<unknown> {
    return this.#inTurn("the login and its scripts", () => this.#readThrough(READY));
  }

  /** Writes a program. Gives the problem, if there is one. gzip's checksum tells a whole file from one that was cut short. */
  async send(path: string, content: Buffer, meter?: TransferMeter): Promise<string | undefined> {
    const script = `file=${shellQuote(path)}; partial=$file.$$.partial; trap 'command rm -f "$partial"' EXIT; trap exit HUP PIPE
      command mkdir -p -- "\${file%/*}" && gzip -dc >"$partial" && chmod +x "$partial" && command mv -f "$partial" "$file"`;
    const packed = await promisify(gzip)(content, { level: 1 });
    meter?.begin({ files: 1, bytes: packed.length });
    const { ok, text } = await this.step(script, packed, meter);
    return ok ? undefined : withoutLineNumber(text);
  }

  /** `input` is all of the step's standard input. A step without one need not wait for the answers to earlier ones. */
  async step(script: string, input?: Uint8Array, meter?: TransferMeter): Promise<StepResult> {
    const { output } = this.#session;
    // Whatever the step leaves unread is drained, or the shell would take it for more steps.
    const fed = input
      ? `head -c ${input.length} | { (${script}); status=$?; cat >/dev/null; exit $status; }`
      : `{ ${script}\n} </dev/null`;
    output.write(`${fed} 2>&1; printf '${DONE}%s\\n' $?\0`);
    for (let at = 0; input && at < input.length; at += PIECE_BYTES) {
      this.#login.expect("a file to be taken");
      if (!output.write(input.subarray(at, at + PIECE_BYTES)))
        await this.#login.race(once(output, "drain").catch(() => {}));
      meter?.add(Math.min(PIECE_BYTES, input.length - at));
      meter?.signal.throwIfAborted();
    }
    return this.#inTurn("the shell there", async () => {
      const text = await this.#readThrough(DONE);
      return { ok: (await this.#readThrough("\n")) === "0", text: text.trim() };
    });
  }

  /** Replaces the shell with a program if `condition` holds there, and tells whether it did. It is sent at once. */
  async becomeIf(condition: string, command: string): Promise<boolean> {
    const answer = this.step(`by_go=; ${condition} && by_go=1`);
    this.#session.output.write(`[[ ! $by_go ]] || exec ${command}\0`);
    return (await answer).ok;
  }

  /** Leaves the session's input just after the `marker` of the program that the shell has become. */
  async handOver(marker: string): Promise<void> {
    this.#login.expect("the gateway to start");
    await this.#readThrough(marker);
    this.#session.input.pause().off("data", this.#onData);
    if (this.#unread.length > 0) this.#session.input.unshift(this.#unread);
  }

  #inTurn<T>(what: string, read: () => Promise<T>): Promise<T> {
    const answer = this.#lastAnswer.then(() => {
      this.#login.expect(what);
      return read();
    });
    this.#lastAnswer = answer;
    return answer;
  }

  async #readThrough(marker: string): Promise<string> {
    while (!this.#unread.includes(marker)) {
      await this.#login.race(
        new Promise<void>((resolve) => {
          this.#wake = resolve;
        }),
      );
    }
    const at = this.#unread.indexOf(marker);
    const text = this.#unread.toString("utf8", 0, at);
    this.#unread = this.#unread.subarray(at + marker.length);
    return text;
  }
}

/** bash names a line of a script that the user never sees. */
export function withoutLineNumber(complaint: string): string {
  return complaint.replace(/^.*?line \d+: /, "");
}
