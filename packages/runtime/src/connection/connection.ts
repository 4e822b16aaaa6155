import type { Duplex } from "node:stream";
import { messageOf } from "@blockyard/core";
import { nowMs } from "@blockyard/hosts/system";
import Denque from "denque";
import { encodeFrame, FrameDecoder, HEARTBEAT } from "./frames.js";

/** The most that is encrypted in one go, so that a large message never stalls the event loop. */
const CHUNK_BYTES = 2 ** 20;
const END_DEADLINE_MS = 10_000;

export interface ConnectionOptions<In> {
  /** How often to show a sign of life when there is nothing to say. Without it, no heartbeats are sent. */
  readonly heartbeatMs?: number;
  /** Never called after `end` or `destroy`. */
  onMessage(message: In): void;
  /** Called once, whichever side closed, and never during a method of the connection. */
  onClose(reason: string): void;
}

/** Messages in order over a byte stream. */
export class Connection<In extends object, Out extends object> {
  /** When bytes last came. Every chunk of a large message counts, so it cannot be mistaken for silence. */
  heardAtMs: number = nowMs();

  readonly #stream: Duplex;
  readonly #options: ConnectionOptions<In>;
  readonly #decoder = new FrameDecoder<In>();
  readonly #unsent = new Denque<Buffer>();
  #timer: NodeJS.Timeout | undefined;
  #state: "open" | "ending" | "closed" = "open";

  constructor(stream: Duplex, options: ConnectionOptions<In>) {
    this.#stream = stream;
    this.#options = options;
    stream.on("data", (bytes: Buffer) => this.receive(bytes));
    stream.on("drain", () => this.#flush());
    stream.on("error", (error) => this.destroy(error.message));
    stream.on("end", () => this.destroy("closed by the other side"));
    stream.on("close", () => this.destroy("closed"));
    if (options.heartbeatMs) this.#timer = setInterval(() => this.#beat(), options.heartbeatMs).unref();
    if (stream.destroyed) this.destroy("closed");
  }

  /** The message is copied at once, but for its `bulk`, which must not change. */
  send(message: Out): void {
    if (this.#state !== "open") return;
    for (const part of encodeFrame(message)) {
      for (let start = 0; start < part.length; start += CHUNK_BYTES) {
        this.#unsent.push(part.length <= CHUNK_BYTES ? part : part.subarray(start, start + CHUNK_BYTES));
      }
    }
    this.#flush();
  }

  /** Whoever opened a socket with `onread` calls this, as it has no data events. The bytes are not kept. */
  receive(bytes: Buffer): void {
    this.heardAtMs = nowMs();
    if (this.#state !== "open") return;
    let messages: In[];
    try {
      messages = this.#decoder.push(bytes);
    } catch (error) {
      this.destroy(messageOf(error));
      return;
    }
    for (const message of messages) if (this.#state === "open") this.#options.onMessage(message);
  }

  /** Sends what is waiting, then closes. */
  end(): void {
    if (this.#state !== "open") return;
    this.#state = "ending";
    clearInterval(this.#timer);
    this.#timer = setTimeout(() => this.destroy("the other side did not close"), END_DEADLINE_MS).unref();
    this.#flush();
  }

  destroy(reason = "closed by this side"): void {
    if (this.#state === "closed") return;
    this.#state = "closed";
    clearTimeout(this.#timer);
    this.#unsent.clear();
    this.#stream.destroy();
    process.nextTick(() => this.#options.onClose(reason));
  }

  #beat(): void {
    if (this.#unsent.isEmpty() && !this.#stream.writableNeedDrain) this.#stream.write(HEARTBEAT);
  }

  #flush(): void {
    while (!this.#unsent.isEmpty() && !this.#stream.writableNeedDrain) {
      const parts: Buffer[] = [];
      let bytes = 0;
      while (bytes < CHUNK_BYTES && !this.#unsent.isEmpty()) {
        const part = this.#unsent.shift() as Buffer;
        parts.push(part);
        bytes += part.length;
      }
      this.#stream.write(parts.length === 1 ? parts[0] : Buffer.concat(parts, bytes));
    }
    if (this.#state === "ending" && this.#unsent.isEmpty() && !this.#stream.writableEnded) this.#stream.end();
  }
}
