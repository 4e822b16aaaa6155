// The engine of one Python `Executor`: a yard, behind a socket.
import type { Duplex } from "node:stream";
import { setTimeout as sleep } from "node:timers/promises";
import { BlockyardError, hasCode, messageOf } from "@blockyard/core";
import { snakeKeys } from "@blockyard/core/config";
import { MAX_PAYLOAD_BYTES } from "@blockyard/core/protocol";
import type { SshPrompt } from "@blockyard/hosts/ssh";
import { Events } from "../library/events.js";
import { type StartedYard, startYard } from "../library/start.js";
import { FROM_CLIENT, FrameWriter, frameReader, TO_CLIENT } from "./frames.js";
import { readOptions } from "./options.js";
import { describeError } from "./outcome.js";
import { type CallDetails, type Client, ClientTasks, type CommandDetails, type FormDetails } from "./tasks.js";
import type { ValueDetails } from "./values.js";

interface StartRequest extends Client {
  readonly do: "start";
  readonly options: object;
  /** Someone is there to answer the questions of an SSH login. */
  readonly canAsk: boolean;
}

type ClientRequest =
  | StartRequest
  | { readonly do: "reply"; readonly question: number; readonly answer: string | null }
  | { readonly do: "check"; readonly options: object }
  | { readonly do: "running" | "cancel" | "stop"; readonly task: number }
  | { readonly do: "abandon"; readonly tasks: readonly number[] }
  | { readonly do: "status" | "room" }
  | {
      readonly do: "upload" | "download";
      readonly transfer: number;
      readonly paths: string[];
      readonly executor: string | null;
    }
  | { readonly do: "stop_transfer"; readonly transfer: number }
  | { readonly do: "close"; readonly cancel: "waiting" | "all" | null };

/** The engine of a program that has just been killed holds the run until it has released its blocks. */
const LOCK_WAIT_MS = 5000;
const LOCK_POLL_MS = 250;
const ROOM_POLL_MS = 10;

export class Bridge {
  /** Resolves once the run is over, and the client has been told or has gone. */
  readonly ended: Promise<void>;

  readonly #socket: Duplex;
  readonly #writer: FrameWriter;
  readonly #questions = new Map<number, (answer: string | undefined) => void>();
  readonly #transfers = new Map<number, AbortController>();
  #starting: Promise<unknown> | undefined;
  #started: { readonly open: StartedYard; readonly tasks: ClientTasks } | undefined;
  #lastQuestion = 0;
  #isClientGone = false;
  #isOver = false;
  #onEnded = (): void => {};

  constructor(socket: Duplex) {
    this.#socket = socket;
    this.#writer = new FrameWriter(socket);
    this.ended = new Promise((resolve) => {
      this.#onEnded = resolve;
    });
    socket.on("data", frameReader(this.#onFrame));
    for (const event of ["end", "error"]) socket.on(event, () => void this.#onClientGone());
  }

  readonly #onFrame = (kind: number, id: number, details: unknown, body: Buffer): void => {
    const tasks = this.#started?.tasks;
    if (kind === FROM_CLIENT.call) tasks?.call(id, details as CallDetails | undefined, body);
    else if (kind === FROM_CLIENT.form) tasks?.setForm(details as FormDetails);
    else if (kind === FROM_CLIENT.command) tasks?.command(id, details as CommandDetails);
    else if (kind === FROM_CLIENT.value) tasks?.values.supply(id, details as ValueDetails, body);
    else if (kind === FROM_CLIENT.free) tasks?.values.free(id);
    else void this.#answer(id, details as ClientRequest);
  };

  /** A request whose id is 0 wants no answer. */
  async #answer(id: number, request: ClientRequest): Promise<void> {
    try {
      const value = (await this.#handle(request)) ?? null;
      if (id > 0) this.#send({ value }, id);
    } catch (error) {
      if (id > 0) this.#send({ error: describeError(error) }, id);
    }
  }

  #handle(request: ClientRequest): unknown {
    if (request.do === "start") {
      this.#starting = this.#start(request);
      return this.#starting;
    }
    if (request.do === "reply") return this.#questions.get(request.question)?.(request.answer ?? undefined);
    if (!this.#started) throw new BlockyardError("INTERNAL", "The engine has not started");
    const { open, tasks } = this.#started;
    switch (request.do) {
      case "check":
        return readOptions(request.options, "command") && request.options;
      case "running":
        return tasks.isRunning(request.task);
      case "cancel":
      case "stop":
        return tasks.cancel(request.task, request.do === "stop");
      case "abandon":
        return tasks.cancelWaiting(request.tasks);
      case "status":
        return snakeKeys(open.yard.status());
      case "upload":
      case "download": {
        const { paths, executor, transfer } = request;
        const stop = new AbortController();
        this.#transfers.set(transfer, stop);
        const options = { executor: executor ?? undefined, signal: stop.signal };
        const copying = open.yard[request.do](paths.length > 0 ? paths : undefined, options);
        return copying.finally(() => this.#transfers.delete(transfer));
      }
      case "stop_transfer":
        return this.#transfers.get(request.transfer)?.abort();
      case "room":
        return waitForRoom(tasks);
      case "close":
        if (request.cancel === "waiting") tasks.cancelWaiting();
        if (request.cancel === "all") tasks.expectCancelled();
        return this.#end(open.yard.close({ cancel: request.cancel === "all" }));
    }
  }

  /** Gives the most bytes that one value may take. */
  async #start({ options, canAsk, ...client }: StartRequest): Promise<number> {
    const typed: object = { ...options, ssh_prompt: canAsk ? this.#ask : undefined };
    const untilMs = performance.now() + LOCK_WAIT_MS;
    // Heard from the first, since starting may mean fetching Node.js and uploading for minutes.
    const events = new Events();
    events.on("notice", ({ message, executor }) => {
      this.#send({ notice: executor === undefined ? message : `${executor}: ${message}` });
    });
    let open: StartedYard | undefined;
    while (!open) {
      open = await startYard(typed, "snake", events).catch((error) => {
        if (!hasCode(error, "RUN_LOCKED") || performance.now() > untilMs || this.#isClientGone) throw error;
        return sleep(LOCK_POLL_MS, undefined);
      });
    }
    const tasks = new ClientTasks(open, client, open.providers, (id, { details, body }) =>
      this.#writer.write(TO_CLIENT.result, id, details, body),
    );
    this.#started = { open, tasks };
    return MAX_PAYLOAD_BYTES;
  }

  readonly #ask: SshPrompt = ({ kind, message, echo, signal }) => {
    if (kind === "instructions") return void this.#send({ notice: message });
    if (this.#isClientGone || signal.aborted) return undefined;
    const id = ++this.#lastQuestion;
    this.#send({ question: message, echo, id });
    return new Promise<string | undefined>((resolve) => {
      this.#questions.set(id, resolve);
      signal.addEventListener("abort", () => resolve(undefined), { once: true });
    }).finally(() => this.#questions.delete(id));
  };

  async #onClientGone(): Promise<void> {
    if (this.#isClientGone) return;
    this.#isClientGone = true;
    for (const reply of this.#questions.values()) reply(undefined);
    await this.#starting?.catch(() => {});
    await this.#end(this.#started?.open.interrupt("The Python program ended"));
  }

  async #end(closing: Promise<void> | undefined): Promise<void> {
    const failure = await closing?.catch((error: unknown) => ({ error }));
    if (this.#isOver) return;
    this.#isOver = true;
    // Jobs may be left, and there is nobody to raise this to.
    if (failure && this.#isClientGone) process.stderr.write(`blockyard: ${messageOf(failure.error)}\n`);
    const status = snakeKeys(this.#started?.open.yard.status());
    this.#send({ closed: true, status, error: failure && describeError(failure.error) });
    this.#writer.flush();
    if (this.#isClientGone) this.#onEnded();
    else this.#socket.end(this.#onEnded);
  }

  #send(message: object, id = 0): void {
    this.#writer.write(TO_CLIENT.message, id, message);
  }
}

async function waitForRoom(tasks: ClientTasks): Promise<void> {
  while (tasks.isFull) await sleep(ROOM_POLL_MS);
}
