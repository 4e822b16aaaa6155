import { expect, test } from "vitest";
import { LoadMeter } from "../src/load.js";

test("a week's load takes few records, loses no core-time, and has none for idle hours", () => {
  const meter = new LoadMeter(0);
  const records = [];
  let grantedCoreMs = 0;
  for (let second = 1; second <= 7 * 86_400; second++) {
    const isIdle = second > 86_400 && second <= 2 * 86_400;
    if (!isIdle) grantedCoreMs += 8000;
    records.push(meter.read({ grantedCoreMs, busyCores: isIdle ? 0 : 2 }, second * 1000));
  }
  const kept = [...records, meter.open].filter((record) => record !== undefined);
  expect(kept.length).toBeLessThan(4000);
  expect(kept.reduce((sum, { ms, granted_cores }) => sum + ms * granted_cores, 0) / grantedCoreMs).toBeCloseTo(1, 5);
  expect(kept[0]).toEqual({ type: "load", at: 1000, ms: 1000, granted_cores: 8, busy_cores: 2 });
  expect(kept.filter(({ at }) => at > 87_000_000 && at <= 172_800_000)).toEqual([]);
});
