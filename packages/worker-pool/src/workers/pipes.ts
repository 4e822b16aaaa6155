import { execFileSync } from "node:child_process";
import { constants, mkdtempSync, openSync, rmSync } from "node:fs";
import { Socket, type SocketConstructorOpts } from "node:net";
import { join } from "node:path";
import { messageOf } from "@blockyard/core";
import { codeOf } from "@blockyard/hosts/system";
import { scratchFolder } from "./scratch.js";
import { systemEnvironment } from "./system-tools.js";

const PIPES_AT_ONCE = 12;
const REMEDIES: Readonly<Record<string, string>> = {
  EMFILE: "Raise the limit on open files (ulimit -n)",
  ENFILE: "The node has too many files open (fs.file-max)",
  EAGAIN: "Raise the limit on processes (ulimit -u)",
};

export interface Pipe {
  /** Never blocks, and never reaches an end. */
  readonly reader: number;
  readonly writer: number;
}

/** The manager's copy of a pipe's writing end, whose mode it shares with the worker and all its tasks. */
export class Writer {
  readonly #socket: Socket;

  constructor(descriptor: number) {
    this.#socket = new Socket({ fd: descriptor, readable: false });
    this.makeBlocking();
  }

  /** A task that left it non-blocking, as ssh and mpirun may, would make the writes of the next one fail. */
  makeBlocking(): void {
    // Node has no public call for this, and uses this one for its own streams.
    Reflect.get(this.#socket, "_handle")?.setBlocking(true);
  }

  close(): void {
    this.#socket.destroy();
  }
}

/** Reads as bytes come, always into the one buffer. That holds nothing back, and costs much less than a stream. */
export function readInto(fd: number, buffer: Buffer, callback: (length: number) => void): Socket {
  return new Socket({ fd, onread: { buffer, callback } } as SocketConstructorOpts).resume();
}

const stock: Pipe[] = [];

/** A real pipe. Node would give a child a socket, on which `echo > /dev/stderr` fails. */
export function openPipe(): Pipe {
  if (stock.length === 0) {
    inScratch((folder) => {
      const paths = Array.from({ length: PIPES_AT_ONCE }, (_, index) => join(folder, String(index)));
      execFileSync("mkfifo", paths, { stdio: "pipe", env: systemEnvironment() });
      for (const path of paths) {
        const reader = openSync(path, constants.O_RDWR | constants.O_NONBLOCK);
        stock.push({ reader, writer: openSync(path, constants.O_WRONLY) });
      }
    });
  }
  return stock.pop() as Pipe;
}

/** An empty file to read and append to. */
export function openScratchFile(): number {
  return inScratch((folder) => openSync(join(folder, "results"), "ax+"));
}

/** The names are removed at once, so no crash leaves them behind, and no task can remove what is in use. */
function inScratch<T>(open: (folder: string) => T): T {
  let folder: string | undefined;
  try {
    folder = mkdtempSync(join(scratchFolder(), "blockyard-"));
    return open(folder);
  } catch (cause) {
    const remedy = REMEDIES[codeOf(cause) ?? ""] ?? "Set TMPDIR to a writable folder on the node's own disk";
    throw new Error(`${messageOf(cause)}. ${remedy}`, { cause });
  } finally {
    try {
      if (folder) rmSync(folder, { recursive: true, force: true });
    } catch {
      // NFS keeps a name for each open file.
    }
  }
}
