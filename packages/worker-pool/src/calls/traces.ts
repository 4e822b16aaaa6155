import childProcess from "node:child_process";
import { subscribe } from "node:diagnostics_channel";
import { writeSync } from "node:fs";
import { syncBuiltinESMExports } from "node:module";
import { Writable } from "node:stream";
import { sleepSync } from "../clock.js";

/** What a call has done that its manager must see to before the next one starts. */
export interface Traces {
  wrote: boolean;
  spawned: boolean;
}

export function watchTraces(): Traces {
  const traces = { wrote: false, spawned: false };
  // Node's own streams would queue what a full pipe cannot take, and send it during some later call.
  for (const [name, fd] of Object.entries({ stdout: 1, stderr: 2 })) {
    const stream = new Writable({
      write(bytes: Buffer, _encoding: string, done: () => void): void {
        traces.wrote = true;
        writeAll(fd, bytes);
        done();
      },
    });
    // As with Node's own, ending it leaves it open.
    const end = (last?: unknown): Writable => {
      if (typeof last === "string" || last instanceof Uint8Array) stream.write(last);
      stream.emit("finish");
      return stream;
    };
    Object.defineProperty(process, name, { value: Object.assign(stream, { fd, end }), configurable: true });
  }

  subscribe("child_process", () => {
    traces.spawned = true;
  });
  // The channel does not tell of these.
  for (const name of ["spawnSync", "execSync", "execFileSync"] as const) {
    const apply = (original: () => unknown, self: unknown, args: unknown[]): unknown => {
      traces.spawned = true;
      return Reflect.apply(original, self, args);
    };
    Reflect.set(childProcess, name, new Proxy(childProcess[name] as () => unknown, { apply }));
  }
  syncBuiltinESMExports();
  return traces;
}

function writeAll(fd: number, bytes: Buffer): void {
  for (let written = 0; written < bytes.length; ) {
    try {
      written += writeSync(fd, bytes, written);
    } catch (error) {
      // A child that shares the pipe may have made it non-blocking.
      if ((error as NodeJS.ErrnoException).code !== "EAGAIN") throw error;
      sleepSync(1);
    }
  }
}
