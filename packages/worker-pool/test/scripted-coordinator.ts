import { type ChildProcess, spawn } from "node:child_process";
import { randomBytes } from "node:crypto";
import { EventEmitter, once } from "node:events";
import { writeFileSync } from "node:fs";
import { type AddressInfo, createServer, type Server, type Socket } from "node:net";
import { join } from "node:path";
import { type Contact, decodePayload, encodeArguments, managerCommand, runFiles } from "@blockyard/core/protocol";
import { type NodeSpec, type Slot, WHOLE } from "@blockyard/core/resources";
import { Connection } from "@blockyard/runtime/connection";
import { onTestFinished } from "vitest";
import { root, tempDir } from "../../../tests/helpers.js";
import type * as wire from "../../core/src/protocol/messages.js";
import { acceptManagers } from "../../runtime/src/connection/tls.js";

export type Ending = wire.Result | "returned";
/** Work that names no kind is a command. */
type Work = wire.Work | wire.CommandWork;
export type Order = Work | (Partial<Omit<wire.Attempt, "work">> & { work: Work });

export interface Script {
  readonly files?: Record<string, string>;
  readonly contact?: Partial<Contact>;
  readonly env?: Record<string, string>;
  readonly enforceMemory?: boolean;
  /** Words put before the manager's command. */
  readonly prefix?: readonly string[];
}

/** Speaks the coordinator's side of the protocol, as a test directs, to the built manager over a real socket. */
export class ScriptedCoordinator {
  readonly dir: string;
  readonly key = randomBytes(32);
  readonly hellos: wire.Hello[] = [];
  /** Everything but the hellos, in order. */
  readonly messages: wire.ManagerMessage[] = [];
  readonly endings = new Map<number, Ending>();
  /** The attempts that were reported again after they had been acknowledged. */
  readonly repeats: number[] = [];
  acknowledges = true;
  /** What to do with a new socket, or with a hello. */
  answer: "welcome" | "ignore" | "drop" | { refusal: string } = "welcome";
  connection: Connection<wire.ManagerMessage, wire.CoordinatorMessage> | undefined;
  manager!: ChildProcess;
  exited!: Promise<number | null>;
  log = "";
  port = 0;

  readonly #script: Script;
  readonly #server: Server;
  readonly #sockets = new Set<Socket>();
  readonly #events = new EventEmitter().setMaxListeners(0);
  #secure: Socket | undefined;
  #lastId = 0;
  #lastCode = 0;

  constructor(script: Script = {}) {
    this.#script = script;
    this.dir = tempDir(script.files);
    const accept = acceptManagers(this.key, (socket) => {
      this.#secure = socket;
      const connection: typeof this.connection & object = new Connection(socket, {
        heartbeatMs: 100,
        onMessage: (message: wire.ManagerMessage) => this.#receive(message, connection),
        onClose: () => {},
      });
    });
    this.#server = createServer((raw) => {
      this.#sockets.add(raw);
      if (this.answer === "drop") raw.destroy();
      else accept(raw);
    });
    onTestFinished(() => this.#stop());
  }

  static async start(script?: Script): Promise<ScriptedCoordinator> {
    const coordinator = new ScriptedCoordinator(script);
    await coordinator.listen();
    coordinator.startManager();
    await coordinator.hello(1);
    return coordinator;
  }

  get node(): NodeSpec {
    const { hostname, cores, memoryMb, canPin } = (this.hellos[0] as wire.Hello).probe;
    const gpus = [{ id: "0" }, { id: "1" }];
    return { name: "n1", hostname, cores, memoryMb, gpus, gpuVendor: "nvidia", pinned: canPin };
  }

  get notices(): string[] {
    return this.messages.flatMap((message) => (message.type === "notice" ? message.message : []));
  }

  async listen(): Promise<void> {
    await once(this.#server.listen(0, "127.0.0.1"), "listening");
    this.port = (this.#server.address() as AddressInfo).port;
    writeFileSync(runFiles.key(this.dir), this.key.toString("hex"));
    this.writeContact();
  }

  writeContact(changes: Partial<Contact> = {}): void {
    const endpoints = [{ host: "127.0.0.1", port: this.port }];
    const times = { leaseMs: 60_000, heartbeatTimeoutMs: 60_000, firstContactMs: 60_000 };
    const contact = { endpoints, workDir: this.dir, resumable: false, ...times, ...this.#script.contact, ...changes };
    writeFileSync(runFiles.contact(this.dir), JSON.stringify(contact));
  }

  startManager(variables = this.#script.env): void {
    const command = managerCommand(process.execPath, join(root, "dist/manager.mjs"), this.dir, "b1");
    const [node = "", ...args] = [...(this.#script.prefix ?? []), ...command];
    const env = { ...process.env, STARTED_BY_TEST_IN: this.dir, ...variables };
    this.manager = spawn(node, args, { env, stdio: ["ignore", "inherit", "pipe"] });
    this.manager.stderr?.on("data", (text) => {
      this.log += text;
    });
    this.exited = once(this.manager, "close").then(([code]) => code);
  }

  /** Resolves to the hello of this number, counting from 1. */
  async hello(number: number): Promise<wire.Hello> {
    while (this.hellos.length < number) await once(this.#events, "hello");
    return this.hellos[number - 1] as wire.Hello;
  }

  send(message: wire.CoordinatorMessage): void {
    this.connection?.send(message);
  }

  /** The socket stays open, but nothing more is sent on it. */
  fallSilent(): void {
    this.#secure?.cork();
  }

  cut(): void {
    for (const socket of this.#sockets) socket.destroy();
  }

  /** The core is counted round those that the machine has. */
  lane(core = 0, slot: Partial<Slot> = {}): wire.Lane {
    const cores = [core % this.node.cores.length];
    return { id: ++this.#lastId, slot: { node: "n1", cores, coreShares: [WHOLE], gpus: [], memoryMb: 0, ...slot } };
  }

  /** Sends the code, and gives the function that makes the work of one call. */
  define(code: string | wire.Code): (...args: unknown[]) => wire.Work<"call"> {
    const id = ++this.#lastCode;
    this.send({ type: "code", id, code: typeof code === "string" ? { type: "inline", source: code } : code });
    return (...args) => ({ kind: "call", code: id, args: encodeArguments(args) });
  }

  /** Gives the attempts' ids. */
  submit(orders: readonly Order[], lane: wire.Lane = this.lane(), startWithinMs = 600_000): number[] {
    const attempts = orders.map((order) => ({
      id: ++this.#lastId,
      name: "job",
      number: 1,
      ...("work" in order && order),
      work: { kind: "command", ...("work" in order ? order.work : order) } as wire.Work,
    }));
    this.send({ type: "run", lane, attempts, startWithinMs });
    return attempts.map(({ id }) => id);
  }

  async ending(id: number | undefined): Promise<Ending> {
    if (!this.endings.has(id as number)) await once(this.#events, `${id}`);
    return this.endings.get(id as number) as Ending;
  }

  async result(id: number | undefined): Promise<wire.Result> {
    const ending = await this.ending(id);
    if (ending === "returned") throw new Error(`Attempt ${id} was returned`);
    return ending;
  }

  run(order: Order, lane?: wire.Lane): Promise<wire.Result> {
    return this.result(this.submit([order], lane)[0]);
  }

  /** For each attempt: its value, its failure's code, or "returned". */
  async summary(ids: readonly (number | undefined)[]): Promise<unknown[]> {
    const summary = [];
    for (const id of ids) {
      const ending = await this.ending(id);
      summary.push(ending === "returned" ? ending : (ending.failure?.code ?? decodePayload(ending.value)));
    }
    return summary;
  }

  #receive(message: wire.ManagerMessage, connection: typeof this.connection): void {
    if (message.type === "hello") {
      this.hellos.push(message);
      this.connection = connection;
      this.#lastCode = 0;
      const enforceMemory = this.#script.enforceMemory ?? false;
      if (this.answer === "welcome") this.send({ type: "welcome", node: this.node, enforceMemory });
      else if (typeof this.answer === "object") this.send({ type: "shutdown", ...this.answer });
      this.#events.emit("hello");
    } else if (message.type !== "usage") this.messages.push(message);
    if (message.type !== "hello" && message.type !== "results") return;
    for (const result of message.results) this.#end(result.attempt, result, message.type === "results");
    if (message.type === "results") for (const id of message.returned) this.#end(id, "returned", true);
    if (this.acknowledges) this.send({ type: "ack", sequence: message.sequence });
  }

  #end(id: number, ending: Ending, mustBeNew: boolean): void {
    if (mustBeNew && this.endings.has(id)) this.repeats.push(id);
    this.endings.set(id, ending);
    this.#events.emit(`${id}`);
  }

  async #stop(): Promise<void> {
    this.manager?.kill("SIGCONT");
    this.send({ type: "shutdown" });
    const timer = setTimeout(() => this.manager?.kill("SIGKILL"), 3000);
    await this.exited;
    clearTimeout(timer);
    this.cut();
    this.#server.close();
  }
}
