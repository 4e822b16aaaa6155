import { Duplex } from "node:stream";

/** How far a sender may run ahead of the reader. It is as large as SSH's own window, so one file can fill the link. */
const WINDOW_BYTES = 2 * 2 ** 20;
/** Channels take turns in pieces of this size. */
const PIECE_BYTES = 32 * 2 ** 10;

export const Frame = { open: 1, data: 2, end: 3, close: 4, credit: 5, ping: 6 } as const;
export type FrameType = (typeof Frame)[keyof typeof Frame];

export interface ChannelWire {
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
