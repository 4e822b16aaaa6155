import { uptime } from "node:os";

/** The wall clock and the monotonic one part by this much only when one is set, or the machine sleeps. */
const JUMP_MS = 1000;

/** `performance.now` says the same, but a process takes some milliseconds to load it. */
const sinceStartMs = (): number => process.uptime() * 1000;
const sinceBootMs = (): number => uptime() * 1000 - sinceStartMs();
const bootedMs: number = sinceBootMs();
const originMs: number = Date.now() - sinceStartMs();
let skewMs: number = originMs;
let sleptMs = 0;

/**
 * The time for every wait and duration: milliseconds since the epoch as the process started, and monotonic from then
 * on, whatever the wall clock is set to. A laptop's sleep counts, since the cluster's jobs go on through it.
 */
export function nowMs(): number {
  const awakeMs = sinceStartMs();
  const skewNowMs = Date.now() - awakeMs;
  if (Math.abs(skewNowMs - skewMs) > JUMP_MS) {
    skewMs = skewNowMs;
    // Linux's monotonic clock stands still in sleep, and its uptime does not.
    const missedMs = sinceBootMs() - bootedMs;
    if (missedMs - sleptMs > JUMP_MS) sleptMs = missedMs;
  }
  return Math.floor(originMs + awakeMs + sleptMs);
}

/** Stops this whole thread, for a wait inside code that cannot yield. */
export function sleepSync(ms: number): void {
  Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, ms);
}
