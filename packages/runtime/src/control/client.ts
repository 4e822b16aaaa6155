import type { Duplex } from "node:stream";
import { BlockyardError, formatDuration } from "@blockyard/core";
import { Connection } from "../connection/connection.js";
import { watchSilence } from "../connection/silence.js";
import { type ControlRequest, type FromClient, type FromRun, HEARTBEAT_MS } from "./messages.js";

/** A coordinator that is working through a million rows says nothing meanwhile. */
const SILENCE_MS = 60_000;

export interface AskOptions<Item> {
  /** Items come in order, and the run sends no faster than this resolves. If it throws, so does `ask`. */
  onItem?(item: Item): void | Promise<void>;
  /** Withdraws the request, and `ask` rejects with the reason. */
  readonly signal?: AbortSignal;
}

interface Pending {
  receive(message: FromRun): void;
  cut(error: BlockyardError): void;
}

/** A client's end of the control channel. It keeps the process alive until it is closed, by either side. */
export class ControlClient {
  readonly #connection: Connection<FromRun, FromClient>;
  readonly #pending = new Map<number, Pending>();
  #lastId = 0;
  #closed: BlockyardError | undefined;

  constructor(stream: Duplex) {
    this.#connection = new Connection(stream, {
      heartbeatMs: HEARTBEAT_MS,
      onMessage: (message) => this.#pending.get(message.id)?.receive(message),
      onClose: (reason) => {
        clearInterval(timer);
        const message = `The run has ended, or stopped answering (${reason}). \`blockyard status\` says which`;
        this.#closed = new BlockyardError("CLOSED", message);
        for (const pending of this.#pending.values()) pending.cut(this.#closed);
      },
    });
    const timer = watchSilence(this.#connection, SILENCE_MS);
  }

  get isClosed(): boolean {
    return this.#closed !== undefined;
  }

  /** Several may be under way at once. Rejects with what the run's handler threw, or `CLOSED` if no answer comes. */
  ask<Params, Reply, Item>(
    { name, patienceMs }: ControlRequest<Params, Reply, Item>,
    params: NoInfer<Params>,
    { onItem, signal }: AskOptions<Item> = {},
  ): Promise<Reply> {
    const id = ++this.#lastId;
    let timer: NodeJS.Timeout | undefined;
    let abort = (): void => {};
    return new Promise<Reply>((resolve, reject) => {
      if (this.#closed) throw this.#closed;
      signal?.throwIfAborted();
      let queue: Promise<void> = Promise.resolve();
      const inTurn = (action: () => void | Promise<void>): void => {
        queue = queue.then(async () => {
          if (!this.#pending.has(id)) return;
          // The time that an item takes to deal with is not the run's.
          clearTimeout(timer);
          await action();
          if (this.#pending.has(id) && patienceMs !== Infinity) timer = setTimeout(giveUp, patienceMs);
        });
        queue.catch(reject);
      };
      const giveUp = (): void => {
        const problem = `The run did not answer \`${name}\` within ${formatDuration(patienceMs)}`;
        reject(new BlockyardError("CLOSED", `${problem}. It may yet act on it: see \`blockyard status\``));
      };
      const take = async (message: FromRun): Promise<void> => {
        if (message.type === "reply") return resolve(message.reply as Reply);
        if (message.type === "error") return reject(new BlockyardError(message.code, message.message));
        await onItem?.(message.item as Item);
        this.#connection.send({ type: "taken", id });
      };
      this.#pending.set(id, {
        receive: (message) => inTurn(() => take(message)),
        cut: (error) => inTurn(() => reject(error)),
      });
      abort = () => reject(signal?.reason);
      signal?.addEventListener("abort", abort);
      inTurn(() => this.#connection.send({ type: "ask", id, name, params }));
    })
      .catch((error: unknown) => {
        this.#connection.send({ type: "withdraw", id });
        throw error;
      })
      .finally(() => {
        this.#pending.delete(id);
        clearTimeout(timer);
        signal?.removeEventListener("abort", abort);
      });
  }

  close(): void {
    this.#connection.destroy();
  }
}
