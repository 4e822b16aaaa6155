import { EventEmitter, once } from "node:events";
import type { Duplex } from "node:stream";
import { setTimeout as sleep } from "node:timers/promises";
import { BlockyardError, formatDuration, hasCode, messageOf } from "@blockyard/core";
import { GatewayClient } from "../gateway/client.js";
import { type BootstrapOptions, bootstrap, type RemoteInfo } from "./bootstrap.js";
import { Login, type SshClient } from "./login.js";
import type { SshPrompt } from "./prompt.js";
import { RemoteShell, SHELL_COMMAND } from "./shell.js";

const FIRST_RETRY_MS = 250;
/** Firewalls commonly ban an address that connects to SSH more than a few times a minute. */
const LONGEST_RETRY_MS = 15_000;
/** A silent connection may yet recover, which is worth waiting for when a new one needs a person. */
const PRECIOUS_SILENCE_MS = 3 * 60_000;
const MAX_REFUSED_LOGINS = 2;

export interface SshLinkOptions extends BootstrapOptions {
  readonly client: SshClient;
  readonly prompt?: SshPrompt;
  /** After this long without a byte the link counts as down, and after twice as long it is replaced. */
  readonly silenceMs: number;
  /** Readies a new gateway, after a lost link, before anyone else may use it. */
  restore(gateway: GatewayClient): Promise<void>;
  onConnection(stream: Duplex): void;
  onDown(reason: string): void;
  onUp(): void;
  onFailed(error: BlockyardError): void;
}

interface GatewayConnection {
  readonly gateway: GatewayClient;
  readonly login: Login;
  readonly remote: RemoteInfo;
  /** Where to dial for the same machine. */
  readonly address?: string;
}

/** Keeps one gateway running on an SSH host, through lost connections. */
export class SshLink {
  readonly #options: SshLinkOptions;
  readonly #changes = new EventEmitter().setMaxListeners(0);
  #connection: GatewayConnection | undefined;
  #login: Login | undefined;
  /** Why the link cannot be used just now. */
  #trouble: string | undefined;
  /** Why it never can again. */
  #ended: BlockyardError | undefined;

  constructor(options: SshLinkOptions) {
    this.#options = options;
  }

  async connect(): Promise<RemoteInfo> {
    this.#connection = await this.#dial(this.#options.prompt, undefined);
    return this.#connection.remote;
  }

  /** Throws `HOST_UNREACHABLE` while the link is down. */
  get gateway(): GatewayClient {
    if (this.#connection && this.#trouble === undefined) return this.#connection.gateway;
    throw new BlockyardError("HOST_UNREACHABLE", this.#trouble ?? `${this.#options.host} is not connected`);
  }

  async whenUp(timeoutMs: number, stop?: AbortSignal): Promise<GatewayClient> {
    if (this.#trouble !== undefined && !this.#ended) {
      const waiting = new AbortController();
      const giveUp = (): void => waiting.abort();
      const timer = setTimeout(giveUp, stop?.aborted ? 0 : timeoutMs).unref();
      stop?.addEventListener("abort", giveUp);
      await once(this.#changes, "change", { signal: waiting.signal }).catch(() => {});
      stop?.removeEventListener("abort", giveUp);
      clearTimeout(timer);
    }
    return this.gateway;
  }

  close(): void {
    this.#end(new BlockyardError("HOST_UNREACHABLE", `The connection to ${this.#options.host} has been closed`));
  }

  #end(error: BlockyardError): void {
    this.#ended ??= error;
    this.#trouble = this.#ended.message;
    this.#connection = undefined;
    this.#login?.abort(error);
    this.#changes.emit("change");
  }

  #begin(prompt: SshPrompt | undefined): Login {
    if (this.#ended) throw this.#ended;
    this.#login = new Login(this.#options.host, prompt, this.#options.notify);
    return this.#login;
  }

  async #dial(prompt: SshPrompt | undefined, pinned: string | undefined): Promise<GatewayConnection> {
    const { client, host, silenceMs } = this.#options;
    const login = this.#begin(prompt);
    try {
      const session = await login.race(client.connect(SHELL_COMMAND, login, pinned));
      const remote = await bootstrap(new RemoteShell(session, login), this.#options);
      const address = pinned ?? (await client.pin(session, remote.address));
      login.signal.throwIfAborted();
      login.succeed();
      const patienceMs = login.interactive || session.shared ? PRECIOUS_SILENCE_MS : 2 * silenceMs;
      const drop = (reason: string): void => login.abort(new Error(reason));
      const gateway: GatewayClient = new GatewayClient({
        input: session.input,
        output: session.output,
        onChannel: (channel) => this.#options.onConnection(channel),
        onBroken: drop,
        onSilence: (silentMs) => {
          if (silentMs >= patienceMs) drop(`no answer for ${formatDuration(silentMs)}`);
          if (this.#connection?.gateway !== gateway) return;
          if (silentMs >= silenceMs && this.#trouble === undefined) this.#down(`${host} has stopped answering`);
          else if (silentMs === 0 && this.#trouble !== undefined) this.#up();
        },
      });
      const connection = { gateway, login, remote, address };
      login.onAbort(() => this.#lose(connection));
      return connection;
    } catch (error) {
      login.abort(error);
      throw error;
    }
  }

  #lose(connection: GatewayConnection): void {
    const { reason } = connection.login.signal;
    const why = reason instanceof BlockyardError ? "" : ` (${messageOf(reason)})`;
    const message = `The connection to ${this.#options.host} was lost${why}`;
    const isCurrent = this.#connection === connection;
    if (isCurrent) {
      this.#connection = undefined;
      // Said before the managers' streams close, so that they are not taken for dead.
      this.#down(`${message}. Reconnecting`);
    }
    connection.gateway.destroy(new BlockyardError("HOST_UNREACHABLE", message));
    if (isCurrent) void this.#reconnect(connection);
  }

  async #reconnect(lost: GatewayConnection): Promise<void> {
    const { host, prompt, notify } = this.#options;
    let needsPerson = lost.login.interactive;
    let refusals = 0;
    for (let waitMs = FIRST_RETRY_MS; !this.#ended; waitMs = Math.min(2 * waitMs, LONGEST_RETRY_MS)) {
      await sleep(waitMs, undefined, { ref: false });
      try {
        if (needsPerson && !(await this.#isSomeoneThere())) {
          const problem = `The connection to ${host} was lost, and logging in again needs someone to answer its questions`;
          return this.#fail(new BlockyardError("LOGIN_FAILED", `${problem}. Run again to carry on`));
        }
        const connection = await this.#redial(lost, needsPerson ? prompt : undefined);
        await this.#options.restore(connection.gateway).catch((error: unknown) => connection.login.abort(error));
        connection.login.signal.throwIfAborted();
        const { hostname } = connection.remote;
        if (hostname !== lost.remote.hostname) notify(`Reconnected to ${hostname} in place of ${lost.remote.hostname}`);
        this.#connection = connection;
        return this.#up();
      } catch (error) {
        if (this.#ended) return;
        if (hasCode(error, "HOST_KEY_REFUSED") || hasCode(error, "RUN_LOCKED")) return this.#fail(error);
        if (hasCode(error, "LOGIN_FAILED")) {
          if (!prompt || ++refusals > MAX_REFUSED_LOGINS) return this.#fail(error);
          needsPerson = true;
        }
        this.#down(`${messageOf(error)}. Trying again`);
      }
    }
  }

  /** The same machine if it answers, since the managers know its address and `local` blocks run on it. */
  async #redial(lost: GatewayConnection, prompt: SshPrompt | undefined): Promise<GatewayConnection> {
    if (lost.address === undefined) return this.#dial(prompt, undefined);
    const dialSame = (): Promise<GatewayConnection | undefined> =>
      this.#dial(prompt, lost.address).catch((error: unknown) => {
        if (hasCode(error, "LOGIN_FAILED")) throw error;
        return undefined;
      });
    const same = await dialSame();
    if (same) return same;
    const any = await this.#dial(prompt, undefined);
    if (any.remote.hostname === lost.remote.hostname || any.login.interactive) return any;
    // The network may have come back only between the two tries.
    any.login.abort(new Error("it is another machine"));
    return (await dialSame()) ?? this.#dial(prompt, undefined);
  }

  /** Merely trying can send a push notification or count as a failed login, so a person is asked first. */
  async #isSomeoneThere(): Promise<boolean> {
    const { host, prompt } = this.#options;
    const login = this.#begin(prompt);
    this.#down(`The connection to ${host} was lost. Waiting for someone to log in again`);
    const question = `The connection to ${host} was lost. Press Enter to log in again: `;
    const answer = await login.ask("reconnect", question, true).catch(() => undefined);
    login.succeed();
    return answer !== undefined;
  }

  #down(reason: string): void {
    if (reason === this.#trouble) return;
    this.#trouble = reason;
    this.#options.onDown(reason);
  }

  #up(): void {
    this.#trouble = undefined;
    this.#options.onUp();
    this.#changes.emit("change");
  }

  #fail(error: BlockyardError): void {
    if (this.#ended) return;
    this.#end(error);
    this.#options.onFailed(error);
  }
}
