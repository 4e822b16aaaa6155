import { rmSync } from "node:fs";
import { mkdir, mkdtemp, rm, rmdir } from "node:fs/promises";
import { tmpdir } from "node:os";
import { basename, dirname, join, resolve } from "node:path";
import { BlockyardError, messageOf } from "@blockyard/core";
import type { Executor } from "@blockyard/core/engine";
import { runFiles } from "@blockyard/core/protocol";
import { LocalHost } from "@blockyard/hosts/local";

type Kind = "resumable" | "shared" | "private";

/** Where a yard keeps its files. One that the user did not ask for is removed, unless they were pointed into it. */
export class RunFolder {
  readonly path: string;
  readonly #kind: Kind;
  #keep: boolean;

  private constructor(path: string, kind: Kind) {
    this.path = path;
    this.#kind = kind;
    this.#keep = kind === "resumable";
  }

  static async open(runDir: string | undefined, workDir: string, executors: readonly Executor[]): Promise<RunFolder> {
    if (runDir !== undefined) return new RunFolder(resolve(runDir), "resumable");
    // Other nodes cannot see this machine's temporary folder.
    const shared = executors.some(({ host, provider }) => host instanceof LocalHost && !provider.layout.onHost);
    const prefix = shared ? join(workDir, ".blockyard", "run-") : resolve(tmpdir(), "blockyard-");
    try {
      await mkdir(dirname(prefix), { recursive: true });
      return new RunFolder(await mkdtemp(prefix), shared ? "shared" : "private");
    } catch (cause) {
      const message = `Could not make a folder for the run in ${dirname(prefix)} (${messageOf(cause)}). Pass \`runDir\``;
      throw new BlockyardError("STAGING_FAILED", message, { cause });
    }
  }

  get isKept(): boolean {
    return this.#keep;
  }

  /** Call it with whatever the user is given that might name a file. */
  keepIfNamed(given: unknown): void {
    if (this.#keep || typeof given !== "object" || given === null) return;
    const { message, logPath, stdoutFile, stderrFile } = given as Partial<BlockyardError>;
    // The text may reach it through a link.
    const name = `/${basename(this.path)}/`;
    this.#keep = [message, logPath, stdoutFile, stderrFile].some(
      (text) => text?.includes(this.path) || text?.includes(name),
    );
  }

  /**
   * All that can be done within `process.exit`. A queued job still needs the folder for its log, and without the contact
   * file it ends as soon as it starts.
   */
  abandon(): void {
    if (this.#kind === "resumable") return;
    const whole = this.#kind === "private" && !this.#keep;
    try {
      rmSync(whole ? this.path : runFiles.contact(this.path), { recursive: true, force: true });
    } catch {
      // Litter is no reason to change the program's exit code.
    }
  }

  async removeUnlessKept(): Promise<void> {
    if (this.#keep) return;
    // What a network file system will not let go of yet is only litter, and no reason to fail the run.
    await rm(this.path, { recursive: true, force: true, maxRetries: 3 }).catch(() => {});
    if (dirname(this.path).endsWith("/.blockyard")) await rmdir(dirname(this.path)).catch(() => {});
  }
}
