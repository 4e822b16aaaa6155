import { onTestFinished, vi } from "vitest";

/** For the rest of the test. `nowMs` reads `process.uptime`, which fake timers would leave running. */
export function useFakeClock(options?: Parameters<typeof vi.useFakeTimers>[0]): void {
  const seconds = process.uptime();
  vi.useFakeTimers(options);
  const fromMs = performance.now();
  const uptime = vi.spyOn(process, "uptime").mockImplementation(() => seconds + (performance.now() - fromMs) / 1000);
  onTestFinished(() => {
    uptime.mockRestore();
    vi.useRealTimers();
  });
}
