import { expect, test } from "vitest";
import { adviseOn } from "../src/advice.js";
import { History } from "../src/history.js";
import type { TaskRecord } from "../src/records.js";
import { UsageByName } from "../src/usage.js";

type Change = Partial<TaskRecord> & { readonly coordinator?: number };

/** By default a task takes 100 s, and uses 2.1 cores and 1.3G of its 8 and 16G. */
function advice(...changes: Change[]): string[] {
  const usage = new UsageByName();
  const task = { type: "task", at: 0, key: "", fingerprint: "", state: "succeeded", attempts: 1, ms: 100_000 } as const;
  const figures = { name: "align", cores: 8, memory_mb: 16_384, cpu_seconds: 210, peak_memory_mb: 1331 };
  for (const { coordinator = 1, ...change } of changes) usage.add({ ...task, ...figures, ...change }, coordinator);
  return adviseOn(usage.list()).map(({ message }) => message);
}

const FITS = { cpu_seconds: 700, peak_memory_mb: 12_000 };

test.for<[string, Change[], string | undefined]>([
  ["too much", [{}], "align asks for 8 cores and 16G, and uses 2.1 and 1.3G. Ask for { cores: 3, memory: 1.75G }."],
  ["about right", [FITS], undefined],
  ["one heavy task among light ones", [{}, {}, FITS], undefined],
  ["a heavy task that failed", [{}, { ...FITS, state: "failed" }], undefined],
  ["a heavy task before the request was changed", [{ ...FITS, cores: 7 }, { coordinator: 2 }], undefined],
  ["advice that has been taken", [{}, { coordinator: 2, cores: 3, memory_mb: 1792 }], undefined],
  ["only failures, which may have ended early", [{ state: "failed" }], undefined],
  ["tasks too short to judge", [{ ms: 500, cpu_seconds: 0.1 }], undefined],
  [
    "a small part of the run",
    [
      { ms: 1000, cpu_seconds: 1 },
      { ...FITS, name: "main" },
    ],
    undefined,
  ],
  ["too little memory to matter", [{ cpu_seconds: 700, memory_mb: 500, peak_memory_mb: 5 }], undefined],
  ["both threads of each core", [{ ...FITS, cpu_seconds: 1500, threads_per_core: 2 }], undefined],
  [
    "one busy thread, and no stated memory",
    [
      { cpu_seconds: 101, memory_mb: undefined },
      { cpu_seconds: 50, memory_mb: undefined },
    ],
    "align asks for 8 cores, and uses 1.0 at most, over 2 tasks. Ask for { cores: 1 }.",
  ],
  [
    "too little",
    [
      { cores: 1, memory_mb: 1024 },
      { cores: 1, memory_mb: 512, cpu_seconds: 90, peak_memory_mb: 600 },
    ],
    "align asks for up to 1 core and 1G, and uses 2.1 and 1.3G: more memory in 2 tasks and more cores in 1 task " +
      "than was asked for. Ask for { cores: 3, memory: 1.75G }.",
  ],
  [
    "ranks, of which one is the largest",
    [{ processes: 4, cpu_seconds: 400, largest_process_mb: 800 }],
    "align asks for 2 cores and 4G a process, and uses 1.0 and 800M. Ask for { threads_per_process: 1, memory_per_process: 1G }.",
  ],
])("advice on %s", ([, changes, expected]) => {
  expect(advice(...changes)).toEqual(expected ? [expected] : []);
});

test("advice that a reload has taken is not repeated, though a task with the old request ends later", () => {
  const history = new History("");
  const task = { type: "task", key: "", fingerprint: "", state: "succeeded", attempts: 1, name: "align" } as const;
  const old = { ...task, ms: 100_000, cores: 8, memory_mb: 16_384, cpu_seconds: 210, peak_memory_mb: 1331 };
  history.apply({ ...old, at: 100_000 }, 0, 0);
  expect(adviseOn(history.usage.list())).toHaveLength(1);
  history.apply({ type: "listing", listed: true, keys: [], reloaded_at: 150_000 }, 0, 0);
  history.apply({ ...old, at: 250_000, cores: 3, memory_mb: 1792 }, 0, 0);
  history.apply({ ...old, at: 260_000, ms: 160_000, peak_memory_mb: 1400 }, 0, 0);
  expect(history.usage.list()).toMatchObject([{ askedCores: 3, varies: false, peakMemoryMb: 1400 }]);
  expect(adviseOn(history.usage.list())).toEqual([]);
});
