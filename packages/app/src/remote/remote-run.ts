import { renameSync, rmSync } from "node:fs";
import { readFile } from "node:fs/promises";
import { join, posix } from "node:path";
import type { Readable, Writable } from "node:stream";
import { BlockyardError, messageOf } from "@blockyard/core";
import { copyChanged, Folder, followProgram, type Side, SshHost, stateDir } from "@blockyard/hosts/ssh";
import { codeOf, contentHash } from "@blockyard/hosts/system";
import { journalFiles, type RunCounts, vetJournal } from "@blockyard/journal";
import { gatewayPath, managerPath, remoteCliPath } from "../config/assets.js";
import type { RunState } from "../runs/inspect.js";
import { say } from "../view/text.js";
import { showTransfer } from "../view/transfers.js";
import { type Pointer, pointerPath } from "./pointer.js";
import { VIEWER_VARIABLE, type Viewer } from "./viewer.js";

/** What a run's journal refers to, and its logs. */
const BESIDE_JOURNAL = ["output", "blocks/*/job.log", "coordinator.log"];
const JOURNAL = ["journal.jsonl"];
/** Each side makes its own. An index from the host could name executors that vetting has taken out of the journal. */
const CACHES = [journalFiles.snapshot, journalFiles.index];

export function hostOf({ ssh, nodePath }: Pick<Pointer, "ssh" | "nodePath">): SshHost {
  return new SshHost(ssh, { gatewayPath, nodePath, notify: say, onTransfer: showTransfer });
}

interface CommandOptions extends Viewer {
  /** Takes stdout, which otherwise goes to ours. */
  readonly capture?: Buffer[];
  /** Its stdin, and where its stdout goes as it comes. */
  readonly input?: Readable;
  readonly output?: Writable;
  /** Passes Ctrl-C on, where it would otherwise end only this process. */
  readonly interruptible?: boolean;
}

/** A run whose coordinator and journal are on an SSH host. */
export class RemoteRun {
  readonly host: SshHost;
  readonly pointer: Pointer;

  constructor(host: SshHost, pointer: Pointer) {
    this.host = host;
    this.pointer = pointer;
  }

  /** Runs our own command line there, on this run. Gives the exit code. */
  async command(args: readonly string[], options: CommandOptions = {}): Promise<number> {
    const { capture, input, output = process.stdout, interruptible, ...viewer } = options;
    const { workDir, nodePath } = await this.host.connect(this.pointer.localDir);
    const argv = [nodePath, await this.#stageCli(workDir), ...withFlags(args, "--run-dir", this.pointer.runDir)];
    const env = { [VIEWER_VARIABLE]: JSON.stringify(viewer) };
    return this.host.use(async (gateway) => {
      const channel = gateway.open({ type: "attach", argv, cwd: workDir, env, hasInput: input !== undefined });
      input?.pipe(channel);
      const interrupt = (): void => void channel.write("\x03");
      if (interruptible) process.once("SIGINT", interrupt);
      const onOutput = (stream: "stdout" | "stderr", bytes: Buffer): Promise<void> =>
        new Promise((resolve, reject) => {
          if (stream === "stderr") process.stderr.write(bytes, () => resolve());
          else if (capture) resolve(void capture.push(bytes));
          else output.write(bytes, (error) => (error ? reject(error) : resolve()));
        });
      try {
        return await followProgram(channel, onOutput);
      } catch (error) {
        // A reader such as `head` has seen enough.
        if (codeOf(error) === "EPIPE") return 0;
        throw error;
      } finally {
        process.off("SIGINT", interrupt);
      }
    });
  }

  /** Absent if the host has no journal of it. */
  async inspect(): Promise<{ live: boolean; jobs: number; hasSucceeded: boolean } | undefined> {
    await this.host.connect(this.pointer.localDir);
    if (!(await this.host.readFile(journalFiles.journal(this.pointer.runDir), { lastBytes: 1 }))) return undefined;
    const capture: Buffer[] = [];
    if ((await this.command(["status", "--json"], { capture })) !== 0) {
      throw new BlockyardError("JOURNAL_FAILED", `Could not read the run in ${this.host.name}:${this.pointer.runDir}`);
    }
    const { state, blocks, tasks }: { state: RunState; tasks?: Partial<RunCounts>; blocks?: { active: unknown[] } } =
      JSON.parse(Buffer.concat(capture).toString());
    const hasSucceeded = state === "finished" && !tasks?.failed && !tasks?.cancelled;
    return { hasSucceeded, live: state !== "finished" && state !== "crashed", jobs: blocks?.active.length ?? 0 };
  }

  /** Sends what a resumed run needs. The journal goes last, so that it never refers to output that has not arrived. */
  async sendRecord(localRunDir: string): Promise<void> {
    await this.host.use((gateway) => gateway.call("makePrivateFolder", this.pointer.runDir));
    await Promise.all(CACHES.map((cache) => this.host.remove(cache(this.pointer.runDir))));
    await this.#copy("local", localRunDir, BESIDE_JOURNAL);
    await this.#copy("local", localRunDir, JOURNAL);
  }

  /** The way back. Nothing of the run here changes until the host's journal has been vetted. */
  async fetchRecord(localRunDir: string): Promise<void> {
    const incoming = join(localRunDir, "incoming");
    const clear = (): void => rmSync(incoming, { recursive: true, force: true });
    clear();
    try {
      await this.#copy("remote", incoming, JOURNAL);
      this.#vet(incoming, localRunDir);
      await this.#copy("remote", localRunDir, BESIDE_JOURNAL);
      for (const cache of CACHES) rmSync(cache(localRunDir), { force: true });
      renameSync(journalFiles.journal(incoming), journalFiles.journal(localRunDir));
    } finally {
      clear();
    }
  }

  #vet(incoming: string, localRunDir: string): void {
    try {
      vetJournal(incoming, localRunDir);
    } catch (cause) {
      const problem = `The journal in ${this.host.name}:${this.pointer.runDir} was not brought back (${messageOf(cause)})`;
      const remedy = `End the run's jobs there, then remove ${pointerPath(localRunDir)} to resume from where it was detached`;
      throw new BlockyardError("JOURNAL_FAILED", `${problem}. ${remedy}`, { cause });
    }
  }

  /** Nobody may be writing to either side. */
  async #copy(from: Side, localDir: string, include: readonly string[]): Promise<void> {
    const { problems } = await this.host.use((gateway) => {
      const trees = { local: new Folder(localDir), remote: gateway.tree(this.pointer.runDir) };
      return copyChanged({ trees, from, selection: { include, exclude: [] }, history: new Map() });
    });
    if (problems.length === 0) return;
    const way = from === "local" ? "to" : "from";
    throw new BlockyardError("STAGING_FAILED", `Could not copy the run ${way} ${this.host.name}: ${problems[0]}`);
  }

  /** The command line looks for the manager beside itself. */
  async #stageCli(workDir: string): Promise<string> {
    const [cli, manager] = await Promise.all([readFile(remoteCliPath), readFile(managerPath)]);
    const folder = posix.join(stateDir(workDir), "staged", `cli-${contentHash(Buffer.concat([cli, manager]))}`);
    if (!(await this.host.list(folder)).includes("cli.mjs")) {
      await this.host.writeFile(posix.join(folder, "manager.mjs"), manager);
      await this.host.writeFile(posix.join(folder, "cli.mjs"), cli);
    }
    return posix.join(folder, "cli.mjs");
  }
}

/** Adds flags where they override earlier ones and are still read as flags. */
export function withFlags(args: readonly string[], ...flags: string[]): string[] {
  return args.toSpliced(args.includes("--") ? args.indexOf("--") : args.length, 0, ...flags);
}
