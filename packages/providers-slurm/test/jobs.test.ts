import { describe, expect, test } from "vitest";
import { type Answer, scriptedHost } from "../../core/test/providers/helpers.js";
import { capture } from "./captures.js";
import { failed, job, providerOf } from "./helpers.js";

const GHOST = "sbatch --parsable -J ghost --wrap 'sleep 99'";
const POLICY =
  "sbatch: error: Batch job submission failed: Job violates accounting/QOS policy (job submit limit, user's size and/or time limits)";

describe("submitting", () => {
  const submit = (sbatch: Answer) => providerOf().submit(scriptedHost({ sbatch }), job);

  test.each([
    [capture("sbatch-errors", "sbatch --parsable --wrap true"), "2"],
    [capture("sbatch-errors", "sbatch  --wrap true"), "1"],
    [capture("sbatch-errors", "sbatch --parsable -N2 -n1 --wrap true"), "12"],
    [{ stdout: "Checking your balance...\n2026\n42;other\r\n" }, "42;other"],
    [{ stdout: "Submitted batch job 42 on cluster other\n" }, "42;other"],
  ])("accepted: %j", async (answer, jobId) => {
    expect(await submit(answer)).toEqual({ type: "accepted", jobId });
  });

  test.each([
    ...["-p nope", "--mem=999G", "--gres=gpu:9", "-C nope", "-t abc", "--nope", "--mem=1G --mem-per-cpu=1G"].map(
      (flags) => capture("sbatch-errors", `sbatch --parsable ${flags} --wrap true`),
    ),
    failed("sbatch: error: Batch job submission failed: Invalid account or account/partition combination specified"),
    failed(`sbatch: error: QOSMaxWallDurationPerJobLimit\n${POLICY}`),
    failed(
      "sbatch: error: GPU jobs must name a type. Fix the request and try again.\nsbatch: error: Batch job submission failed: Unspecified error",
    ),
  ])("rejected, word for word: $stderr", async (answer) => {
    expect(await submit(answer)).toEqual({ type: "rejected", message: answer.stderr?.trim() });
  });

  test.each([
    capture("controller-down", GHOST, 1),
    failed(`sbatch: error: QOSMaxSubmitJobPerUserLimit\n${POLICY}`),
    failed(`sbatch: error: AssocGrpSubmitJobsLimit\n${POLICY}`),
    failed(POLICY),
    failed("sbatch: error: Batch job submission failed: MaxJobCount limit reached"),
    failed("sbatch: error: Batch job submission failed: System submissions disabled"),
    failed("sbatch: error: Batch job submission failed: Resource temporarily unavailable"),
    failed("sbatch: error: Batch job submission failed: Unable to create job record, try again"),
    failed("sbatch: error: Batch job submission failed: Slurm backup controller in standby mode"),
  ])("busy: $stderr", async (answer) => {
    expect(await submit(answer)).toMatchObject({ type: "busy" });
  });

  test.each([
    capture("controller-down", GHOST, 0),
    failed("sbatch: error: Batch job submission failed: Unable to contact slurm controller (receive failure)"),
    failed("sbatch: error: Batch job submission failed: Zero Bytes were transmitted or received"),
    {
      exitCode: undefined,
      timedOut: true,
      stderr: "sbatch: error: Slurm temporarily unable to accept job, sleeping and retrying",
    },
    failed("sbatch: error: Batch job submission failed: Connection forced closed by quiesce timeout"),
    { exitCode: 1, stdout: "42\n", stderr: "wrapper: could not write its log" },
    { exitCode: 0, stdout: "Thank you\n" },
    { exitCode: 1 },
  ])("a job may have been made: %j", async (answer) => {
    expect(await submit(answer)).toMatchObject({ type: "unknown" });
  });

  test("a machine without Slurm says what to do", async () => {
    await expect(providerOf().submit(scriptedHost({}), job)).rejects.toThrow(/sbatch was not found.*login node/);
  });
});

test("find and cancel reject when the controller does not answer", async () => {
  const host = scriptedHost({
    squeue: capture("controller-down", "squeue -h --me"),
    scancel: capture("controller-down", "scancel 77"),
  });
  const unavailable = { code: "SCHEDULER_UNAVAILABLE", message: expect.stringContaining("Socket timed out") };
  await expect(providerOf().find(host, job.tag)).rejects.toMatchObject(unavailable);
  await expect(providerOf().cancel(host, ["77"])).rejects.toMatchObject(unavailable);
});

test("cancelling a job that is already gone is no error", async () => {
  const host = scriptedHost({
    scancel: failed("scancel: error: Kill job error on job id 1: Invalid job id specified\n"),
  });
  await expect(providerOf().cancel(host, ["1"])).resolves.toBeUndefined();
});

test("a later coordinator looks for a job on the cluster that its id names", async () => {
  const host = scriptedHost({ squeue: { stdout: "42|by-1\n" } });
  expect(await providerOf().find(host, "by-1", "42;other")).toEqual(["42;other"]);
  expect(host.calls).toEqual([expect.stringContaining("--clusters=other")]);
});
