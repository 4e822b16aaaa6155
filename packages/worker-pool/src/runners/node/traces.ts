import childProcess from "node:child_process";
import { subscribe } from "node:diagnostics_channel";
import fs, { writeSync } from "node:fs";
import { syncBuiltinESMExports } from "node:module";
import { nextTick } from "node:process";
import { Writable } from "node:stream";
import { codeOf, sleepSync } from "@blockyard/hosts/system";
import { LOG_FD } from "../../workers/batch-runner.js";

/** What a call has done that its manager must see to before the next one starts. */
export interface Traces {
  wrote: boolean;
  spawned: boolean;
  /** It has closed one of the descriptors that the worker was started with, whose number the next file would get. */
  closed: boolean;
  /** Undoes what the call has done to `process.stdout` and `process.stderr`. */
  restoreStreams(): void;
}

export function watchTraces(): Traces {
  const streams: Writable[] = [];
  const ended = new Set<Writable>();
  const restoreStreams = (): void => {
    for (const stream of streams) {
      while (stream.writableCorked > 0) stream.uncork();
      // `pipeline` leaves listeners on a stream that it takes for finished.
      if (ended.size > 0 && ended.delete(stream)) stream.removeAllListeners();
    }
  };
  const traces = { wrote: false, spawned: false, closed: false, restoreStreams };
  // Node's own streams would queue what a full pipe cannot take, and send it during some later call.
  for (const [name, fd] of Object.entries({ stdout: 1, stderr: 2 })) {
    const stream = new Writable({
      autoDestroy: false,
      write(bytes: Buffer, _encoding: string, done: () => void): void {
        traces.wrote = true;
        try {
          writeAll(fd, bytes);
        } catch (error) {
          traces.closed = true;
          throw error;
        }
        done();
      },
    });
    // As with Node's own, ending or destroying it leaves it open.
    const end = (...args: unknown[]): Writable => {
      const [last, encoding] = args;
      ended.add(stream);
      traces.wrote = true;
      if (typeof last === "string" && typeof encoding === "string") stream.write(last, encoding as BufferEncoding);
      else if (typeof last === "string" || last instanceof Uint8Array) stream.write(last);
      nextTick(() => {
        args.find((arg) => typeof arg === "function")?.();
        stream.emit("finish");
        stream.emit("close");
      });
      return stream;
    };
    const destroy = (error?: Error): Writable => {
      ended.add(stream);
      traces.wrote = true;
      nextTick(() => {
        if (error && stream.listenerCount("error") > 0) stream.emit("error", error);
        stream.emit("close");
      });
      return stream;
    };
    streams.push(stream);
    Object.defineProperty(process, name, { value: Object.assign(stream, { fd, end, destroy }), configurable: true });
  }

  // Looking at the descriptors after each call would cost more than a short call does.
  for (const name of ["close", "closeSync"] as const) {
    const apply = (original: () => unknown, self: unknown, args: unknown[]): unknown => {
      if ((args[0] as number) <= LOG_FD) traces.closed = traces.wrote = true;
      return Reflect.apply(original, self, args);
    };
    Reflect.set(fs, name, new Proxy(fs[name] as () => unknown, { apply }));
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
      if (codeOf(error) !== "EAGAIN") throw error;
      sleepSync(1);
    }
  }
}
