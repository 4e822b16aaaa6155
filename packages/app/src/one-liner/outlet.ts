import { createReadStream } from "node:fs";
import { messageOf } from "@blockyard/core";
import type { StreamName } from "@blockyard/core/protocol";
import type { RunHost } from "@blockyard/core/providers";
import { followProgram, SshHost } from "@blockyard/hosts/ssh";
import type { Piece, Send } from "./line.js";

const EVENT_BYTES = 2 ** 18;
/** Output that waits for its turn, or for its reader, holds up new tasks beyond this. */
const MOST_HELD_BYTES = 2 ** 25;
/** Roughly what holding a task costs, however little it wrote. */
const BYTES_PER_TASK = 256;

/** A stream that is in a file where the task ran. */
export interface FilePart {
  readonly stream: StreamName;
  readonly host: RunHost;
  readonly file: string;
  readonly offset: number;
  /** Remove it once it has been sent. */
  readonly isSpent: boolean;
}

export type Part = Piece | FilePart;

interface OutletOptions {
  readonly send: Send;
  /** Called when some has been sent. */
  onRoom(): void;
  onMissing(problem: string): void;
}

/** Sends the tasks' output, one task's after another's and no faster than it is taken. */
export class Outlet {
  readonly #options: OutletOptions;
  /** By turn. */
  readonly #held = new Map<number, readonly Part[]>();
  #heldBytes = 0;
  #turn = 0;
  #sending: Promise<void> | undefined;
  #isAbandoned = false;

  constructor(options: OutletOptions) {
    this.#options = options;
  }

  get isFull(): boolean {
    return this.#heldBytes > MOST_HELD_BYTES;
  }

  get isBusy(): boolean {
    return this.#sending !== undefined;
  }

  /** Turns count from 0, and each must come. Resolves when all that can be sent has been. */
  put(turn: number, parts: readonly Part[]): Promise<void> {
    this.#held.set(turn, parts);
    this.#heldBytes += sizeOf(parts);
    // What ends in one step of the run goes in one event.
    this.#sending ??= Promise.resolve().then(() => this.#sendAll());
    return this.#sending;
  }

  /** Nobody wants the rest. */
  abandon(): void {
    this.#isAbandoned = true;
  }

  async #sendAll(): Promise<void> {
    let pieces: Piece[] = [];
    let bytes = 0;
    const flush = async (): Promise<void> => {
      if (pieces.length > 0 && !this.#isAbandoned) await this.#options.send({ type: "output", pieces });
      [pieces, bytes] = [[], 0];
      this.#options.onRoom();
    };
    while (this.#held.has(this.#turn)) {
      const parts = this.#held.get(this.#turn) as readonly Part[];
      this.#held.delete(this.#turn++);
      for (const part of parts) {
        if ("file" in part) await flush().then(() => this.#sendFile(part));
        else if (part[1].length > 0) pieces.push(part);
      }
      this.#heldBytes -= sizeOf(parts);
      bytes += sizeOf(parts);
      if (bytes > EVENT_BYTES || !this.#held.has(this.#turn)) await flush();
    }
    this.#sending = undefined;
    this.#options.onRoom();
  }

  async #sendFile({ stream, host, file, offset, isSpent }: FilePart): Promise<void> {
    const send = (bytes: Buffer): Promise<void> => {
      if (this.#isAbandoned) throw new Error("it is no longer wanted");
      return this.#options.send({ type: "output", pieces: [[stream, bytes]] });
    };
    try {
      if (offset !== Infinity && !this.#isAbandoned) await readFrom(host, file, offset, send);
    } catch (error) {
      this.#options.onMissing(`${file} could not be read (${messageOf(error)})`);
    } finally {
      if (isSpent) await host.remove(file).catch(() => {});
    }
  }
}

function sizeOf(parts: readonly Part[]): number {
  return parts.reduce((sum, part) => sum + ("file" in part ? 0 : part[1].length), BYTES_PER_TASK);
}

async function readFrom(
  host: RunHost,
  file: string,
  start: number,
  take: (bytes: Buffer) => Promise<void>,
): Promise<void> {
  if (!(host instanceof SshHost)) {
    for await (const chunk of createReadStream(file, { start, highWaterMark: EVENT_BYTES })) await take(chunk);
    return;
  }
  let said = "";
  const code = await host.use((gateway) => {
    const channel = gateway.open({
      type: "attach",
      argv: ["tail", "-c", `+${start + 1}`, "--", file],
      cwd: "/",
      env: {},
    });
    return followProgram(channel, async (stream, bytes) => {
      if (stream === "stdout") await take(bytes);
      else said += bytes;
    });
  });
  if (code !== 0) throw new Error(said.trim());
}
