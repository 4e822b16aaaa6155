import { once } from "node:events";
import type { Login, SshSession } from "./login.js";

const READY = "\nblockyard:ready\n";
const DONE = "\nblockyard:done ";
const PIECE_BYTES = 256 * 2 ** 10;
const MAX_CHATTER_BYTES = 2 ** 20;

/**
 * The one command that sshd runs. The user's shell reads it first, and that may be tcsh or fish, so it is one line of
 * single-quoted words. It starts a login bash that runs each NUL-terminated step sent to it. The login scripts cannot
 * read the steps or write between the answers, as the connection is parked on descriptors 8 and 9 while they run.
 */
export const SHELL_COMMAND: string = [
  "exec /bin/sh -c",
  `'exec 8<&0 9>&1 </dev/null >&2; BLOCKYARD_PATH=$PATH; export BLOCKYARD_PATH; exec bash -lc "$0"'`,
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

  readonly #onData = (chunk: Buffer): void => {
    this.#unread = Buffer.concat([this.#unread.subarray(-MAX_CHATTER_BYTES), chunk]);
    this.#wake?.();
  };

  constructor(session: SshSession, login: Login) {
    this.#session = session;
    this.#login = login;
    session.input.on("data", this.#onData);
    void session.ended.then((reason) => login.abort(reason));
  }

  async ready(): Promise<void> {
    this.#login.expect("the login and its scripts");
    await this.#readThrough(READY);
  }

  /** `input` is all of the step's standard input. */
  async step(script: string, input?: Uint8Array): Promise<StepResult> {
    const { output } = this.#session;
    // Whatever the step leaves unread is drained, or the shell would take it for more steps.
    const fed = input
      ? `head -c ${input.length} | { (${script}); status=$?; cat >/dev/null; exit $status; }`
      : `{ ${script}\n} </dev/null`;
    this.#login.expect("the shell there");
    output.write(`${fed} 2>&1; printf '${DONE}%s\\n' $?\0`);
    for (let at = 0; input && at < input.length; at += PIECE_BYTES) {
      this.#login.expect("a file to be taken");
      if (!output.write(input.subarray(at, at + PIECE_BYTES)))
        await this.#login.race(once(output, "drain").catch(() => {}));
    }
    const text = await this.#readThrough(DONE);
    return { ok: (await this.#readThrough("\n")) === "0", text: text.trim() };
  }

  /** Replaces the shell with a program, and leaves the session's input just after the program's `marker`. */
  async become(command: string, marker: string): Promise<void> {
    this.#login.expect("the gateway to start");
    this.#session.output.write(`exec ${command}\0`);
    await this.#readThrough(marker);
    this.#session.input.pause().off("data", this.#onData);
    if (this.#unread.length > 0) this.#session.input.unshift(this.#unread);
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
