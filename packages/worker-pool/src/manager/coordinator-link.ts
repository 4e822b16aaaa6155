import { setImmediate as nextTurn } from "node:timers/promises";
import type { TLSSocket } from "node:tls";
import type { Contact, CoordinatorMessage, Hello, ManagerMessage } from "@blockyard/core/protocol";
import { Connection } from "@blockyard/runtime/connection";
import { Dialler } from "./dialler.js";

const HEARTBEATS_PER_TIMEOUT = 5;

export interface LinkEvents {
  /** Called for each new socket, when nothing more can come from the one before. */
  hello(): Hello;
  onMessage(message: CoordinatorMessage): void;
  onCut(reason: string): void;
}

/** The manager's tie to its coordinator, which outlives any one socket. */
export class CoordinatorLink {
  /** Whether the coordinator has answered the hello on the present socket. */
  isWelcomed = false;

  readonly #dialler: Dialler;
  readonly #events: LinkEvents;
  readonly #stop = new AbortController();
  #connection: Connection<CoordinatorMessage, ManagerMessage> | undefined;
  #running: Promise<void> | undefined;
  #heardAtMs = 0;
  #silentMs = 0;

  constructor(runDir: string, events: LinkEvents) {
    this.#dialler = new Dialler(runDir);
    this.#events = events;
  }

  get contact(): Contact | undefined {
    return this.#dialler.contact;
  }

  /** The first read of the contact file has neither failed nor succeeded. */
  get awaitsContact(): boolean {
    return !this.contact && this.#dialler.isReading;
  }

  open(): void {
    this.#running = this.#keepConnected();
  }

  /** Only after a welcome. */
  send(message: ManagerMessage): void {
    this.#connection?.send(message);
  }

  /** Counts time for which this process was awake. Its own pauses say nothing about the coordinator. */
  elapse(awakeMs: number): void {
    const connection = this.#connection;
    if (!connection || !this.contact) return;
    this.#silentMs = connection.heardAtMs === this.#heardAtMs ? this.#silentMs + awakeMs : 0;
    this.#heardAtMs = connection.heardAtMs;
    const { heartbeatTimeoutMs } = this.contact;
    if (this.#silentMs >= heartbeatTimeoutMs) connection.destroy(`silent for ${heartbeatTimeoutMs / 1000} s`);
  }

  /** Begins a new socket, for the sake of its hello. */
  dialAgain(reason: string): void {
    this.#connection?.destroy(reason);
  }

  /** Sends what is waiting, and dials no more. Gives a line for each address that has failed. */
  async close(): Promise<string[]> {
    this.#stop.abort();
    if (this.isWelcomed) this.#connection?.end();
    else this.#connection?.destroy("connected, but was not welcomed");
    await this.#running;
    await nextTurn();
    return [...this.#dialler.problems].map(([address, problem]) => `${address}: ${problem}`);
  }

  async #keepConnected(): Promise<void> {
    const stop = this.#stop.signal;
    while (!stop.aborted) {
      const found = await this.#dialler.dial(stop);
      if (!found) return;
      const reason = await this.#converse(found.socket);
      const wasWelcomed = this.isWelcomed;
      this.isWelcomed = false;
      this.#connection = undefined;
      if (wasWelcomed) this.#dialler.reset();
      this.#dialler.problems.set(found.address, reason);
      if (!wasWelcomed) await this.#dialler.pause(stop);
      else if (!stop.aborted) this.#events.onCut(reason);
    }
  }

  /** Resolves, with the reason, when the socket has closed. */
  #converse(socket: TLSSocket): Promise<string> {
    return new Promise((onClose) => {
      this.#connection = new Connection(socket, {
        heartbeatMs: (this.contact as Contact).heartbeatTimeoutMs / HEARTBEATS_PER_TIMEOUT,
        onClose,
        onMessage: (message: CoordinatorMessage) => {
          if (message.type === "welcome") this.isWelcomed = true;
          this.#events.onMessage(message);
        },
      });
      this.#connection.send(this.#events.hello());
    });
  }
}
