import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { type Answer, jobIn } from "../../core/test/providers/helpers.js";
import { gridengine } from "../src/scheduler.js";
import { fixture, MASTER_DOWN, providerOf, site } from "./helpers.js";

const refusing = (reason: string): Answer => ({ exitCode: 1, stderr: `Unable to run job: ${reason}\nExiting.` });
const on = (start: string, answer: Answer) => site({}, (line) => (line.startsWith(start) ? answer : undefined));
const NO_RECORD: Answer = { exitCode: 1, stderr: "error: job id 9 not found" };

async function submitted(answer: Answer) {
  const provider = providerOf({ coresPerNode: 1 });
  await provider.discover?.(site());
  return { provider, submission: await provider.submit(on("qsub", answer), jobIn("/run")) };
}

test.each<[Answer, object]>([
  [{ stdout: "Remember to give a project\n9\n" }, { type: "accepted", jobId: "9" }],
  [{ stdout: 'Your job 9 ("by-1") has been submitted' }, { type: "accepted", jobId: "9" }],
  [MASTER_DOWN, { type: "busy" }],
  [refusing("job rejected: Only 50 jobs are allowed per user (current job count: 50)"), { type: "busy" }],
  [
    refusing("failed receiving gdi request response for mid=1 (got syncron message receive timeout error)."),
    { type: "unknown" },
  ],
  [
    refusing('commlib error: got read error (closing "login/qmaster/1")\nunable to contact qmaster'),
    { type: "unknown" },
  ],
  [{ exitCode: undefined, timedOut: true }, { type: "unknown" }],
  [refusing('unknown resource "nope"'), { type: "rejected", message: 'Unable to run job: unknown resource "nope"' }],
])("qsub's answer %j means %j", async (answer, meaning) => {
  expect((await submitted(answer)).submission).toMatchObject(meaning);
});

test("neither a path nor a launcher adds an option of qsub", () => {
  expect(() => providerOf().render(jobIn("/a\n#$ -t 1-3 #"))).toThrow("qsub would obey: #$ -t 1-3");
  expect(() => providerOf({ launcher: "true\n#$HOME/old\n{command}" }).render(jobIn("/run"))).toThrow("#$HOME/old");
});

test("where the master was away at first, nothing is submitted until the site's names are known", async () => {
  const folder = mkdtempSync(join(tmpdir(), "gridengine-"));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  const [provider, job] = [providerOf({ coresPerNode: 2 }), jobIn(folder)];
  const down = on("qconf", MASTER_DOWN);
  expect(await provider.submit(down, job)).toMatchObject({ type: "busy" });
  expect(down.calls.join()).not.toContain("-terse");
  expect(await provider.submit(on("qsub -terse", { stdout: "9" }), job)).toMatchObject({ type: "accepted" });
  expect(readFileSync(job.scriptPath, "utf8")).toContain("#$ -pe smp 2\n");
});

test.each([
  "error reason          1:      12/31/2026 04:41:21 [4242:5640]: error: can't chdir to /x",
  // Open Cluster Scheduler's spelling.
  "error_reason          1: 2026-12-31 04:41:21.5 [4242:5640]: error: can't chdir to /x",
])("running, stuck and held jobs are told apart, given %j", async (stdout) => {
  expect(await providerOf().status(on("qstat -j", { stdout }), ["3", "2", "1"])).toEqual([
    { type: "queued", reason: "held" },
    { type: "queued", never: true, reason: "Grid Engine put it in an error state (Eqw): error: can't chdir to /x" },
    { type: "running" },
  ]);
});

test.each([
  ["t", "running"],
  ["Rr", "running"],
  ["hr", "running"],
  ["Rq", "queued"],
  ["S", "suspended"],
  ["dr", "ending"],
  ["?", "unknown"],
])("the state %s is %s", async (state, type) => {
  const stdout = fixture("qstat.xml").replace("<state>r<", `<state>${state}<`);
  expect(await providerOf().status(on("qstat", { stdout }), ["1"])).toMatchObject([{ type }]);
});

test.each<Answer>([
  MASTER_DOWN,
  { ...MASTER_DOWN, exitCode: 0 },
  { stdout: fixture("qstat.xml").slice(0, 700) },
  { stdout: "<?xml version='1.0'?>\n<comunication_error></comunication_error>" },
])("an answer that is not a whole list makes no job look gone: %#", async (answer) => {
  const host = site({}, () => answer);
  expect(await providerOf().status(host, ["9"])).toMatchObject([{ type: "unknown" }]);
  await expect(providerOf().find(host, "by-run-1")).rejects.toMatchObject({ code: "SCHEDULER_UNAVAILABLE" });
});

test.each([
  ["0    ", "3", { end: "failed", exitCode: 3, host: "n2" }],
  ["100 : assumedly after job", "137 (Killed)", { end: "cancelled" }],
  [
    "37  : qmaster enforced h_rt, h_cpu, or h_vmem limit",
    "137",
    { end: "failed", reason: expect.stringContaining("h_vmem") },
  ],
  ["26  : opening input/output file", "0", { end: "failed", reason: expect.stringContaining("opening input") }],
])("qacct's failed %j and exit status %j mean %j", async (failed, code, end) => {
  const stdout = `failed 0\nexit_status 0\n=====\nhostname     n2  \nfailed       ${failed}\nexit_status  ${code}   \n`;
  expect(await providerOf().status(on("qacct", { stdout }), ["9"])).toMatchObject([{ type: "gone", ...end }]);
});

test("a record that is late is waited for only twice, and a qacct that is slow is not asked again", async () => {
  const { provider } = await submitted({ stdout: "9" });
  for (const type of ["ending", "ending", "gone"]) {
    expect(await provider.status(on("qacct", NO_RECORD), ["9"])).toEqual([{ type }]);
  }
  const slow = on("qacct", { exitCode: undefined, timedOut: true });
  expect(await provider.status(slow, ["7", "8", "9"])).toEqual(Array(3).fill({ type: "gone" }));
  expect(slow.calls.filter((call) => call.startsWith("qacct"))).toHaveLength(1);
});

test("a job is found by its whole name, and qdel's failure counts only if a job is left", async () => {
  expect(await providerOf().find(site(), "by-run-1")).toEqual(["1"]);
  await providerOf().cancel(on("qdel", { exitCode: 1, stdout: 'denied: job "9" does not exist' }), ["9"]);
  await expect(providerOf().cancel(on("qdel", { exitCode: 1, stderr: "denied" }), ["9", "1"])).rejects.toThrow(
    "denied",
  );
});

test("a master that is down does not keep another cell's jobs from being cancelled", async () => {
  const host = site({}, (line) => (line === "qdel 2" ? {} : MASTER_DOWN));
  await expect(providerOf().cancel(host, ["1:/sge;old;", "2:/sge;new;"])).rejects.toThrow("unable to send message");
  expect(host.calls).toContain("qdel 2");
});

test("an allocation goes on, with a notice, where its node may not ask, and not once its job is over", async () => {
  const inspect = (host: ReturnType<typeof site>, JOB_ID: string) =>
    gridengine.allocation?.inspect(host, { JOB_ID, NSLOTS: "2" }, { isFirst: true });
  const denied = on("qstat", { exitCode: 1, stderr: 'denied: host "n1" is neither submit nor admin host' });
  expect(await inspect(denied, "1")).toMatchObject({ nodes: 1, notices: [expect.stringContaining("set walltime")] });
  await expect(inspect(site(), "9")).rejects.toThrow("job 9, which is not running");
});

test.each<[string, Answer, number]>([
  ["qacct", NO_RECORD, 0],
  ["qacct", { exitCode: undefined, timedOut: true }, 0],
  ["qacct", { exitCode: 1, stderr: "Permission denied" }, 1],
  ["qconf -sconf", { stdout: "reporting_params   accounting=false reporting=false" }, 1],
])("where %s answers %j, there are %i notices that ends go unexplained", async (command, answer, count) => {
  expect((await providerOf({ coresPerNode: 1 }).discover?.(on(command, answer)))?.notices).toHaveLength(count);
});
