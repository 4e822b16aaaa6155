import { mkdir, readdir, rm, stat, writeFile } from "node:fs/promises";
import type { Endpoint } from "@blockyard/core/protocol";
import type {
  CommandOptions,
  CommandResult,
  HostEvents,
  HostFiles,
  HostPaths,
  ListenOptions,
  RunHost,
} from "@blockyard/core/providers";
import { runCommand, startCommand } from "../commands.js";
import { readTail, replaceFile, stagedPath, unlessMissing, writing } from "../files.js";
import { type Listener, openListener } from "../listen.js";
import { abandonOutputs } from "../stamps/outputs.js";
import { Stamper } from "../stamps/stamper.js";
import { OWN_LIBRARY_PATH } from "../start-node.js";
import { asUserSees, nodeAliases } from "../symlinks.js";

export function localPaths({ runDir, workDir }: Pick<HostPaths, "runDir" | "workDir">): HostPaths {
  const node = { nodePath: process.execPath, nodeAliases: nodeAliases(), nodeLibraryPath: OWN_LIBRARY_PATH };
  return { runDir: asUserSees(runDir), workDir: asUserSees(workDir), ...node };
}

/** The machine that this process runs on. */
export class LocalHost implements RunHost {
  readonly name: string = "this machine";
  readonly #listeners: Listener[] = [];
  readonly #stampers = new Map<string, Stamper>();
  #runDir: string | undefined;

  async open({ runDir, workDir }: Parameters<RunHost["open"]>[0]): Promise<HostPaths> {
    await writing(workDir, mkdir(workDir, { recursive: true }));
    await writing(runDir, mkdir(runDir, { recursive: true }));
    const paths = localPaths({ runDir, workDir });
    this.#runDir = paths.runDir;
    return paths;
  }

  files(workDir: string): HostFiles {
    const stamper = this.#stampers.get(workDir) ?? new Stamper(workDir);
    this.#stampers.set(workDir, stamper);
    return stamper;
  }

  run(argv: readonly string[], options?: CommandOptions): Promise<CommandResult> {
    return runCommand(argv, options);
  }

  start(argv: readonly string[], options: Omit<CommandOptions, "timeoutMs"> & { logPath: string }): Promise<number> {
    return startCommand(argv, options);
  }

  writeFile(path: string, data: string | Uint8Array, options?: { mode?: number }): Promise<void> {
    const write = (partial: string): Promise<void> => writeFile(partial, data, { mode: options?.mode, flag: "wx" });
    return writing(path, replaceFile(path, write));
  }

  readFile(path: string, options?: { lastBytes?: number }): Promise<Uint8Array | undefined> {
    return unlessMissing(readTail(path, options?.lastBytes));
  }

  async list(path: string): Promise<string[]> {
    return (await unlessMissing(readdir(path))) ?? [];
  }

  remove(path: string): Promise<void> {
    return rm(path, { recursive: true, force: true });
  }

  async stage(name: string, content: string | Uint8Array): Promise<string> {
    if (this.#runDir === undefined) throw new Error("A host must be opened before anything is staged to it");
    const path = stagedPath(this.#runDir, name, content);
    const present = await unlessMissing(stat(path));
    if (present?.size !== Buffer.byteLength(content)) await this.writeFile(path, content);
    return path;
  }

  async listen(options: ListenOptions, events: HostEvents): Promise<readonly Endpoint[]> {
    const listener = await openListener(options, (socket) => events.connection(socket));
    this.#listeners.push(listener);
    return listener.endpoints;
  }

  abandonOutputs(runDir: string): Promise<void> {
    return abandonOutputs(runDir);
  }

  async close(): Promise<void> {
    for (const listener of this.#listeners.splice(0)) listener.close();
  }
}
