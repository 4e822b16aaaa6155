import type { Host } from "@blockyard/core/providers";
import { expect, test } from "vitest";
import { type Answer, jobIn, resultOf, scriptedHost } from "../../core/test/providers/helpers.js";
import { readStatuses, readSubmission } from "../src/jobs.js";
import { capture, providerOf, replaying } from "./helpers.js";

const provider = providerOf();
const idsIn = (remark: string): string[] =>
  capture(remark)
    .command.split(" ")
    .filter((word) => /^f[1-9A-Z]/.test(word));

test.each([
  ["accepted", { type: "accepted", jobId: "f3CNXJFH" }],
  ["accepted, in Unicode", { type: "accepted", jobId: "f3V67CYo" }],
  ["bad queue", { type: "rejected", message: "flux-batch: ERROR: Invalid queue 'nope' specified" }],
  ["too long", { type: "rejected" }],
  ["too wide", { type: "rejected" }],
  ["unknown option", { type: "rejected" }],
  ["disabled queue", { type: "busy", message: expect.stringContaining("maintenance") }],
  ["batch without a broker", { type: "busy" }],
])("a submission: %s", (remark, submission) => {
  expect(readSubmission(capture(remark))).toMatchObject(submission);
});

test.each<[string, Answer, string]>([
  ["a banner round the id", { stdout: "Welcome\nf3CNXJFH\nflux is fine\n" }, "accepted"],
  ["no id", { stdout: "Welcome\n" }, "unknown"],
  ["an id and a failure", { stdout: "f3CNXJFH\n", stderr: "Traceback", exitCode: 1 }, "unknown"],
  ["no answer in time", { exitCode: undefined, timedOut: true }, "unknown"],
  ["a cut connection", { stderr: "flux-batch: ERROR: [Errno 104] Connection reset by peer", exitCode: 1 }, "unknown"],
  ["a site's limit on jobs", { stderr: "flux-batch: ERROR: user has max active jobs", exitCode: 1 }, "busy"],
])("a submission with %s", (_, answer, type) => {
  expect(readSubmission(resultOf(answer)).type).toBe(type);
});

test("without flux, submitting says where to get it", async () => {
  await expect(provider.submit(scriptedHost({ printenv: { exitCode: 1 } }), jobIn("/run"))).rejects.toThrow(
    /load its Flux module/,
  );
});

test.each([
  ["completed", { type: "gone", end: "completed", exitCode: 0 }],
  ["failed", { type: "gone", end: "failed", exitCode: 3, host: "n10" }],
  ["killed", { type: "gone", end: "failed", exitCode: 137, host: "n08" }],
  ["timed out", { type: "gone", end: "walltime" }],
  ["cancelled", { type: "gone", end: "cancelled" }],
  ["impossible", { type: "gone", end: "failed", reason: expect.stringMatching(/^unsatisfiable request: need 1/) }],
  [
    "no log folder",
    { type: "gone", end: "failed", exitCode: 1, host: "n09", reason: expect.stringMatching(/No such file/) },
  ],
  ["running", { type: "running" }],
  ["ending", { type: "ending" }],
  ["waiting", { type: "queued" }],
  ["held", { type: "queued", reason: "held" }],
  ["dependent", { type: "queued", reason: "after-finish=f7xS1ZmR" }],
  ["forgotten", { type: "gone" }],
])("the status of a job that is %s", async (remark, status) => {
  expect(await provider.status(replaying(), idsIn(remark))).toEqual([status]);
});

test("forgotten, live and finished jobs are told apart in one answer", async () => {
  const statuses = await provider.status(replaying(), idsIn("partly forgotten"));
  expect(statuses.map(({ type }) => type)).toEqual(["gone", "running", "gone"]);
});

test("a banner and ids in Unicode change nothing", () => {
  const { stdout } = capture("running");
  const answer = resultOf({ stdout: `Welcome {user}\n${stdout.replace('"jobid": "f', '"jobid": "\\u0192')}` });
  expect(readStatuses(answer, idsIn("running"))).toEqual([{ type: "running" }]);
});

test.each<[string, Answer, RegExp]>([
  ["no broker", capture("jobs without a broker"), /Unable to connect/],
  ["a stall", { exitCode: undefined, timedOut: true }, /did not answer in time/],
  ["silence", {}, /could not be read/],
  ["half an answer", { stdout: capture("running").stdout.slice(0, 300) }, /could not be read/],
  ["an answer about other jobs", capture("failed"), /could not be read/],
  ["a new state", { stdout: capture("running").stdout.replace('"state": "RUN"', '"state": "NAP"') }, /NAP/],
])("%s never makes a job look gone", (_, answer, message) => {
  expect(readStatuses(resultOf(answer), idsIn("running"))).toEqual([
    { type: "unknown", message: expect.stringMatching(message) },
  ]);
});

test("a job is found by its whole tag, and only an answer that can be read says that there is none", async () => {
  expect(await provider.find(replaying(), "by-tag-1")).toEqual(idsIn("running"));
  expect(await provider.find(replaying(), "by-tag")).toEqual([]);
  for (const answer of [capture("jobs without a broker"), { stdout: "Down for maintenance\n" }, {}]) {
    await expect(provider.find(scriptedHost({ flux: answer, printenv: {} }), "x")).rejects.toMatchObject({
      code: "SCHEDULER_UNAVAILABLE",
    });
  }
});

test("cancelling a job that is gone is no error, and any other failure is", async () => {
  await provider.cancel(replaying(), idsIn("cancel of the gone"));
  const gone = capture("cancel of the gone");
  const refused = { ...gone, stderr: `${gone.stderr}flux-cancel: ERROR: f9ueCitf: Operation not permitted\n` };
  for (const answer of [
    capture("cancel without a broker"),
    refused,
    { exitCode: 1 },
    { ...gone, exitCode: undefined },
  ]) {
    await expect(provider.cancel(scriptedHost({ flux: answer }), ["f9ueCitf"])).rejects.toMatchObject({
      code: "SCHEDULER_UNAVAILABLE",
    });
  }
});

test("a job is followed, found and cancelled in its own instance, and is gone with it", async () => {
  const uri = "local:///tmp/flux-a/local-0";
  const [id] = idsIn("running");
  /** The commands reach an instance that has never heard of the job, unless FLUX_URI names another. */
  const hostWith = (instances: Record<string, Answer>) => {
    const asked: string[] = [];
    const run: Host["run"] = async (_argv, { env, dropEnv = "" } = {}) => {
      const at = env?.FLUX_URI ?? (dropEnv.includes("FLUX_URI") ? "site" : "here");
      asked.push(at);
      const here = { exitCode: 1, stderr: `JobID ${id} unknown` };
      return resultOf({ here, ...instances }[at] ?? capture("jobs without a broker"));
    };
    return Object.assign(scriptedHost({}), { run, asked });
  };
  const submitter = scriptedHost({ printenv: { stdout: `${uri}\n` }, flux: { stdout: `${id}\n` } });
  const jobId = `${id}:/${uri}`;
  expect(await provider.submit(submitter, jobIn("/run"))).toEqual({ type: "accepted", jobId });

  const host = hostWith({ [uri]: capture("running"), site: capture("running") });
  expect(await provider.status(host, [jobId, `${id}`])).toEqual([{ type: "running" }, { type: "running" }]);
  expect(await provider.find(host, "by-tag-1", jobId)).toEqual([jobId]);
  await provider.cancel(host, [jobId]);
  expect(host.asked).toEqual([uri, "site", uri, uri]);
  expect(await provider.status(hostWith({}), [jobId, `${id}`])).toMatchObject([{ type: "gone" }, { type: "unknown" }]);
});

test("an instance that refuses a cancel does not keep the others' jobs from being cancelled", async () => {
  const host = scriptedHost({ flux: [{ exitCode: 1, stderr: "refused" }, {}] });
  await expect(provider.cancel(host, ["f1:/local:///a", "f2:/local:///b"])).rejects.toThrow("refused");
  expect(host.calls).toEqual(["flux cancel f1", "flux cancel f2"]);
});
