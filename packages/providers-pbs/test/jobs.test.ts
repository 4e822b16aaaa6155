import { expect, test } from "vitest";
import { scriptedHost } from "../../core/test/providers/helpers.js";
import { cancelJobs, readSubmission } from "../src/jobs.js";
import { capture, captures } from "./captures.js";
import { providerOf, said } from "./helpers.js";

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
  const host = scriptedHost({
    qdel: [said("", "qdel: Unauthorized Request  1.h", 159), ...captures("qdel-history-on")],
  });
  await expect(cancelJobs(host, ["1", "2", "3", "4"])).rejects.toThrow("Unauthorized Request");
  expect(host.calls).toEqual(["qdel 1", "qdel 2", "qdel 3", "qdel 4"]);
});

test("a server that is down fails cancel after one call, and is not mistaken for an empty queue", async () => {
  const host = scriptedHost({
    id: said("alice\n"),
    qdel: capture("server-down", "qdel"),
    qselect: capture("server-down", "qselect"),
  });
  await expect(cancelJobs(host, ["1", "2"])).rejects.toMatchObject({ code: "SCHEDULER_UNAVAILABLE" });
  expect(host.calls).toHaveLength(1);
  await expect(providerOf().find(host, "tag")).rejects.toMatchObject({ code: "SCHEDULER_UNAVAILABLE" });
});

test.each([
  [{ queue: "work@other" }, " -q @other"],
  [{ schedulerOptions: ["-q @other"] }, " -q @other"],
  [{ queue: "work@other", dropDirectives: ["-q"] }, ""],
])("with %j, a job is looked for on the server that the script sent it to", async (options, where) => {
  const host = scriptedHost({ id: said("alice\n"), qselect: said("12.head\n") });
  expect(await providerOf(options).find(host, "tag")).toEqual(["12.head"]);
  expect(host.calls.at(-1)).toBe(`qselect -u alice -N tag${where}`);
});

test.each([
  said("", "qsub: You have too many jobs queued in project x", 32),
  said("Too many simultaneous jobs in queue.", "", 1),
])("a hook's or a wrapper's full queue means waiting: %j", (answer) => {
  expect(readSubmission(answer).type).toBe("busy");
});

test("an error from qselect is no empty list, whatever the exit code, but a warning is", async () => {
  const find = (stderr: string) =>
    providerOf().find(scriptedHost({ id: said("alice"), qselect: said("", stderr) }), "tag");
  await expect(find("auth: error returned: 15010")).rejects.toMatchObject({ code: "SCHEDULER_UNAVAILABLE" });
  expect(await find("bash: warning: setlocale: cannot change locale")).toEqual([]);
});

test("Grid Engine's qsub is named for what it is", () => {
  expect(readSubmission(said("", 'qsub: invalid option argument "-f"', 7))).toMatchObject({
    type: "rejected",
    message: expect.stringContaining("Use type: gridengine"),
  });
});
