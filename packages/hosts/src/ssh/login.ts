import type { Readable, Writable } from "node:stream";
import { BlockyardError, formatDuration, messageOf } from "@blockyard/core";
import type { SshPrompt, SshQuestion } from "./prompt.js";

/** Long enough for a push notification to be answered, or for login scripts on a slow file system. */
const STEP_TIMEOUT_MS = 120_000;
/** A login that has said something, and then does not go on for this long, is waiting for the user to act on it. */
const INSTRUCTIONS_AFTER_MS = 1500;
const INSTRUCTIONS_TIMEOUT_MS = 600_000;
const STDERR_CHARACTERS = 2000;

/** One command running over one login. It ends with its `Login`, and does not keep the process alive. */
export interface SshSession {
  readonly input: Readable;
  readonly output: Writable;
  /** The address that was reached, where the client knows it. */
  readonly address?: string;
  /** It rides on a connection that the user opened. */
  readonly shared?: boolean;
  /** Resolves when it is over, with the reason. */
  readonly ended: Promise<BlockyardError>;
}

export interface SshClient {
  /** `address` picks one of the machines behind the host's name. */
  connect(command: string, login: Login, address: string | undefined): Promise<SshSession>;
  /** The address by which to reach the same machine again, given the one that the machine says was dialled. */
  pin(session: SshSession, serverAddress: string | undefined): Promise<string | undefined>;
}

/** One try at logging in: its questions, and a deadline that stands still while someone is answering. */
export class Login {
  readonly host: string;
  readonly signal: AbortSignal;
  /** Whether it needed something that only a person can give again. */
  interactive = false;
  readonly #prompt: SshPrompt | undefined;
  readonly #controller = new AbortController();
  readonly #notify: (message: string) => void;
  #timer: NodeJS.Timeout | undefined;
  /** What the server has said, and the user has not been shown. */
  #heard = "";
  #showTimer: NodeJS.Timeout | undefined;
  #isAdmitted = false;

  constructor(host: string, prompt: SshPrompt | undefined, notify: (message: string) => void) {
    this.#notify = notify;
    this.host = host;
    this.#prompt = prompt;
    this.signal = this.#controller.signal;
  }

  get attended(): boolean {
    return this.#prompt !== undefined;
  }

  /** Starts the deadline anew. */
  expect(what: string, timeoutMs: number = STEP_TIMEOUT_MS): void {
    clearTimeout(this.#timer);
    if (this.signal.aborted) return;
    const reason = `waited ${formatDuration(timeoutMs)} for ${what}`;
    this.#timer = setTimeout(() => this.abort(unreachable(this.host, reason)), timeoutMs).unref();
  }

  /** Takes a banner or instructions. Most are legal notices, so they are shown only if the login seems to hang on them. */
  hear(text: string): void {
    if (this.#isAdmitted) return;
    this.#heard = (this.#heard + text).slice(-STDERR_CHARACTERS);
    this.#showTimer ??= setTimeout(() => this.#showHeard(), INSTRUCTIONS_AFTER_MS).unref();
  }

  /** The server has let us in. */
  admit(): void {
    this.#isAdmitted = true;
    this.#takeHeard();
  }

  #takeHeard(): string {
    const text = this.#heard.replaceAll("\r", "").trim();
    clearTimeout(this.#showTimer);
    this.#showTimer = undefined;
    this.#heard = "";
    return text;
  }

  #showHeard(): void {
    const { host, signal } = this;
    const [prompt, message] = [this.#prompt, this.#takeHeard()];
    if (!message || signal.aborted) return;
    this.expect("the login", INSTRUCTIONS_TIMEOUT_MS);
    if (!prompt) this.#notify(`${host} says: ${message}`);
    else void (async () => prompt({ host, kind: "instructions", message, echo: true, signal }))().catch(() => {});
  }

  /** Rejects, and ends the login, if there is no answer. Nothing is then sent, so no failed login is counted. */
  async ask(kind: SshQuestion["kind"], question: string, echo: boolean): Promise<string> {
    const heard = this.#takeHeard();
    const message = heard && kind === "challenge" ? `${heard}\n${question}` : question;
    clearTimeout(this.#timer);
    let problem = "there was no answer";
    try {
      const answer = await this.race(this.#prompt?.({ host: this.host, kind, message, echo, signal: this.signal }));
      this.expect("the login");
      if (typeof answer === "string") return answer;
    } catch (error) {
      problem = messageOf(error);
    }
    this.abort(new BlockyardError("LOGIN_FAILED", `${this.host} asked "${question.trim()}", and ${problem}`));
    throw this.signal.reason;
  }

  /** Settles as `action` does, unless the login is aborted first. */
  race<T>(action: T | Promise<T>): Promise<T> {
    return new Promise((resolve, reject) => {
      const onAbort = (): void => reject(this.signal.reason);
      if (this.signal.aborted) onAbort();
      this.signal.addEventListener("abort", onAbort);
      Promise.resolve(action)
        .then(resolve, reject)
        .finally(() => this.signal.removeEventListener("abort", onAbort));
    });
  }

  /** Ends the login and whatever it has opened. The first reason stands. */
  abort(reason: unknown): void {
    clearTimeout(this.#timer);
    this.#controller.abort(reason);
  }

  onAbort(cleanUp: () => void): void {
    if (this.signal.aborted) cleanUp();
    else this.signal.addEventListener("abort", cleanUp);
  }

  succeed(): void {
    clearTimeout(this.#timer);
  }
}

export function unreachable(host: string, reason: string): BlockyardError {
  const remedy = `Check your network or VPN, and that \`ssh ${host}\` works`;
  return new BlockyardError("HOST_UNREACHABLE", `Could not reach ${host}: ${reason}. ${remedy}`);
}

/** The login worked, and then the command ended. */
export function endedEarly(host: string, stderr: string): BlockyardError {
  const problem = `The session on ${host} ended before Blockyard could start there${stderr ? ` (${stderr})` : ""}`;
  const remedy =
    `Check that \`ssh ${host} bash -lc hostname\` prints a name. ` +
    "Your login scripts must not exit, or `exec` another shell, when there is no terminal";
  return new BlockyardError("HOST_UNREACHABLE", `${problem}. ${remedy}`);
}

export function keepTail(stream: Readable): () => string {
  let tail = "";
  stream.on("data", (chunk: Buffer) => {
    tail = (tail + chunk.toString()).slice(-STDERR_CHARACTERS);
  });
  return () => tail.replaceAll("\r", "").trim();
}

export const NOBODY_TO_ASK =
  "If it needs a password, code or passphrase, run in a terminal (or give the library an `sshPrompt`), without BatchMode";
