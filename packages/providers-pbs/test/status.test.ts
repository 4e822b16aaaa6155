import type { CommandResult, Host } from "@blockyard/core/hosts/host";
import fc from "fast-check";
import { expect, test } from "vitest";
import { grantOf } from "../src/grant.js";
import { deleteJobs, findJobs, readSubmission } from "../src/jobs.js";
import { parseRecords } from "../src/records.js";
import { askStatus, readStatus, statusOf } from "../src/status.js";
import { capture, captures } from "./captures.js";
import { answering } from "./cluster.js";

const full = (number: number): string => `${number}.pbs-head.cluster.example`;
const jobOf = (lines: string) => parseRecords(`Job Id: 1\n${lines}`).get("1") ?? new Map();
const said = (stdout: string, stderr = "", exitCode = 0): CommandResult => ({
  stdout,
  stderr,
  exitCode,
  timedOut: false,
});

test("exit codes 35 and 153 still carry good output", async () => {
  const [withHistory, without] = captures("qstat-full-wide-mixed-ids") as [CommandResult, CommandResult];
  const { host, calls } = answering((argv) => (argv.includes("-x") ? withHistory : without));
  expect(await askStatus(host, [9999, 1026, 1112].map(full))).toEqual([
    { type: "gone" },
    { type: "gone", end: "completed", exitCode: 0 },
    { type: "queued", reason: "held", never: false },
  ]);
  expect(calls[1]).toEqual(["qstat", "-x", "-f", "-w", full(1026)]);
});

test("history is never asked for where it is off, since that would hide running jobs", async () => {
  const { host, calls } = answering(() => said("", capture("qstat-history-off-mixed-ids", "qstat 1003").stderr, 153));
  expect(await askStatus(host, [full(1003)])).toEqual([{ type: "gone" }]);
  expect(calls).toHaveLength(1);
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
  [{ job_state: "S" }, { type: "running" }],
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

test("a bad request is rejected in PBS's words, and a full queue or absent server is only busy", () => {
  const failures = (name: string) =>
    captures(name).filter(({ command, exitCode }) => command.startsWith("qsub") && exitCode);
  const types = (name: string) => [...new Set(failures(name).map((each) => readSubmission(each).type))];
  expect(["qsub-errors", "select-conflicts", "qsub-max-queued", "server-down"].map(types)).toEqual([
    ["rejected"],
    ["rejected"],
    ["busy"],
    ["busy"],
  ]);
  expect(readSubmission(capture("qsub-errors", "-q nosuch"))).toEqual({
    type: "rejected",
    message: "qsub: Unknown queue",
  });
});

test("a submission that may have made a job is unknown", () => {
  const doubtful = [
    { stdout: "", stderr: "", timedOut: true },
    said("", "qsub: Communication failure.", 1),
    said("Welcome!\n"),
    // A site's wrapper whose qsub was killed.
    said("", "", 137),
  ];
  expect(doubtful.map((each) => readSubmission(each).type)).toEqual(Array(4).fill("unknown"));
  expect(readSubmission(said("Charging project x\n12.head.example\r\n"))).toEqual({
    type: "accepted",
    jobId: "12.head.example",
  });
});

test("each job has a qdel of its own, and one refusal does not spare the rest", async () => {
  const answers: CommandResult[] = [said("", "qdel: Unauthorized Request  1.h", 159), ...captures("qdel-history-on")];
  const { host, calls } = answering(() => answers.shift() as CommandResult);
  await expect(deleteJobs(host, ["1", "2", "3", "4"])).rejects.toThrow("Unauthorized Request");
  expect(calls).toEqual(["1", "2", "3", "4"].map((id) => ["qdel", id]));
});

test("a server that is down fails cancel after one call, and is not mistaken for an empty queue", async () => {
  const down = (): { host: Host; calls: string[][] } =>
    answering(([program]) => (program === "id" ? said("alice\n") : capture("server-down", program as string)));
  const { host, calls } = down();
  await expect(deleteJobs(host, ["1", "2"])).rejects.toMatchObject({ code: "SCHEDULER_UNAVAILABLE" });
  expect(calls).toHaveLength(1);
  await expect(findJobs(host, "tag", "other")).rejects.toMatchObject({ code: "SCHEDULER_UNAVAILABLE" });
  expect(calls.at(-1)).toEqual(["qselect", "-u", "alice", "-N", "tag", "-q", "@other"]);
});

test("a grant adds up the chunks and vnodes of each host", () => {
  const hostsOf = (lines: string) => grantOf(jobOf(lines), 0).hosts;
  const shape = (id: number) => hostsOf(capture("select-place-shapes", full(id)).stdout.replace(/^NCPUS.*\n/, ""));
  expect(shape(1009)).toEqual([{ name: "pbs-n1", cpus: 4 }]);
  expect(shape(1014)).toEqual([{ name: "pbs-n1", cpus: 8 }]);
  expect(shape(1015)).toEqual([
    { name: "pbs-n1", cpus: 2, gpus: 2 },
    { name: "pbs-n2", cpus: 4 },
  ]);
  const sockets = "    exec_host = a.example/0*6\n    exec_vnode = (a[0]:ncpus=4:mem=1048576kb+a[1]:ncpus=2:mem=1gb)\n";
  expect(hostsOf(sockets)).toEqual([{ name: "a", cpus: 6, memoryMb: 2048 }]);
});

test("the time left comes from the start, since the time used is reported late", () => {
  const job = jobOf(
    "    stime = Fri Dec  4 11:00:00 2026\n    Resource_List.walltime = 01:00:00\n    resources_used.walltime = 00:18:00\n",
  );
  expect(grantOf(job, Date.parse("2026-12-04T11:20:00Z")).remainingMs).toBe(40 * 60_000);
  expect(grantOf(jobOf(""), 0).remainingMs).toBeUndefined();
});

test("any attributes survive a listing, and no text makes a job look gone", () => {
  const value = fc.string().map((text) => text.trim());
  const attributes = fc.dictionary(fc.stringMatching(/^[A-Za-z][\w.]*$/), value);
  const property = fc.property(
    attributes,
    fc.string({ unit: "binary" }),
    fc.constantFrom("\n", "\r\n"),
    (given, noise, end) => {
      const lines = Object.entries(given).map(([key, text]) => `    ${key} = ${text}`);
      expect(parseRecords(["Job Id: 7.h", ...lines, ""].join(end)).get("7.h")).toEqual(new Map(Object.entries(given)));
      expect(readStatus(["7.h"], said(noise, noise, 153))).toMatchObject([{ type: "unknown" }]);
      expect(grantOf(new Map([["exec_vnode", noise]]), 0).hosts).toHaveLength(1);
    },
  );
  fc.assert(property, { seed: 1 });
});
