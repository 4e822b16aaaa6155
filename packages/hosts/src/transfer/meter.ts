import { setMaxListeners } from "node:events";
import { BlockyardError, formatCount, formatDuration, plural } from "@blockyard/core";
import { nowMs } from "../clock.js";

/** The rate is that of about this long, so that it follows a link whose speed changes. */
const RATE_MS = 10_000;

/** Called as something begins to be sent. Gives what to call when it is over. */
export type WatchTransfer = (meter: TransferMeter) => () => void;

/** How far one transfer has come, through however many connections, and the way to stop it. */
export class TransferMeter {
  readonly signal: AbortSignal;
  readonly #title: string;
  readonly #watch: WatchTransfer | undefined;
  readonly #stop = new AbortController();
  readonly #samples: { atMs: number; sent: number }[] = [];
  #unwatch: (() => void) | undefined;
  #total: { files: number; bytes?: number } | undefined;
  #files = 0;
  #bytes = 0;
  #sent = 0;

  constructor(title: string, watch?: WatchTransfer) {
    this.#title = title;
    this.#watch = watch;
    this.signal = this.#stop.signal;
    setMaxListeners(0, this.signal);
  }

  get hasBegun(): boolean {
    return this.#total !== undefined;
  }

  /** Says what is left to do, at first and again after a cut. */
  begin(left: { files: number; bytes?: number }): void {
    const total = this.#total ?? left;
    this.#total = {
      files: Math.max(total.files, left.files),
      bytes: left.bytes && Math.max(total.bytes ?? 0, left.bytes),
    };
    this.#files = this.#total.files - left.files;
    this.#bytes = (this.#total.bytes ?? 0) - (left.bytes ?? 0);
    if (this.#samples.length === 0) this.#samples.push({ atMs: nowMs(), sent: 0 });
    this.#unwatch ??= this.#watch?.(this);
  }

  add(bytes: number): void {
    this.#bytes += bytes;
    this.#sent += bytes;
  }

  /** For what had arrived before, which says nothing of the rate. */
  skip(bytes: number): void {
    this.#bytes += bytes;
  }

  addFile(): void {
    this.#files++;
  }

  /** As in `Uploading to login: 120 MB of 500 MB, 0 of 1 file, 40 MB/s, 9.5s left`. */
  describe(atMs: number = nowMs()): string {
    const samples = this.#samples;
    samples.push({ atMs, sent: this.#sent });
    while ((samples[1]?.atMs ?? atMs) < atMs - RATE_MS) samples.shift();
    const [first = { atMs, sent: 0 }] = samples;
    const perMs = (this.#sent - first.sent) / Math.max(1, atMs - first.atMs);
    const { files = 0, bytes } = this.#total ?? {};
    const leftMs = bytes && perMs > 0 ? Math.ceil(Math.max(1, bytes - this.#bytes) / perMs / 1000) * 1000 : undefined;
    const parts = [
      bytes ? `${formatBytes(Math.min(this.#bytes, bytes))} of ${formatBytes(bytes)}` : formatBytes(this.#bytes),
      `${formatCount(this.#files)} of ${plural(files, "file")}`,
      `${formatBytes(perMs * 1000)}/s`,
      leftMs && `${formatDuration(leftMs)} left`,
    ];
    return `${this.#title}: ${parts.filter(Boolean).join(", ")}`;
  }

  stop(): void {
    this.#stop.abort(new BlockyardError("CANCELLED", `${this.#title} was stopped. Run again to carry on`));
  }

  end(): void {
    this.#unwatch?.();
    this.#unwatch = undefined;
  }
}

export function formatBytes(bytes: number): string {
  const power = Math.min(4, Math.floor(Math.log10(Math.max(1, bytes)) / 3));
  return `${Number((bytes / 1000 ** power).toFixed(1))} ${["B", "kB", "MB", "GB", "TB"][power]}`;
}
