import { setTimeout as sleep } from "node:timers/promises";
import {
  type Attempt,
  type OutputMessage,
  type OutputPiece,
  STREAMS,
  type StreamName,
  type ToFollowed,
} from "@blockyard/core/protocol";
import type { ManagerContext } from "../workers/context.js";
import { fileReader, nothingAt, type StreamReader, versionOf } from "../workers/stream-reader.js";
import { resolvePaths } from "../workers/surroundings.js";
import type { WarmProcess } from "../workers/warm-process.js";

const POLL_MS = 100;
const PIECE_BYTES = 2 ** 18;
/** What is sent unasked when the attempt ends. */
const LAST_PIECE_BYTES = 2 ** 22;
/** The longest that a result waits for a file system that has stalled, on account of someone who only looks on. */
const LAST_READ_MS = 5000;

type Readers = Partial<Record<StreamName, StreamReader>>;
type Request = ToFollowed & { type: "follow" };

export interface FollowedAttempt {
  readonly attempt: Attempt;
  readonly process: WarmProcess;
}

/** Sends the output of the attempts that someone follows. It reads what is kept anyway, so no task is ever slowed. */
export class Followers {
  readonly #context: Pick<ManagerContext, "workDir">;
  readonly #send: (message: OutputMessage) => void;
  readonly #find: (attempt: number) => FollowedAttempt | undefined;
  readonly #byId = new Map<number, Follower>();
  readonly #byAttempt = new Map<number, Set<Follower>>();

  constructor(
    context: Pick<ManagerContext, "workDir">,
    send: (message: OutputMessage) => void,
    find: (attempt: number) => FollowedAttempt | undefined,
  ) {
    this.#context = context;
    this.#send = send;
    this.#find = find;
  }

  handle(message: ToFollowed): void {
    const known = this.#byId.get(message.id);
    if (message.type === "more") return known?.more();
    if (known) this.#remove(known);
    if (message.type === "unfollow") return;
    const follower = new Follower(message, this.#send, () => {
      const running = this.#find(message.attempt);
      return running && this.#readers(running, []);
    });
    this.#byId.set(message.id, follower);
    this.#byAttempt.set(message.attempt, (this.#byAttempt.get(message.attempt) ?? new Set()).add(follower));
  }

  has({ id }: Attempt): boolean {
    return this.#byAttempt.has(id);
  }

  /** Just before a followed attempt starts, so that none of it is missed however quick it is. */
  async begin(running: FollowedAttempt): Promise<void> {
    const { surroundings = {} } = running.attempt.work;
    const replaced = surroundings.appendAt === undefined ? resolvePaths(surroundings, this.#context.workDir) : {};
    const versions = await Promise.all(STREAMS.map((stream) => replaced[stream] && versionOf(replaced[stream])));
    const readers = this.#readers(running, versions);
    for (const follower of this.#byAttempt.get(running.attempt.id) ?? []) follower.readers = readers;
  }

  /** Resolves once the last of its output has been sent. */
  async end({ id }: Attempt): Promise<void> {
    const followers = [...(this.#byAttempt.get(id) ?? [])];
    await Promise.all(followers.map((follower) => follower.end()));
    for (const follower of followers) this.#remove(follower);
  }

  /** The socket has gone. */
  clear(): void {
    for (const follower of this.#byId.values()) this.#remove(follower);
  }

  #readers({ attempt, process }: FollowedAttempt, versions: readonly (string | undefined)[]): Readers {
    const paths = resolvePaths(attempt.work.surroundings ?? {}, this.#context.workDir);
    const [stdout, stderr] = STREAMS.map((stream, at) =>
      paths[stream] ? fileReader(paths[stream], versions[at]) : process[stream].reader(),
    );
    return paths.stdout && paths.stdout === paths.stderr ? { stdout } : { stdout, stderr };
  }

  #remove(follower: Follower): void {
    const { id, attempt } = follower.request;
    follower.stop();
    if (this.#byId.get(id) === follower) this.#byId.delete(id);
    const others = this.#byAttempt.get(attempt);
    if (others?.delete(follower) && others.size === 0) this.#byAttempt.delete(attempt);
  }
}

class Follower {
  readonly request: Request;
  readers: Readers | undefined;

  readonly #send: (message: OutputMessage) => void;
  readonly #from: Partial<Record<StreamName, number>>;
  readonly #done: Promise<void>;
  #state: "following" | "ending" | "stopped" = "following";
  #hasRoom = true;
  #wake = (): void => {};

  constructor(request: Request, send: (message: OutputMessage) => void, findReaders: () => Readers | undefined) {
    this.request = request;
    this.#send = send;
    this.#from = { ...request.from };
    this.#done = this.#follow(findReaders);
  }

  more(): void {
    this.#hasRoom = true;
    this.#wake();
  }

  end(): Promise<unknown> {
    if (this.#state === "following") this.#state = "ending";
    this.#wake();
    return this.request.whole ? this.#done : Promise.race([this.#done, sleep(LAST_READ_MS, 0, { ref: false })]);
  }

  stop(): void {
    this.#state = "stopped";
    this.#wake();
  }

  async #follow(findReaders: () => Readers | undefined): Promise<void> {
    const { id, whole } = this.request;
    for (let isFirst = true; this.#state !== "stopped"; ) {
      const isEnding = this.#state === "ending";
      const isHurried = isEnding && !whole;
      if (this.#hasRoom || isHurried) {
        this.readers ??= findReaders();
        const pieces = await this.#read(isHurried ? LAST_PIECE_BYTES : PIECE_BYTES);
        const hasNews = pieces.some(({ bytes }) => bytes.length > 0);
        const last = isHurried || (isEnding && pieces.every(({ bytes }) => bytes.length < PIECE_BYTES));
        if (this.#isStopped() || (last && !this.readers)) return;
        if (isFirst || hasNews || last) {
          this.#hasRoom = isFirst = false;
          this.#send({ type: "output", id, pieces, last });
        }
        if (last) return;
        if (!isEnding && this.#state === "ending") continue;
      }
      await this.#pause();
    }
  }

  #isStopped(): boolean {
    return this.#state === "stopped";
  }

  #pause(): Promise<void> {
    return new Promise((resolve) => {
      const timer = this.#hasRoom ? setTimeout(resolve, POLL_MS) : undefined;
      this.#wake = () => resolve(clearTimeout(timer));
    });
  }

  async #read(mostBytes: number): Promise<OutputPiece[]> {
    const { streams = STREAMS, fileTailBytes = 0 } = this.request;
    const pieces: OutputPiece[] = [];
    for (const stream of streams) {
      const from = this.#from[stream] ?? 0 - fileTailBytes;
      // A file that cannot be read now is tried again at the next look.
      const piece = await this.readers?.[stream]?.(from, mostBytes).catch(() => nothingAt(from));
      if (!piece) continue;
      this.#from[stream] = piece.offset + piece.bytes.length;
      pieces.push({ ...piece, stream });
    }
    return pieces;
  }
}
