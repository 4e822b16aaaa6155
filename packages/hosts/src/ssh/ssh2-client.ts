import { spawn } from "node:child_process";
import { once } from "node:events";
import { connect, type Socket } from "node:net";
import { Duplex, PassThrough } from "node:stream";
import { BlockyardError, invalidConfig, messageOf } from "@blockyard/core";
import ssh2, { type Client, type ClientChannel, type ServerHostKeyAlgorithm } from "ssh2";
import { openAskpass } from "./askpass.js";
import { Authenticator } from "./authenticate.js";
import { readSshConfig, type SshConfig, type SshTarget } from "./config.js";
import { noCommonKeyType, orOpenSsh } from "./key-refusals.js";
import { checkHostKey, findKnownHost, hostKeyAlgorithms, type KnownHost, refuseUncheckable } from "./known-hosts.js";
import { endedEarly, keepTail, type Login, type SshClient, type SshSession, unreachable } from "./login.js";
import type { UnlockedKeys } from "./user-keys.js";

const MAX_JUMPS = 8;
/** What may be on its way here at once. With the usual 2 MiB, a 50 ms round trip allows only 40 MB/s. */
const WINDOW_BYTES = 8 * 2 ** 20;
const WINDOW_STEP_BYTES = 512 * 2 ** 10;

/** The built-in client. */
export class Ssh2Client implements SshClient {
  readonly #target: SshTarget;
  readonly #unlocked: UnlockedKeys = new Map();

  constructor(target: SshTarget) {
    this.#target = target;
  }

  async connect(command: string, login: Login, address: string | undefined): Promise<SshSession> {
    const route = await this.#route(this.#target, undefined, 0);
    for (const config of route) refuseUncheckable(config);
    let client: Client | undefined;
    let reached: string | undefined;
    for (const [i, config] of route.entries()) {
      const host = (i === route.length - 1 && address) || config.hostname;
      login.expect(`an answer from ${host}, port ${config.port}`, config.connectTimeoutMs);
      const socket = await login.race(dial(client, config, host, login)).catch((error: unknown) => {
        throw error instanceof BlockyardError ? error : unreachable(config.alias, reasonOf(error));
      });
      reached = (socket as Partial<Socket>).remoteAddress;
      client = await this.#logIn(socket, config, await findKnownHost(config, reached), login);
    }

    login.expect("a session");
    const channel = await login.race(execute(client as Client, command, login.host));
    keepWindowOpen(client as Client, channel);
    const stderr = keepTail(channel.stderr);
    const ended = new Promise<BlockyardError>((resolve) => {
      channel.on("error", () => {});
      channel.on("close", (exitCode?: number | null) => {
        resolve(
          exitCode === undefined
            ? unreachable(login.host, "the connection was closed")
            : endedEarly(login.host, stderr()),
        );
      });
      login.onAbort(() => resolve(login.signal.reason));
    });
    return { input: channel, output: channel, address: reached, ended };
  }

  async pin(session: SshSession, serverAddress: string | undefined): Promise<string | undefined> {
    // A jump host resolves the name, so only the server can say which address that gave.
    return session.address ?? serverAddress;
  }

  /** The hosts to log in to, nearest first. As with ssh, only the first of a list of jumps may have jumps of its own. */
  async #route(target: SshTarget, jumps: readonly string[] | undefined, depth: number): Promise<SshConfig[]> {
    if (depth > MAX_JUMPS) {
      const problem = `The ProxyJump settings for ${this.#target.host} go round in a circle`;
      throw invalidConfig(`${problem}. Give the jump host \`ProxyJump none\` in ~/.ssh/config`);
    }
    const config = await readSshConfig(target);
    const before = jumps ?? config.jumps;
    const last = before.at(-1);
    if (last === undefined) return [config];
    // `ssh -G` puts an address in brackets, which ssh itself takes only in a URL.
    const host = /(:\d+|\])$/.test(last) && !last.startsWith("ssh://") ? `ssh://${last}` : last;
    const earlier = before.length > 1 ? before.slice(0, -1) : undefined;
    return [...(await this.#route({ host, configFile: target.configFile }, earlier, depth + 1)), config];
  }

  async #logIn(sock: Duplex, config: SshConfig, known: KnownHost, login: Login): Promise<Client> {
    login.signal.throwIfAborted();
    if (sock.destroyed) throw unreachable(config.alias, "the connection was closed");
    const authenticator = new Authenticator(config, login, this.#unlocked);
    const client = new ssh2.Client();
    const ready = new Promise<void>((resolve) => client.on("ready", resolve));
    client.on("error", (error) => {
      if (error.level === "agent") return;
      if (/no matching host key format/.test(error.message)) return login.abort(noCommonKeyType(config.alias));
      const refused = /too many authentication failures/i.test(error.message);
      login.abort(refused ? authenticator.failure() : orOpenSsh(unreachable(config.alias, error.message)));
    });
    client.on("banner", (text) => login.hear(text));
    client.on("close", () => login.abort(unreachable(config.alias, "the connection was closed")));
    client.on("change password", () => {
      const message = `Your password on ${config.alias} has expired. Change it with \`ssh ${config.alias}\``;
      login.abort(new BlockyardError("LOGIN_FAILED", message));
    });
    client.connect({
      sock,
      username: config.user,
      // It would run on while someone types a code. The login has a deadline of its own.
      readyTimeout: 0,
      algorithms: { serverHostKey: hostKeyAlgorithms(config, known.byName.keys) as ServerHostKeyAlgorithm[] },
      // This must stay synchronous: ssh2 takes a promise for a yes.
      hostVerifier: (key: Buffer): boolean => {
        const refusal = checkHostKey(config, known, key);
        if (refusal) login.abort(refusal);
        return !refusal;
      },
      authHandler: (offered, _partial, next): void => {
        login.expect("the login");
        authenticator
          .next(offered)
          .then((method) => login.signal.aborted || next(method))
          .catch((error: unknown) => login.abort(error));
      },
    });
    hearInstructions(client, login);
    await login.race(ready);
    return client;
  }
}

/** ssh2 reopens its window only once half is used, which halves a download's speed. This opens it sooner, and wider. */
function keepWindowOpen(client: Client, channel: ClientChannel): void {
  const { _protocol } = client as { _protocol?: { channelWindowAdjust?(id: number, bytes: number): void } };
  const { incoming, outgoing } = channel as { incoming?: { window: number }; outgoing?: { id: number; state: string } };
  if (!_protocol?.channelWindowAdjust || !incoming || !outgoing) return;
  const reopen = (): void => {
    const used = WINDOW_BYTES - incoming.window;
    if (!(used >= WINDOW_STEP_BYTES) || outgoing.state !== "open") return;
    incoming.window += used;
    _protocol.channelWindowAdjust?.(outgoing.id, used);
  };
  // Listening any earlier would start the flow before its reader is there.
  channel.once("resume", () => channel.on("data", reopen));
}

type InfoHandler = (protocol: unknown, name: string, instructions: string, prompts?: unknown[]) => void;

/** ssh2 answers a challenge that has no question by itself, and has no event for its text. */
function hearInstructions(client: Client, login: Login): void {
  const { _protocol } = client as { _protocol?: { _handlers?: Record<string, InfoHandler | undefined> } };
  const handlers = _protocol?._handlers;
  const answer = handlers?.USERAUTH_INFO_REQUEST;
  if (!answer) return;
  handlers.USERAUTH_INFO_REQUEST = (protocol, name, instructions, prompts): void => {
    if (!prompts?.length) login.hear(`${[name, instructions].filter(Boolean).join("\n")}\n`);
    answer(protocol, name, instructions, prompts);
  };
}

async function dial(through: Client | undefined, config: SshConfig, host: string, login: Login): Promise<Duplex> {
  if (through) {
    return new Promise((resolve, reject) => {
      through.forwardOut("127.0.0.1", 0, host, config.port, (error, stream) => {
        if (error) reject(new Error(`the jump host says "${error.message}"`));
        else resolve(stream);
      });
    });
  }
  if (config.proxyCommand) return dialByCommand(config.proxyCommand, config.alias, login);
  const socket = connect({ host, port: config.port, noDelay: true, autoSelectFamily: true }).unref();
  socket.on("error", () => {});
  login.onAbort(() => socket.destroy());
  await once(socket, "connect");
  return socket;
}

async function dialByCommand(command: string, alias: string, login: Login): Promise<Duplex> {
  // The command is most often ssh, which may have questions of its own.
  const env = { ...process.env, ...(await openAskpass(login)) };
  login.expect("its ProxyCommand");
  // In a session of its own, or Ctrl-C would cut the link before the jobs are cancelled.
  const child = spawn("/bin/sh", ["-c", `exec ${command}`], { detached: true, env });
  const stderr = keepTail(child.stderr);
  child.stderr.on("data", (chunk: Buffer) => login.hear(chunk.toString()));
  child.unref();
  for (const pipe of [child.stdin, child.stdout, child.stderr]) (pipe as Socket).unref().on("error", () => {});
  const fail = (): void => {
    const problem = `Could not reach ${alias}: its ProxyCommand ended (${stderr() || "no message"})`;
    const code = /Permission denied \(/.test(stderr()) ? "LOGIN_FAILED" : "HOST_UNREACHABLE";
    login.abort(orOpenSsh(new BlockyardError(code, `${problem}. Check that \`ssh ${alias}\` works`)));
  };
  child.on("error", fail).on("close", fail);
  child.on("exit", () => setTimeout(fail, 500).unref());
  login.onAbort(() => child.kill());
  // The end of its pipes is not passed on, since that would be reported ahead of the reason that it gives.
  const [readable, writable] = [child.stdout.pipe(new PassThrough(), { end: false }), new PassThrough()];
  writable.pipe(child.stdin);
  return Duplex.from({ readable, writable }).on("error", () => {});
}

function execute(client: Client, command: string, host: string): Promise<ClientChannel> {
  return new Promise((resolve, reject) => {
    client.exec(command, (error, channel) => {
      if (error) reject(unreachable(host, `it would not run a command (${error.message})`));
      else resolve(channel);
    });
  });
}

/** A name with several addresses fails with one error for each, and no message of its own. */
function reasonOf(error: unknown): string {
  return error instanceof AggregateError ? error.errors.map(messageOf).join(", ") : messageOf(error);
}
