import { formatDuration } from "@blockyard/core";

const TICK_MS = 1000;

/** Drops a connection that has been silent too long. Ticks are counted, so this process's own pauses are not. */
export function watchSilence(
  connection: { readonly heardAtMs: number; destroy(reason: string): void },
  limitMs: number,
): NodeJS.Timeout {
  let { heardAtMs } = connection;
  let silentMs = 0;
  return setInterval(() => {
    silentMs = connection.heardAtMs === heardAtMs ? silentMs + TICK_MS : 0;
    heardAtMs = connection.heardAtMs;
    if (silentMs >= limitMs) connection.destroy(`silent for ${formatDuration(limitMs)}`);
  }, TICK_MS);
}
