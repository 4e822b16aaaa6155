// The output of tasks that have not ended.
import { existsSync, statSync } from "node:fs";
import { StringDecoder } from "node:string_decoder";
import { BlockyardError, formatDuration } from "@blockyard/core";
import { type OutputPiece, STREAMS, type StreamName } from "@blockyard/core/protocol";
import {
  type ControlClient,
  FOLLOW_TASK,
  type FollowedOutput,
  type FollowParams,
  type LiveTask,
} from "@blockyard/runtime";
import { FILE_TAIL_BYTES, fileChunks, heading } from "./logs.js";
import { oneLine, print, printable, say } from "./text.js";

/** How long a node gets to say what a task has written so far. */
const NODE_MS = 20_000;
const NEWLINE = 0x0a;
const LONGEST_HELD_BYTES = 1 << 16;

/** Prints several tasks' streams to one stdout, with a heading wherever the source changes, as `tail` does. */
export class LiveLogs {
  readonly #client: ControlClient;
  readonly #only: StreamName | undefined;
  readonly #decoders = new Map<string, StringDecoder>();
  #shown: { title?: string; stream?: string } = {};
  #isMidLine = false;
  #printing: Promise<void> = Promise.resolve();

  /** With `only`, that stream whole and nothing else. */
  constructor(client: ControlClient, only: StreamName | undefined) {
    this.#client = client;
    this.#only = only;
  }

  /** What a running task has written so far. False if it has ended meanwhile, and nothing was printed. */
  async soFar({ key, node, block, attempt = 1, ms = 0 }: LiveTask): Promise<boolean> {
    const title = heading({ key, state: "running", attempts: attempt, ms, node, block });
    for (const [index, stream] of (this.#only ? [this.#only] : STREAMS).entries()) {
      const enough = new AbortController();
      const timer = setTimeout(() => enough.abort(), NODE_MS);
      let size: number | undefined;
      const onItem = async ({ pieces: [piece] }: FollowedOutput): Promise<void> => {
        clearTimeout(timer);
        size ??= piece?.size ?? 0;
        if (piece) await this.#write(title, stream, piece.bytes, sourceOf(piece));
        if (!piece || piece.offset + piece.bytes.length >= size) enough.abort();
      };
      const end = await this.#client
        .ask(FOLLOW_TASK, this.#params(key, [stream]), { onItem, signal: enough.signal })
        .catch((error: unknown) => (enough.signal.aborted ? "withdrawn" : Promise.reject(error)))
        .finally(() => clearTimeout(timer));
      if (size === undefined && end !== "withdrawn" && index === 0) return false;
      if (size === undefined && end === "withdrawn") {
        throw new BlockyardError(
          "NODE_LOST",
          `${node} has not answered for ${formatDuration(NODE_MS)}. Try again later`,
        );
      }
    }
    await this.#note(title, "\n");
    return true;
  }

  /** Until the task ends. False if it has ended meanwhile, and nothing was printed. */
  async follow({ key, state, reason }: LiveTask, isAlone: boolean, signal: AbortSignal): Promise<boolean> {
    if (state === "waiting" && isAlone) say(oneLine(`${key} is waiting: ${reason}`, 1000));
    let title = oneLine(key, 1000);
    /** The starts of lines, which another task's output must not break into. */
    const held = new Map<StreamName, Buffer>();
    const release = async (): Promise<void> => {
      for (const [stream, bytes] of held) await this.#write(title, stream, bytes);
      held.clear();
    };
    const onItem = async ({ pieces, attempt, node }: FollowedOutput): Promise<void> => {
      const now = oneLine(`${key}: running on ${node}${attempt > 1 ? `, attempt ${attempt}` : ""}`, 1000);
      if (now !== title) await release();
      title = now;
      if (isAlone) await this.#note(title, "", false);
      for (const piece of pieces) {
        const bytes = Buffer.concat([held.get(piece.stream) ?? Buffer.alloc(0), piece.bytes]);
        const end = isAlone || bytes.length > LONGEST_HELD_BYTES ? bytes.length : bytes.lastIndexOf(NEWLINE) + 1;
        held.set(piece.stream, bytes.subarray(end));
        await this.#write(title, piece.stream, bytes.subarray(0, end), sourceOf(piece));
      }
    };
    const end = await this.#client.ask(FOLLOW_TASK, this.#params(key, this.#only && [this.#only]), { onItem, signal });
    await release();
    if (!end) return false;
    for (const { stream, file, offset } of end.unsent) {
      const stat = existsSync(file) ? statSync(file) : undefined;
      if (!stat) say(oneLine(`${key}: any more of its ${stream} is in ${file}, which is not on this machine`, 1000));
      if (!stat?.isFile()) continue;
      for (const bytes of fileChunks(file, offset, stat.size)) await this.#write(title, stream, bytes);
    }
    const ending = heading({ ...end, key });
    if (this.#only) say(ending);
    await this.#note(ending, end.message ? `${printable(end.message)}\n` : "");
    return true;
  }

  #params(key: string, streams: readonly StreamName[] | undefined): FollowParams {
    return { key, streams, fileTailBytes: this.#only ? undefined : FILE_TAIL_BYTES };
  }

  #write(title: string, stream: StreamName, bytes: Uint8Array, source = ""): Promise<void> {
    if (bytes.length === 0) return this.#printing;
    const isShown = this.#shown.title === title && this.#shown.stream === stream;
    const headings = this.#only || isShown ? "" : `${this.#title(title)}--- ${stream}${source}\n`;
    this.#shown = { title, stream };
    this.#isMidLine = bytes.at(-1) !== NEWLINE;
    return this.#print(headings, process.stdout.isTTY ? this.#forTerminal(title + stream, bytes) : bytes);
  }

  /** Shows the title, unless it is the present one, and then the text. */
  #note(title: string, text: string, isDue = true): Promise<void> {
    if (this.#only || (!isDue && this.#shown.title === title)) return this.#printing;
    const lead = this.#title(title);
    this.#shown = { title };
    return this.#print(lead, text);
  }

  #title(title: string): string {
    const lineEnd = this.#isMidLine ? "\n" : "";
    this.#isMidLine = false;
    return this.#shown.title === title ? lineEnd : `${lineEnd}==> ${title}\n`;
  }

  /** A character may be split between pieces, and a progress bar is let go back to the start of its line. */
  #forTerminal(source: string, bytes: Uint8Array): string {
    const decoder = this.#decoders.get(source) ?? new StringDecoder();
    this.#decoders.set(source, decoder);
    return decoder.write(bytes).split("\r").map(printable).join("\r");
  }

  #print(...parts: (string | Uint8Array)[]): Promise<void> {
    this.#printing = this.#printing.then(() => print(parts));
    return this.#printing;
  }
}

function sourceOf({ file, offset }: OutputPiece): string {
  return file === undefined ? "" : `, ${offset > 0 ? "the end of" : "in"} ${oneLine(file, 1000)}`;
}
