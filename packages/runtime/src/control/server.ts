import type { Duplex } from "node:stream";
import { BlockyardError, messageOf } from "@blockyard/core";
import { readTerm } from "@blockyard/journal";
import { Connection } from "../connection/connection.js";
import { watchSilence } from "../connection/silence.js";
import { controlFolder } from "./address.js";
import { listenForCallers } from "./listener.js";
import { type ControlRequest, type FromClient, type FromRun, HEARTBEAT_MS } from "./messages.js";

/** How many items of one request may be on their way. */
const WINDOW = 4;
/** Long, because a client that waits for a pager is silent too, and all that it costs is its window. */
const SILENCE_MS = 600_000;
/** How long a run that has ended waits for clients to take their last answers. */
const GRACE_MS = 2000;

export interface Answering<Item> {
  /** Aborted once the client has withdrawn the request, or gone. */
  readonly signal: AbortSignal;
  /** Sends at once, and resolves when the client has room for more, or has gone. Awaiting it bounds the memory. */
  send(item: Item): Promise<void>;
}

/** What it throws reaches the client with its code and message. */
export type ControlHandler<Params, Reply, Item> = (
  params: Params,
  answering: Answering<Item>,
) => Reply | Promise<Reply>;

type AnyHandler = ControlHandler<unknown, unknown, unknown>;

interface Asked {
  readonly abort: AbortController;
  untaken: number;
  readonly onRoom: (() => void)[];
}

/** A run's end of the control channel. */
export class ControlServer {
  readonly #handlers = new Map<string, AnyHandler>();
  readonly #callers = new Set<Caller>();
  #stopListening: (() => void) | undefined;

  answer<Params, Reply, Item>(
    request: ControlRequest<Params, Reply, Item>,
    handler: NoInfer<ControlHandler<Params, Reply, Item>>,
  ): void {
    this.#handlers.set(request.name, handler as AnyHandler);
  }

  /** For the holder of the run's lock. */
  async open(runDir: string): Promise<void> {
    this.#stopListening = await listenForCallers(controlFolder(runDir, readTerm(runDir).number), (stream) => {
      const caller = new Caller(stream, this.#handlers);
      this.#callers.add(caller);
      void caller.gone.then(() => this.#callers.delete(caller));
    });
  }

  /** Gives the requests that are under way a moment to finish. */
  async close(): Promise<void> {
    const timer = setTimeout(() => this.destroy(), GRACE_MS);
    await Promise.all([...this.#callers].map((caller) => caller.dismiss()));
    clearTimeout(timer);
    this.destroy();
  }

  destroy(): void {
    for (const { connection } of this.#callers) connection.destroy();
    this.#stopListening?.();
    this.#stopListening = undefined;
  }
}

class Caller {
  readonly connection: Connection<FromClient, FromRun>;
  readonly gone: Promise<void>;
  readonly #handlers: ReadonlyMap<string, AnyHandler>;
  readonly #asked = new Map<number, Asked>();
  #dismissed = false;

  constructor(stream: Duplex, handlers: ReadonlyMap<string, AnyHandler>) {
    let onGone = (): void => {};
    this.gone = new Promise((resolve) => {
      onGone = resolve;
    });
    this.#handlers = handlers;
    this.connection = new Connection(stream, {
      heartbeatMs: HEARTBEAT_MS,
      onMessage: (message) => this.#receive(message),
      onClose: () => {
        clearInterval(timer);
        for (const asked of this.#asked.values()) withdraw(asked);
        onGone();
      },
    });
    const timer = watchSilence(this.connection, SILENCE_MS).unref();
  }

  dismiss(): Promise<void> {
    this.#dismissed = true;
    if (this.#asked.size === 0) this.connection.end();
    return this.gone;
  }

  #receive(message: FromClient): void {
    if (message.type === "ask") return void this.#answer(message);
    const asked = this.#asked.get(message.id);
    if (!asked) return;
    if (message.type === "withdraw") withdraw(asked);
    else if (--asked.untaken < WINDOW) for (const resolve of asked.onRoom.splice(0)) resolve();
  }

  async #answer({ id, name, params }: FromClient & { type: "ask" }): Promise<void> {
    const asked: Asked = { abort: new AbortController(), untaken: 0, onRoom: [] };
    const { signal } = asked.abort;
    const send = async (item: unknown): Promise<void> => {
      if (signal.aborted) return;
      this.connection.send({ type: "item", id, item });
      if (++asked.untaken >= WINDOW) await new Promise<void>((resolve) => asked.onRoom.push(resolve));
    };
    this.#asked.set(id, asked);
    try {
      const handler = this.#handlers.get(name);
      if (!handler) throw unknownRequest(name);
      this.connection.send({ type: "reply", id, reply: await handler(params, { signal, send }) });
    } catch (error) {
      const code = error instanceof BlockyardError ? error.code : "INTERNAL";
      this.connection.send({ type: "error", id, code, message: messageOf(error) });
    }
    this.#asked.delete(id);
    withdraw(asked);
    if (this.#dismissed) void this.dismiss();
  }
}

function withdraw({ abort, onRoom }: Asked): void {
  abort.abort();
  for (const resolve of onRoom.splice(0)) resolve();
}

function unknownRequest(name: string): BlockyardError {
  const causes = "It was started by a program, or by another release of Blockyard, or is still starting";
  return new BlockyardError("INVALID_CONFIG", `This run does not take \`${name}\`. ${causes}`);
}
