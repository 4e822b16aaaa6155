import { EventEmitter } from "node:events";
import type { RunStatus } from "@blockyard/core/engine";
import type { Snapshot } from "@blockyard/journal";
import { expect, test, vi } from "vitest";
import { tempDir } from "../../../../tests/helpers.js";
import { openingCounts } from "../../../journal/src/snapshot.js";
import { begun, block, failure, settle } from "../../../journal/test/helpers.js";
import { showProgress } from "../../src/view/live.js";
import { renderProgress } from "../../src/view/progress.js";
import { renderStatus } from "../../src/view/status.js";
import { renderSummary } from "../../src/view/summary.js";
import { printable } from "../../src/view/text.js";
import { useFakeClock } from "../fake-clock.js";

const reason = { cause: "demand", tasks: 580, wantedBlocks: 2, heldBlocks: 0 } as const;
const decision = {
  atMs: 50_000,
  executor: "cpu",
  action: "scale-out",
  blocks: 2,
  reason,
  message: "asking for 2 blocks",
} as const;
const snapshot: Snapshot = {
  runId: "r",
  atMs: 60_000,
  journalBytes: 0,
  coordinator: { number: 1, host: "login", pid: 7, startedAtMs: 0 },
  tasks: { ...openingCounts({ total: 1000, reused: 40 }), succeeded: 417, failed: 3, running: 40, waiting: 540 },
  tasksPerSecond: 7,
  waits: [{ tasks: 540, executor: "cpu", reason: "every worker is busy" }],
  longest: [
    { name: "fit", key: "fit[n=7]", node: "n1", startedAtMs: 8000 },
    { name: "quick", node: "n2", startedAtMs: 59_900 },
  ],
  executors: { cpu: { limitedBy: [], lastDecision: decision } },
  blocks: [
    block({ state: "running", jobId: "41", startedAtMs: 0 }),
    block({ id: "cpu-2", jobId: "42", reason: "Priority" }),
  ],
  blocksSubmitted: 2,
  nodeHours: 0.4,
  failures: [
    {
      kind: "k",
      count: 3,
      key: "fit[n=1]",
      name: "fit",
      code: "COMMAND_FAILED",
      message: "exited with 2",
      tail: "one\ntwo",
    },
  ],
};

test("the live view has progress, rate, time left, blocks and the latest decision, within any width", () => {
  expect(renderProgress(snapshot, 80).split("\n")).toEqual([
    "████████▒░░░░░░░░░░░  420/1,000 tasks (42%), 7/s, about 1m20s left",
    "417 succeeded (40 reused), 3 failed, 40 running, 540 waiting",
    "1m elapsed, 0.40 node-hours",
    "longest: fit[n=7] for 52s on n1",
    "cpu: 1 block running, 1 queued (Priority)",
    "  10s ago: asking for 2 blocks",
  ]);
  for (const line of renderProgress(snapshot, 30).split("\n")) expect(line.length).toBeLessThan(30);
});

test("the summary groups failures and names commands that can be pasted", () => {
  const ended: Snapshot = { ...snapshot, blocks: [], end: { outcome: "failed", atMs: 60_000 } };
  const text = renderSummary(ended, { file: "my run.yaml", runDir: "state" });
  expect(text).toContain("3 of fit, such as fit[n=1]\n  exited with 2\n  │ one\n  │ two\n");
  expect(text).toContain("blockyard logs 'my run.yaml' --failed --run-dir state\n");
  expect(text).toContain("blockyard run 'my run.yaml' --run-dir state\n");
});

test("status says why blocks and tasks wait, but promises no finish for a crashed run", () => {
  const running = renderStatus({ state: "running", snapshot }, { file: "a.yaml" }, 60_000);
  expect(running).toMatch(/cpu-2 +42 +queued .*Priority/);
  expect(running).toContain("540 tasks for cpu: every worker is busy");
  expect(running).toMatch(/Longest +fit\[n=7\] for 52s on n1\n +quick for 0s on n2\n/);
  const crashed = renderStatus({ state: "crashed", snapshot }, { file: "a.yaml" }, 3_660_000);
  expect(crashed).not.toContain("Longest");
  expect(crashed).toMatch(/^Crashed.*1h ago/);
  expect(crashed).not.toContain("left");
  expect(crashed).toMatch(/blockyard run a.yaml\n.*blockyard cancel a.yaml/);
});

test("what a task prints cannot control the terminal", () => {
  expect(printable("\x1b[2J\x1b[31mred\x1b[0m\r\n10%\r90%\n\x07\x9b\tend")).toBe("red\n90%\n\uFFFD\uFFFD\tend");
});

test("in a pipe there are plain lines, which thin out, and each kind of failure is told once", async () => {
  const journal = await begun(tempDir());
  useFakeClock();
  const status: RunStatus = { ...snapshot, longest: [], blocks: [] };
  const coordinator = Object.assign(new EventEmitter(), { briefStatus: () => status });
  const lines: string[] = [];
  const view = showProgress(journal, coordinator, { write: (text: string) => lines.push(text) } as never);
  coordinator.emit("scaling", decision);
  coordinator.emit("block", snapshot.blocks[1]);
  for (const n of [1, 2, 3]) settle(journal, `fit[n=${n}]`, failure(`no room for ${n}\n`));
  vi.advanceTimersByTime(600_000);
  view.stop();
  expect(lines.slice(0, 4).map((line) => line.replace(/^\[[\d :-]+\] /, ""))).toEqual([
    "cpu: asking for 2 blocks\n",
    "block cpu-2 (job 42) queued: Priority\n",
    "✗ fit[n=1]: The command exited with 1 | no room for 1\n",
    expect.stringContaining("420/1,000 tasks (42%)"),
  ]);
  expect(lines.length).toBeLessThan(30);
});
