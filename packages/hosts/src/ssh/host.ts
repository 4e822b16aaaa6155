import { basename, posix, resolve } from "node:path";
import { BlockyardError, hasCode, messageOf } from "@blockyard/core";
import type { Endpoint } from "@blockyard/core/protocol";
import type {
  CommandOptions,
  CommandResult,
  HostEvents,
  HostFiles,
  HostPaths,
  ListenOptions,
  LocalRun,
  RunHost,
  SshOptions,
} from "@blockyard/core/providers";
import { contentHash, stagedPath } from "../files.js";
import type { GatewayClient } from "../gateway/client.js";
import { remoteFiles } from "../gateway/remote-files.js";
import { locatePackage } from "../locate-package.js";
import { Stamper } from "../stamps/stamper.js";
import type { CopyReport } from "../transfer/copy.js";
import type { WatchTransfer } from "../transfer/meter.js";
import { filterOf, selectionOf } from "../transfer/selection.js";
import { type RemoteInfo, stateDir } from "./bootstrap.js";
import type { SshTarget } from "./config.js";
import { outdateCopies, refuseIfCopied, type SharedRun } from "./copies.js";
import { SshLink } from "./link.js";
import type { SshClient } from "./login.js";
import { OpenSshClient } from "./openssh-client.js";
import { type SshPrompt, terminalPrompt } from "./prompt.js";
import { checkUploads, stillThere, type TransferRequest, Transfers } from "./transfers.js";

const MAX_SILENCE_MS = 10_000;
const MIN_SILENCE_MS = 2000;
/** How long, and how often, work that is safe to repeat waits for a lost link. */
const LINK_WAIT_MS = 90_000;
const LINK_TRIES = 5;

export interface SshWiring {
  /** The bundled gateway, on this machine. */
  readonly gatewayPath: string;
  /** Node.js on the host. */
  readonly nodePath?: string;
  /** A silent link is reported well before its managers would be taken for gone. */
  readonly heartbeatTimeoutMs?: number;
  /** By default, questions are asked on the terminal, if there is one. */
  readonly prompt?: SshPrompt;
  readonly notify?: (message: string) => void;
  readonly onTransfer?: WatchTransfer;
}

/** A login node or workstation, reached over one SSH session. `localDir` is the folder that `workdir` mirrors. */
export class SshHost implements RunHost {
  readonly name: string;
  readonly options: SshOptions;
  /** Asked as the host is closed after a run, about the download that is then made. */
  lastDownload: ((wasOwed: boolean) => TransferRequest | Promise<TransferRequest>) | undefined;
  readonly #wiring: SshWiring;
  readonly #said = new Set<string>();
  #link: SshLink | undefined;
  #transfers: Transfers | undefined;
  #connected: Promise<RemoteInfo> | undefined;
  #uploaded: Promise<unknown> | undefined;
  #guard: { readonly local: LocalRun; passed?: Promise<SharedRun> } | undefined;
  #run: Readonly<{ runId: string; localDir: string; localRunDir: string; paths: HostPaths }> | undefined;
  #listening: { options: ListenOptions; events: HostEvents; endpoints: readonly Endpoint[] } | undefined;
  #closed: Promise<void> | undefined;

  constructor(options: SshOptions, wiring: SshWiring) {
    this.name = options.host;
    this.options = options;
    this.#wiring = wiring;
  }

  /** Logs in, once, and starts the gateway. */
  connect(localDir: string): Promise<RemoteInfo> {
    this.#connected ??= holdProcess(this.#connect(localDir));
    return this.#connected;
  }

  guardAgainstCopies(local: LocalRun): void {
    if (this.#guard?.local.runId !== local.runId) this.#guard = { local };
  }

  async open({ runId, workDir: localDir, runDir: localRunDir }: LocalRun): Promise<HostPaths> {
    await this.upload(localDir);
    const { workDir, nodePath, nodeLibraryPath } = await this.connect(localDir);
    // Two clusters of one run may share a file system.
    const runDir = posix.join(stateDir(workDir), "runs", `${runId}-${this.name.replace(/[^\w.-]/g, "_")}`);
    this.#run = { runId, localDir, localRunDir, paths: { runDir, workDir, nodePath, nodeLibraryPath } };
    await this.#persist((gateway) => gateway.call("makePrivateFolder", runDir));
    return this.#run.paths;
  }

  /** Copies changed inputs, once. */
  async upload(localDir: string): Promise<void> {
    if (this.options.upload.length > 0) {
      this.#uploaded ??= checkUploads(this.options, localDir)
        .then(() => this.#passGuard())
        .then(() => this.transfers(localDir).upload());
      await this.#uploaded;
    }
    await this.#passGuard();
  }

  /** Takes other lists of what to copy, and has the next `upload` look for changes again. */
  renewTransfers({ upload, download, exclude }: SshOptions): void {
    Object.assign(this.options, { upload, download, exclude });
    this.#uploaded = undefined;
  }

  /** Whether anything is fetched when a run ends. */
  get downloads(): boolean {
    return this.options.download.length > 0 || this.options.copyDeclared === true;
  }

  /** Fetches all the results. Until that has once gone through, it stays owed, also to a later process. */
  async download(localDir: string, runDir: string, request?: TransferRequest): Promise<CopyReport> {
    const transfers = this.transfers(localDir);
    const report = await transfers.setDownloadOwed(runDir, true).then(() => transfers.download(request));
    await transfers.setDownloadOwed(runDir, false);
    return report;
  }

  transfers(localDir: string): Transfers {
    this.#transfers ??= new Transfers({
      options: this.options,
      localDir,
      onTransfer: this.#wiring.onTransfer,
      connect: async () => (await this.connect(localDir)).workDir,
      openRunId: () => this.#run?.runId,
      use: async (action, signal) => holdProcess(this.#openLink().whenUp(LINK_WAIT_MS, signal).then(action)),
      notify: (message) => this.#notify(message),
    });
    return this.#transfers;
  }

  /** The matching files under `workdir`, sorted, with the uploads among them. */
  async glob(localDir: string, patterns: readonly string[]): Promise<string[]> {
    const there = (await this.files(localDir).match(patterns)).flat();
    if (!this.options.copyDeclared) return there;
    // These go up later, as the inputs of the tasks that they make.
    const isOffered = filterOf(selectionOf([".", ...this.options.upload], this.options.exclude));
    const here = (await new Stamper(localDir).match(patterns)).flat().filter(isOffered);
    return [...new Set([...there, ...here])].sort();
  }

  files(localDir: string): HostFiles {
    return remoteFiles(async (question) => {
      await this.upload(localDir);
      const { workDir } = await this.connect(localDir);
      return this.#persist((gateway) => question(gateway, workDir));
    });
  }

  run(argv: readonly string[], options: CommandOptions = {}): Promise<CommandResult> {
    return this.use((gateway) => gateway.call("run", argv, options));
  }

  start(argv: readonly string[], options: Omit<CommandOptions, "timeoutMs"> & { logPath: string }): Promise<number> {
    return this.use((gateway) => gateway.call("start", argv, options));
  }

  writeFile(path: string, data: string | Uint8Array, options?: { mode?: number }): Promise<void> {
    return this.use((gateway) => gateway.writeFile(path, data, options?.mode));
  }

  readFile(path: string, options?: { lastBytes?: number }): Promise<Uint8Array | undefined> {
    return this.use((gateway) => gateway.readFile(path, options?.lastBytes));
  }

  list(path: string): Promise<string[]> {
    return this.use((gateway) => gateway.call("list", path));
  }

  async remove(path: string): Promise<void> {
    await this.use((gateway) => gateway.call("remove", path));
  }

  /** Staged files are shared by the runs in one `workdir`, so a second run sends nothing. */
  async stage(name: string, content: string | Uint8Array): Promise<string> {
    if (!this.#connected) throw new Error("A host must be opened before anything is staged to it");
    const path = stagedPath(stateDir((await this.#connected).workDir), name, content);
    await this.#persist(async (gateway) => {
      if ((await gateway.call("size", path)) !== Buffer.byteLength(content)) await gateway.writeFile(path, content);
    });
    return path;
  }

  /** Only a coordinator listens, so this is what takes the run over. A command that merely looks disturbs nobody. */
  async listen(options: ListenOptions, events: HostEvents): Promise<readonly Endpoint[]> {
    if (this.#run && this.downloads)
      await this.transfers(this.#run.localDir).setDownloadOwed(this.#run.localRunDir, true);
    return this.#persist(async (gateway) => {
      if (this.#run) await gateway.call("takeOver", this.#run.paths.runDir);
      const endpoints = await gateway.call("listen", options, null);
      this.#listening = { options, events, endpoints };
      return endpoints;
    });
  }

  async abandonOutputs(runDir: string): Promise<void> {
    await this.use((gateway) => gateway.call("abandonOutputs", runDir));
  }

  close(): Promise<void> {
    this.#closed ??= this.#close();
    return this.#closed;
  }

  /** Rejects at once while the link is down. */
  async use<T>(action: (gateway: GatewayClient) => Promise<T>): Promise<T> {
    return holdProcess(action(this.#openLink().gateway));
  }

  async #close(): Promise<void> {
    const run = this.#run;
    try {
      if (run && this.downloads) {
        const request = await this.lastDownload?.(this.transfers(run.localDir).wasDownloadOwed(run.localRunDir));
        await this.download(run.localDir, run.localRunDir, request);
      }
    } catch (cause) {
      if (!run || !hasCode(cause, "HOST_UNREACHABLE")) throw cause;
      const message = `Could not download the results. ${messageOf(cause)}. ${stillThere(this.name, run.paths.workDir)}`;
      throw new BlockyardError("HOST_UNREACHABLE", message, { cause });
    } finally {
      await this.#transfers?.sweep().catch(() => {});
      this.#link?.close();
    }
  }

  async #connect(localDir: string): Promise<RemoteInfo> {
    const { gatewayPath, nodePath, heartbeatTimeoutMs = Number.POSITIVE_INFINITY } = this.#wiring;
    const client = await clientFor(this.options, localDir);
    if (this.#closed) throw new BlockyardError("CLOSED", `The connection to ${this.name} has been closed`);
    this.#link = new SshLink({
      host: this.name,
      // The hash keeps two projects of one name from mixing their results.
      workdir:
        this.options.workdir ??
        `blockyard/${basename(localDir).replace(/[^\w.-]/g, "_")}-${contentHash(localDir).slice(0, 6)}`,
      client,
      gatewayPath,
      nodePath,
      onTransfer: this.#wiring.onTransfer,
      fetchNode: this.options.fetchNode,
      prompt: this.#wiring.prompt ?? terminalPrompt(),
      silenceMs: Math.max(MIN_SILENCE_MS, Math.min(MAX_SILENCE_MS, heartbeatTimeoutMs / 3)),
      notify: (message) => this.#notify(message),
      restore: (gateway) => this.#restore(gateway),
      onConnection: (stream) => (this.#listening ? this.#listening.events.connection(stream) : stream.destroy()),
      onDown: (reason) => (this.#listening ? this.#listening.events.down(reason) : this.#notify(reason)),
      onUp: () => this.#listening?.events.up(this.#listening.endpoints),
      onFailed: (error) => this.#listening?.events.failed(error),
    });
    return this.#link.connect();
  }

  async #passGuard(): Promise<void> {
    const guard = this.#guard;
    if (!guard) return;
    guard.passed ??= this.connect(guard.local.workDir).then(async ({ workDir }) => {
      const run = { ...guard.local, host: this.name, remoteDir: workDir };
      await this.#persist((gateway) => outdateCopies(gateway, run));
      return run;
    });
    await guard.passed;
  }

  async #restore(gateway: GatewayClient): Promise<void> {
    if (!this.#listening) return;
    // A copy that was made during the run may have taken it over.
    if (this.#guard?.passed) await refuseIfCopied(gateway, await this.#guard.passed);
    if (this.#run) await gateway.call("takeOver", this.#run.paths.runDir);
    const [first] = this.#listening.endpoints;
    const port = first && "port" in first ? first.port : null;
    this.#listening.endpoints = await gateway.call("listen", this.#listening.options, port);
  }

  async #persist<T>(action: (gateway: GatewayClient) => Promise<T>): Promise<T> {
    for (let tries = 1; ; tries++) {
      const gateway = await holdProcess(this.#openLink().whenUp(LINK_WAIT_MS));
      try {
        return await holdProcess(action(gateway));
      } catch (error) {
        if (tries === LINK_TRIES || !hasCode(error, "HOST_UNREACHABLE")) throw error;
      }
    }
  }

  #openLink(): SshLink {
    if (!this.#link) throw new BlockyardError("HOST_UNREACHABLE", `${this.name} is not connected`);
    return this.#link;
  }

  #notify(message: string): void {
    if (!this.#said.has(message)) this.#wiring.notify?.(message);
    this.#said.add(message);
  }
}

async function clientFor(options: SshOptions, localDir: string): Promise<SshClient> {
  const near = (path: string | undefined): string | undefined =>
    path === undefined || path.startsWith("~") ? path : resolve(localDir, path);
  const target: SshTarget = {
    ...options,
    identityFile: near(options.identityFile),
    configFile: near(options.configFile),
  };
  if (options.client === "openssh") return new OpenSshClient(target);
  locatePackage("ssh2");
  const { Ssh2Client } = await import("./ssh2-client.js");
  return new Ssh2Client(target);
}

/** Nothing of the link keeps the process alive, so a call does that itself. */
async function holdProcess<T>(call: Promise<T>): Promise<T> {
  const timer = setInterval(() => {}, 2 ** 30);
  try {
    return await call;
  } finally {
    clearInterval(timer);
  }
}
