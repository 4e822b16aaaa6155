import { setMaxListeners } from "node:events";
import { readFile } from "node:fs/promises";
import { setTimeout as sleep } from "node:timers/promises";
import type { TLSSocket } from "node:tls";
import { messageOf } from "@blockyard/core";
import { type Contact, type Endpoint, runFiles } from "@blockyard/core/protocol";
import { dialCoordinator } from "@blockyard/runtime/connection";

const FIRST_PAUSE_MS = 50;
const LONGEST_PAUSE_MS = 2000;
/** The head start that each endpoint has over the next. */
const STAGGER_MS = 150;
const READ_MS = 1000;

/** Finds the coordinator. An address that hangs holds up neither the others nor the next look at the contact file. */
export class Dialler {
  /** As last read. */
  contact: Contact | undefined;
  /** The last reason for which each address, or the contact file, was of no use. */
  readonly problems = new Map<string, string>();

  readonly #runDir: string;
  #key: Buffer | undefined;
  #reading: Promise<void> | undefined;
  #pauseMs: number = FIRST_PAUSE_MS;

  constructor(runDir: string) {
    this.#runDir = runDir;
  }

  get isReading(): boolean {
    return this.#reading !== undefined;
  }

  /** Keeps trying until a coordinator has proved the key, or resolves to nothing when told to stop. */
  async dial(stop: AbortSignal): Promise<{ socket: TLSSocket; address: string } | undefined> {
    const found = new AbortController();
    const signal = AbortSignal.any([stop, found.signal]);
    setMaxListeners(0, signal);
    const ringing = new Set<string>();
    let winner: { socket: TLSSocket; address: string } | undefined;
    const ring = async (endpoint: Endpoint, key: Buffer, delayMs: number): Promise<void> => {
      const address = describeEndpoint(endpoint);
      if (ringing.has(address)) return;
      ringing.add(address);
      if (!this.problems.has(address)) this.problems.set(address, "no answer");
      try {
        if (delayMs > 0) await sleep(delayMs, undefined, { signal });
        const socket = await dialCoordinator(endpoint, key, signal);
        if (signal.aborted) socket.destroy();
        else winner = { socket, address };
        found.abort();
      } catch (error) {
        if ((error as Error).name !== "AbortError") this.problems.set(address, messageOf(error));
      } finally {
        ringing.delete(address);
      }
    };
    while (!signal.aborted) {
      // While the file system stalls, the coordinator is most likely where it last was.
      this.#reading ??= this.#read();
      await Promise.race([this.#reading, sleep(READ_MS, undefined, { signal }).catch(() => {})]);
      if (signal.aborted) break;
      const [endpoints, key] = [this.contact?.endpoints ?? [], this.#key];
      if (key) for (const [index, endpoint] of endpoints.entries()) void ring(endpoint, key, index * STAGGER_MS);
      await this.pause(signal);
    }
    return winner;
  }

  /** Each is longer than the last, and of uneven length so that the managers of a run do not dial in step. */
  async pause(signal: AbortSignal): Promise<void> {
    const pauseMs = this.#pauseMs * (0.5 + Math.random());
    this.#pauseMs = Math.min(this.#pauseMs * 1.5, LONGEST_PAUSE_MS);
    await sleep(pauseMs, undefined, { signal }).catch(() => {});
  }

  reset(): void {
    this.#pauseMs = FIRST_PAUSE_MS;
    this.problems.clear();
  }

  async #read(): Promise<void> {
    const path = runFiles.contact(this.#runDir);
    try {
      const contact: Contact = JSON.parse(await readFile(path, "utf8"));
      if (!Array.isArray(contact.endpoints)) throw new Error("it names no endpoints");
      const key = Buffer.from((await readFile(runFiles.key(this.#runDir), "utf8")).trim(), "hex");
      if (key.length === 0) throw new Error("the key beside it is empty");
      this.contact = contact;
      this.problems.delete(path);
      this.#key = key;
    } catch (error) {
      this.problems.set(path, messageOf(error));
      this.#key = undefined;
    }
    this.#reading = undefined;
  }
}

function describeEndpoint(endpoint: Endpoint): string {
  if ("path" in endpoint) return endpoint.path;
  return `${endpoint.host.includes(":") ? `[${endpoint.host}]` : endpoint.host}:${endpoint.port}`;
}
