const FIRST_GAP_MS = 2000;
const LAST_GAP_MS = 300_000;

/** Lines of progress in a log thin out as the work goes on, so that weeks of them are still a small file. */
export function lineGapMs(elapsedMs: number): number {
  return Math.min(LAST_GAP_MS, Math.max(FIRST_GAP_MS, elapsedMs / 4));
}
