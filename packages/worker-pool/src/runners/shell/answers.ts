import { closeSync } from "node:fs";
import type { Socket } from "node:net";
import { type Pipe, readInto } from "../../workers/pipes.js";

export interface Answer {
  readonly status: number;
  readonly pid: number;
}

/** An answer is two numbers, and a pipe never splits so short a write. */
const buffer = Buffer.allocUnsafeSlow(64);

/** The pipe on which a warm shell answers. It has only one request at a time. */
export class Answers {
  readonly writer: number;

  readonly #socket: Socket;

  constructor({ reader, writer }: Pipe, onAnswer: (answer: Answer) => void) {
    this.writer = writer;
    this.#socket = readInto(reader, buffer, (length) => {
      const line = buffer.toString("latin1", 0, length);
      onAnswer({ status: Number.parseInt(line, 10), pid: Number.parseInt(line.slice(line.indexOf(" ")), 10) });
    });
  }

  close(): void {
    this.#socket.destroy();
    closeSync(this.writer);
  }
}
