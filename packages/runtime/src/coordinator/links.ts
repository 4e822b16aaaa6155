import type { Duplex } from "node:stream";
import type { EngineEvent } from "@blockyard/core/engine";
import {
  type Code,
  type CoordinatorMessage,
  type ManagerMessage,
  PROTOCOL_VERSION,
  type RunMessage,
  sharedOf,
} from "@blockyard/core/protocol";
import { Connection } from "../connection/connection.js";
import type { OpenHost } from "./open-hosts.js";
import { SharedValues } from "./shared-values.js";

const HEARTBEATS_PER_TIMEOUT = 6;

interface ManagerLink {
  readonly connection: Connection<ManagerMessage, CoordinatorMessage>;
  readonly opened: OpenHost;
  readonly codesSent: Set<number>;
  /** Known from its hello. */
  manager?: string;
  /** It has missed a heartbeat, and the engine has been told. */
  quiet?: boolean;
}

export interface LinkHooks {
  event(event: EngineEvent): void;
  code(id: number, opened: OpenHost): Code;
  /** Whether anyone wants to know when attempts start. */
  areStartsHeard(): boolean;
  dropped(manager: string | undefined, reason: string): void;
}

/** The managers' sockets. */
export class Links {
  readonly shared: SharedValues = new SharedValues((manager, message) => this.send(manager, message));
  readonly #all: Set<ManagerLink> = new Set();
  readonly #byManager: Map<string, ManagerLink> = new Map();
  readonly #unacknowledged: Map<ManagerLink, number> = new Map();
  readonly #timeoutMs: number;
  readonly #hooks: LinkHooks;

  constructor(heartbeatTimeoutMs: number, hooks: LinkHooks) {
    this.#timeoutMs = heartbeatTimeoutMs;
    this.#hooks = hooks;
  }

  accept(socket: Duplex, opened: OpenHost): void {
    const link: ManagerLink = {
      opened,
      codesSent: new Set(),
      connection: new Connection(socket, {
        heartbeatMs: this.#timeoutMs / HEARTBEATS_PER_TIMEOUT,
        onMessage: (message) => this.#receive(link, message),
        onClose: (reason) => this.#drop(link, reason, false),
      }),
    };
    this.#all.add(link);
  }

  /** A `run` also acknowledges the manager's results, so it too needs them on record. */
  send(manager: string, message: CoordinatorMessage): void {
    const link = this.#byManager.get(manager);
    if (!link) return;
    if (message.type === "run") return this.#run(link, message);
    link.connection.send(message);
    if (message.type === "shutdown") link.connection.end();
  }

  /** Call it only when the results received so far are on record. */
  acknowledge(): void {
    for (const [{ connection }, sequence] of this.#unacknowledged) connection.send({ type: "ack", sequence });
    this.#unacknowledged.clear();
  }

  /** `listeningSinceMs` says, for a host, from when its silence can be held against a manager. */
  checkSilence(nowMs: number, listeningSinceMs: (opened: OpenHost) => number): void {
    for (const link of this.#all) {
      const silentMs = nowMs - Math.max(link.connection.heardAtMs, listeningSinceMs(link.opened));
      const { manager, quiet: told } = link;
      link.quiet = silentMs > this.#timeoutMs / 3;
      if (silentMs > this.#timeoutMs) this.#drop(link, "silent", true);
      else if (link.quiet && !told && manager !== undefined) this.#hooks.event({ type: "quiet", manager });
    }
  }

  dismiss(): void {
    for (const manager of this.#byManager.keys()) this.send(manager, { type: "shutdown" });
  }

  close(): void {
    for (const { connection } of this.#all) connection.destroy();
    this.#all.clear();
    this.#byManager.clear();
  }

  #run(link: ManagerLink, { type, lane, attempts, startWithinMs }: RunMessage): void {
    for (const { work } of attempts) {
      this.shared.supply(link.manager as string, sharedOf(work));
      if (work.kind !== "call" || link.codesSent.has(work.code)) continue;
      link.codesSent.add(work.code);
      link.connection.send({ type: "code", id: work.code, code: this.#hooks.code(work.code, link.opened) });
    }
    const announce = this.#hooks.areStartsHeard() || undefined;
    link.connection.send({ type, lane, attempts, startWithinMs, announce, ack: this.#unacknowledged.get(link) });
    this.#unacknowledged.delete(link);
  }

  #receive(link: ManagerLink, message: ManagerMessage): void {
    if (message.type === "hello" && link.manager === undefined) {
      // The manager has given up its earlier socket, even if this side has not noticed yet.
      const earlier = this.#byManager.get(message.manager);
      if (earlier) this.#drop(earlier, "replaced", false);
      link.manager = message.manager;
      this.#byManager.set(message.manager, link);
    } else if (message.type === "hello" || link.manager === undefined) {
      return this.#drop(link, "it did not begin with one hello", false);
    }
    this.#hooks.event({ type: "message", manager: link.manager, message });
    // A manager of another version is turned away, and saves only the results that nobody has acknowledged.
    if (message.type === "hello" && message.version !== PROTOCOL_VERSION) return;
    if (message.type === "hello") this.shared.onHello(link.manager, message.shared ?? []);
    if (message.type === "results" || (message.type === "hello" && message.results.length > 0)) {
      this.#unacknowledged.set(link, message.sequence);
    }
  }

  #drop(link: ManagerLink, reason: string, silent: boolean): void {
    if (!this.#all.delete(link)) return;
    link.connection.destroy(reason);
    this.#hooks.dropped(link.manager, reason);
    if (link.manager === undefined) return;
    this.#byManager.delete(link.manager);
    this.#hooks.event({ type: "disconnected", manager: link.manager, silent });
  }
}
