import type { CommandResult } from "@blockyard/core/providers";
import { expect, test } from "vitest";
import { answering } from "../../core/test/providers/helpers.js";
import { statusOf } from "../src/states.js";
import { askStatus, readStatus } from "../src/status.js";
import { capture, captures, full, jobOf } from "./captures.js";
import { said } from "./helpers.js";

test("exit codes 35 and 153 still carry good output", async () => {
  const [withHistory, without] = captures("qstat-full-wide-mixed-ids") as [CommandResult, CommandResult];
  const host = answering((argv) => (argv.includes("-x") ? withHistory : without));
  expect(await askStatus(host, [9999, 1026, 1112].map(full))).toEqual([
    { type: "gone" },
    { type: "gone", end: "completed", exitCode: 0 },
    { type: "queued", reason: "held", never: false },
  ]);
  expect(host.calls[1]).toBe(`qstat -x -f -w ${full(1026)}`);
});

test("history is never asked for where it is off, since that would hide running jobs", async () => {
  const host = answering(() => said("", capture("qstat-history-off-mixed-ids", "qstat 1003").stderr, 153));
  expect(await askStatus(host, [full(1003)])).toEqual([{ type: "gone" }]);
  expect(host.calls).toHaveLength(1);
});

test.each([
  ["the server is down", capture("server-down", "qstat -f -w"), /cannot connect to server/],
  ["qstat says nothing of the job", said(""), /said nothing/],
  ["qstat speaks of another job", said("", `qstat: Unknown Job Id ${full(11120)}\n`, 153), /11120/],
  [
    "qstat is cut short",
    { stdout: `Job Id: ${full(1112)}\n    job_state = F\n`, stderr: "", timedOut: true },
    /in time/,
  ],
  ["a wrapper prints a table", said("ID   STATE\n1112 R\n"), /could not be read: ID +STATE/],
  ["the state is new", said(`Job Id: ${full(1112)}\n    job_state = Z\n`), /"Z"/],
])("a job is unknown, not gone, when %s", (_, result, message) => {
  expect(readStatus([full(1112)], result)).toEqual([{ type: "unknown", message: expect.stringMatching(message) }]);
});

test("each captured ending is told apart", () => {
  const ends = captures("exit-status-by-ending").map(({ remark, stdout }) => [remark, statusOf(jobOf(stdout))]);
  const cancelled = { type: "gone", end: "cancelled" };
  expect(Object.fromEntries(ends)).toEqual({
    "exit-0": { type: "gone", end: "completed", exitCode: 0 },
    "exit-3": { type: "gone", end: "failed", exitCode: 3 },
    "script-killed-by-SIGKILL": { type: "gone", end: "failed", exitCode: 137 },
    "qdel-before-start": cancelled,
    "qdel-running": cancelled,
    "qdel-running-TERM-ignored": cancelled,
    "qdel-running-exec-TERM-ignored": cancelled,
    "qdel-force": cancelled,
    walltime: { type: "gone", end: "walltime" },
  });
});

test.each([
  [{ job_state: "F", Exit_status: -27 }, { end: "out-of-memory" }],
  [{ job_state: "F", Exit_status: -14 }, { end: "node-failure" }],
  [
    { job_state: "F", Exit_status: 271, "resources_used.walltime": "01:00:41", "Resource_List.walltime": "01:00:00" },
    { end: "walltime" },
  ],
  [{ job_state: "H", comment: "job held, too many failed attempts to run" }, { never: true }],
  [{ job_state: "R", substate: 71 }, { type: "queued" }],
  [{ job_state: "S" }, { type: "suspended" }],
  [{ job_state: "U" }, { type: "suspended" }],
  [{ job_state: "E" }, { type: "ending" }],
])("%j is %j", (attributes, expected) => {
  const job = new Map(Object.entries(attributes).map(([key, value]) => [key, String(value)]));
  expect(statusOf(job)).toMatchObject(expected);
});

test("a job that can never run is told from one that has to wait, with PBS's comment", () => {
  const statuses = readStatus([40, 45].map(full), capture("never-runs-comments", `${full(45)} |`));
  expect(statuses).toEqual([
    { type: "queued", never: true, reason: "Can Never Run: Not enough total nodes available" },
    { type: "queued", never: false, reason: "Not Running: Not enough free nodes available" },
  ]);
});

test("a line or a field that cannot be read costs only itself", () => {
  const listing = [
    "Welcome to the cluster",
    `Job Id: ${full(1)}\n    Variable_List = A=one\ntwo\n    job_state = R`,
    `Job Id: ${full(2)}\n    job_state = F\n    Exit_status = 0:0`,
  ].join("\n");
  expect(readStatus([1, 2].map(full), said(listing))).toEqual([{ type: "running" }, { type: "gone" }]);
});

test("an error that is new to us, with exit code 0, ends no job", () => {
  expect(readStatus([full(1)], said("", "qstat: auth: error returned: 15010"))).toMatchObject([
    { type: "unknown", message: expect.stringContaining("15010") },
  ]);
});
