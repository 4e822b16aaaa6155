import { spawn } from "node:child_process";
import { lookup } from "node:dns/promises";
import type { Socket } from "node:net";
import { BlockyardError } from "@blockyard/core";
import { killGroup, runCommand } from "../commands.js";
import { openAskpass } from "./askpass.js";
import { readSshConfig, type SshTarget, targetArguments } from "./config.js";
import { changedKey, fingerprintIn, noCommonKeyType, revokedKey, unknownKey } from "./key-refusals.js";
import {
  endedEarly,
  keepTail,
  type Login,
  NOBODY_TO_ASK,
  type SshClient,
  type SshSession,
  unreachable,
} from "./login.js";

/** These override the user's settings, which are made for a person at a shell. */
const SETTINGS = [
  "StrictHostKeyChecking=yes",
  // An open control socket is used, but we never become one: others' sessions would end with our run.
  "ControlMaster=no",
  "ClearAllForwardings=yes",
  "ForwardAgent=no",
  "ForwardX11=no",
  "PermitLocalCommand=no",
  "RemoteCommand=none",
  // Any quieter, and ssh does not say why a handshake failed.
  "LogLevel=INFO",
];

/** The system's own ssh. */
export class OpenSshClient implements SshClient {
  readonly #target: SshTarget;

  constructor(target: SshTarget) {
    this.#target = target;
  }

  async connect(command: string, login: Login, address: string | undefined): Promise<SshSession> {
    const { host } = this.#target;
    const config = await readSshConfig(this.#target);
    const target = targetArguments(this.#target);
    const shared =
      config.controlPath !== undefined && (await runCommand(["ssh", "-O", "check", ...target])).exitCode === 0;
    const settings = [
      ...SETTINGS,
      `ConnectTimeout=${config.connectTimeoutMs / 1000}`,
      ...(login.attended ? [] : ["BatchMode=yes"]),
      ...(address ? [`HostName=${address}`, `HostKeyAlias=${config.keyName}`] : []),
    ];
    const askpass = await openAskpass(login);
    login.expect("the login");
    const child = spawn("ssh", ["-T", ...settings.flatMap((setting) => ["-o", setting]), ...target, command], {
      detached: true,
      env: { ...process.env, ...askpass },
    });
    child.unref();
    for (const pipe of [child.stdin, child.stdout, child.stderr]) (pipe as Socket).unref().on("error", () => {});
    const stderr = keepTail(child.stderr);
    child.stderr.on("data", (chunk: Buffer) => login.hear(chunk.toString()));
    // A ProxyCommand may hold the pipes after ssh has gone, so `close` is given only a moment to come.
    const fail = (): void =>
      login.abort(explainExit(host, child.exitCode, stderr(), login.attended && !config.batchMode));
    child.on("error", fail).on("close", fail);
    child.on("exit", () => setTimeout(fail, 500).unref());
    const ended = new Promise<BlockyardError>((resolve) => {
      login.onAbort(() => {
        // The whole group, with the clients for jump hosts, and without the chance to send anything more.
        if (child.pid && child.exitCode === null && child.signalCode === null) killGroup(child.pid);
        for (const pipe of [child.stdin, child.stdout, child.stderr]) pipe.destroy();
        resolve(login.signal.reason);
      });
    });
    return { input: child.stdout, output: child.stdin, shared, ended };
  }

  /** Naming an address changes what `Match` and `%h` see, so it is done only where there is a choice of machines. */
  async pin(session: SshSession, serverAddress: string | undefined): Promise<string | undefined> {
    if (session.shared) return undefined;
    const { hostname, jumps } = await readSshConfig(this.#target);
    if (jumps.length > 0) return serverAddress;
    const all = await lookup(hostname, { all: true }).catch(() => []);
    return all.length > 1 && all.some(({ address }) => address === serverAddress) ? serverAddress : undefined;
  }
}

/** ssh exits with 255 for all of its own failures, so only its words tell them apart. */
export function explainExit(host: string, exitCode: number | null, stderr: string, couldAsk: boolean): BlockyardError {
  const lines = stderr.split("\n").filter(Boolean);
  if (exitCode !== 255 && exitCode !== null) return endedEarly(host, stderr);
  if (/REVOKED HOST KEY|revoked by file/.test(stderr)) return revokedKey(host, "in known_hosts or RevokedHostKeys");
  if (/no matching host key type/.test(stderr)) return noCommonKeyType(host);
  if (/Host key verification failed/.test(stderr)) {
    if (!/has changed/i.test(stderr)) return unknownKey(host, undefined);
    const removal =
      /ssh-keygen -f .*/.exec(stderr)?.[0] ?? `ssh-keygen -R ${/key for (\S+) has changed/.exec(stderr)?.[1] ?? host}`;
    return changedKey(host, fingerprintIn(stderr) ?? "another", removal);
  }
  const refusal = lines.find((line) => /Permission denied \(|Too many authentication failures/.test(line));
  if (refusal) {
    const message = [`${host} refused the login (${refusal.replace(/\.$/, "")})`, ...(couldAsk ? [] : [NOBODY_TO_ASK])];
    return new BlockyardError("LOGIN_FAILED", `${message.join(". ")}. Check that \`ssh ${host}\` works`);
  }
  return unreachable(host, lines.slice(-3).join("; ").replace(/\.$/, "") || "the connection was closed");
}
