import { Duplex, type Readable, type Writable } from "node:stream";
import { finished } from "node:stream/promises";
import { BlockyardError, type ErrorCode, messageOf } from "@blockyard/core";

/** How far a sender may run ahead. It is twice SSH's own window, so one file fills the link while its reader writes. */
const WINDOW_BYTES = 4 * 2 ** 20;
/** Channels take turns in pieces of this size. */
const PIECE_BYTES = 32 * 2 ** 10;

const Frame = { open: 1, data: 2, end: 3, close: 4, credit: 5, ping: 6 } as const;
type FrameType = (typeof Frame)[keyof typeof Frame];

/** Type, channel and length. */
const HEAD_BYTES = 9;
const MAX_BODY_BYTES = 16 * 2 ** 20;
const BATCH_BYTES = 256 * 2 ** 10;
const EMPTY = Buffer.alloc(0);
const TICK_MS = 1000;

export interface MultiplexerOptions {
  readonly input: Readable;
  readonly output: Writable;
  /** The two ends number their channels apart. */
  readonly side: "coordinator" | "gateway";
  onChannel(channel: Channel, header: unknown): void;
  /** Called every tick. Ticks are counted, not timed, so that our own pauses are not held against the other end. */
  onSilence(silentMs: number): void;
  /** The link has ended, or carried nonsense. The owner should call `destroy`. */
  onBroken(reason: string): void;
}

/**
 * Many streams, opened from either end, over one. The same on node:http2 is hardly shorter, since only its client opens
 * streams and a reset carries no error, and it is slower for files: 1.6 times for a large one, and 4 for small ones.
 */
export class Multiplexer {
  readonly #options: MultiplexerOptions;
  readonly #channels = new Map<number, Channel>();
  readonly #timer: NodeJS.Timeout;
  #nextId: number;
  #unread: Buffer = EMPTY;
  #batch: Buffer[] = [];
  #batchBytes = 0;
  #waiting: (() => void)[] = [];
  #silentTicks = 0;
  #ended: Error | undefined;

  constructor(options: MultiplexerOptions) {
    this.#options = options;
    this.#nextId = options.side === "coordinator" ? 1 : 2;
    const broken = (reason: string): void => {
      if (!this.#ended) options.onBroken(reason);
    };
    options.input.on("data", (chunk: Buffer) => {
      this.#silentTicks = 0;
      try {
        this.#read(chunk);
      } catch (error) {
        broken(messageOf(error));
      }
    });
    options.input.on("end", () => broken("the connection was closed")).on("error", (error) => broken(error.message));
    options.output.on("drain", () => this.#release()).on("error", (error) => broken(error.message));
    options.input.resume();
    this.#timer = setInterval(() => {
      this.#send(Frame.ping, 0);
      options.onSilence(this.#silentTicks++ * TICK_MS);
    }, TICK_MS).unref();
  }

  open(header: unknown): Channel {
    if (this.#ended) throw this.#ended;
    const body = Buffer.from(JSON.stringify(header));
    if (body.length > MAX_BODY_BYTES) throw new RangeError(`A request of ${body.length} bytes is too long to send`);
    const id = this.#nextId;
    this.#nextId += 2;
    this.#send(Frame.open, id, body);
    return this.#add(id);
  }

  /** Every channel fails with `error`. */
  destroy(error: Error): void {
    this.#ended ??= error;
    clearInterval(this.#timer);
    for (const channel of this.#channels.values()) channel.destroy(error);
  }

  #add(id: number): Channel {
    const channel = new Channel({
      send: (type, body) => this.#send(type, id, body),
      whenRoom: (callback) => {
        if (this.#batchBytes < BATCH_BYTES && !this.#options.output.writableNeedDrain) callback();
        else this.#waiting.push(callback);
      },
      close: (error) => {
        if (this.#channels.delete(id)) this.#send(Frame.close, id, error ? encodeError(error) : EMPTY);
      },
    });
    this.#channels.set(id, channel);
    return channel;
  }

  #send(type: FrameType, id: number, body: Buffer = EMPTY): void {
    if (this.#ended) return;
    if (this.#batch.length === 0) setImmediate(() => this.#flush());
    const head = Buffer.allocUnsafe(HEAD_BYTES);
    head.writeUInt8(type, 0);
    head.writeUInt32BE(id, 1);
    head.writeUInt32BE(body.length, 5);
    // The writer is told that it is done before the batch leaves, and may then reuse its buffer.
    this.#batch.push(head, Buffer.from(body));
    this.#batchBytes += HEAD_BYTES + body.length;
  }

  #flush(): void {
    const batch = Buffer.concat(this.#batch, this.#batchBytes);
    this.#batch = [];
    this.#batchBytes = 0;
    if (!this.#ended && this.#options.output.write(batch)) this.#release();
  }

  #release(): void {
    for (const callback of this.#waiting.splice(0)) callback();
  }

  #read(chunk: Buffer): void {
    let bytes = this.#unread.length === 0 ? chunk : Buffer.concat([this.#unread, chunk]);
    while (bytes.length >= HEAD_BYTES && !this.#ended) {
      const type = bytes.readUInt8(0);
      const end = HEAD_BYTES + bytes.readUInt32BE(5);
      if (type < Frame.open || type > Frame.ping || end > HEAD_BYTES + MAX_BODY_BYTES) {
        throw new Error(`something else wrote to the connection: ${JSON.stringify(bytes.toString("utf8", 0, 80))}`);
      }
      if (bytes.length < end) break;
      this.#receive(type, bytes.readUInt32BE(1), bytes.subarray(HEAD_BYTES, end));
      bytes = bytes.subarray(end);
    }
    this.#unread = bytes;
  }

  #receive(type: number, id: number, body: Buffer): void {
    const channel = this.#channels.get(id);
    if (type === Frame.data) channel?.receiveData(body);
    else if (type === Frame.credit) channel?.receiveCredit(body.readUInt32BE());
    else if (type === Frame.end) channel?.receiveEnd();
    else if (type === Frame.open) this.#options.onChannel(this.#add(id), JSON.parse(body.toString()));
    else if (type === Frame.close) channel?.receiveClose(body.length > 0 ? decodeError(body) : undefined);
  }
}

interface ChannelWire {
  send(type: FrameType, body?: Buffer): void;
  /** Calls back, at once if it can, when the link has room. */
  whenRoom(callback: () => void): void;
  /** The channel is over. `error` goes to the other end. */
  close(error: Error | null): void;
}

/** One of a multiplexer's streams. A reader that stalls holds up only its own channel. */
export class Channel extends Duplex {
  readonly #wire: ChannelWire;
  #credit = WINDOW_BYTES;
  #owed = 0;
  #resume: (() => void) | undefined;
  #peerEnded = false;
  #peerClosed = false;

  constructor(wire: ChannelWire) {
    super();
    this.#wire = wire;
    // A link can drop between one owner letting go and the next one listening.
    this.on("error", () => {});
  }

  receiveData(body: Buffer): void {
    this.#owed += body.length;
    if (this.push(body)) this._read();
  }

  receiveCredit(bytes: number): void {
    this.#credit += bytes;
    this.#wake();
  }

  receiveEnd(): void {
    this.#peerEnded = true;
    this.push(null);
  }

  /** What came before an orderly end can still be read. Anything else must not pass for a whole stream. */
  receiveClose(error: Error | undefined): void {
    if (error || !this.#peerEnded) {
      this.destroy(error ?? new Error("The other end closed the stream"));
      return;
    }
    this.#peerClosed = true;
    this.#wake();
    if (this.readableEnded) this.destroy();
    else this.once("end", () => this.destroy());
  }

  override _read(): void {
    if (this.#owed < WINDOW_BYTES / 8) return;
    const body = Buffer.allocUnsafe(4);
    body.writeUInt32BE(this.#owed);
    this.#owed = 0;
    this.#wire.send(Frame.credit, body);
  }

  override _write(chunk: Buffer, encoding: BufferEncoding, done: () => void): void {
    if (chunk.length === 0 || this.#peerClosed || this.destroyed) {
      done();
    } else if (this.#credit === 0) {
      this.#resume = (): void => this._write(chunk, encoding, done);
    } else {
      const length = Math.min(chunk.length, this.#credit, PIECE_BYTES);
      this.#credit -= length;
      this.#wire.send(Frame.data, chunk.subarray(0, length));
      this.#wire.whenRoom(() => this._write(chunk.subarray(length), encoding, done));
    }
  }

  override _final(done: () => void): void {
    this.#wire.send(Frame.end);
    done();
  }

  override _destroy(error: Error | null, done: (error: Error | null) => void): void {
    this.#wire.close(error);
    done(error);
  }

  #wake(): void {
    const resume = this.#resume;
    this.#resume = undefined;
    resume?.();
  }
}

/** Reads to the end. Unlike iterating, it leaves the other direction of a channel open for the answer. */
export async function readBody(stream: Readable): Promise<Buffer> {
  const chunks: Buffer[] = [];
  stream.on("data", (chunk: Buffer) => chunks.push(chunk));
  await finished(stream, { writable: false });
  return Buffer.concat(chunks);
}

export async function readJson<T>(stream: Readable): Promise<T> {
  return JSON.parse((await readBody(stream)).toString()) as T;
}

function encodeError(error: Error): Buffer {
  const { message, code, syscall } = error as NodeJS.ErrnoException;
  return Buffer.from(JSON.stringify({ message, code, syscall, ours: error instanceof BlockyardError }));
}

function decodeError(body: Buffer): Error {
  const { message, ours, ...fields }: { message: string; code: ErrorCode; ours: boolean } = JSON.parse(String(body));
  return ours ? new BlockyardError(fields.code, message) : Object.assign(new Error(message), fields);
}
