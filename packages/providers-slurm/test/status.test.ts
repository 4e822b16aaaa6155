import { describe, expect, test } from "vitest";
import { scriptedHost } from "../../core/test/providers/helpers.js";
import { capture } from "./captures.js";
import { failed, job, providerOf } from "./helpers.js";

const FORGOTTEN = failed("slurm_load_jobs error: Invalid job id specified\n");

describe("status", () => {
  const statusOf = async (row: string, options = {}) =>
    (await providerOf(options).status(scriptedHost({ squeue: { stdout: `7|${row}\n` } }), ["7"]))[0];

  test.each([
    ["RUNNING|0|None", { type: "running" }],
    ["PENDING|0|Priority", { type: "queued", reason: "Priority" }],
    ["PENDING|0|None", { type: "queued" }],
    ["CONFIGURING|0|None", { type: "queued", reason: "CONFIGURING" }],
    ["EXPEDITING|0:0|None", { type: "queued", reason: "EXPEDITING" }],
    ["RUNNING|0|Prolog", { type: "queued", reason: "Prolog" }],
    ["COMPLETING|0|None", { type: "ending" }],
    ["COMPLETED|0|None", { type: "gone", end: "completed", exitCode: 0 }],
    ["FAILED|768|NonZeroExitCode", { type: "gone", end: "failed", exitCode: 3 }],
    ["FAILED|9|JobLaunchFailure", { type: "gone", end: "failed", exitCode: 137 }],
    ["FAILED|3:0|NonZeroExitCode", { type: "gone", end: "failed", exitCode: 3 }],
    ["FAILED|0:9|RaisedSignal", { type: "gone", end: "failed", exitCode: 137 }],
    ["FAILED|N/A|None", { type: "gone", end: "failed" }],
    ["SUSPENDED|0:0|None", { type: "suspended" }],
    ["STOPPED|0:0|None", { type: "suspended" }],
    ["CANCELLED|0|Resources", { type: "gone", end: "cancelled" }],
    ["TIMEOUT|15|TimeLimit", { type: "gone", end: "walltime" }],
    ["OUT_OF_MEMORY|253|OutOfMemory", { type: "gone", end: "out-of-memory" }],
    ["NODE_FAIL|0|NodeDown", { type: "gone", end: "node-failure" }],
    ["PREEMPTED|0|None", { type: "gone", end: "preempted" }],
    ["NEWFANGLED|0|None", { type: "unknown", message: expect.stringContaining("NEWFANGLED") }],
  ])("%s", async (row, status) => {
    expect(await statusOf(row)).toEqual(status);
  });

  test.each([
    ...["PartitionNodeLimit", "PartitionTimeLimit", "PartitionConfig", "DependencyNeverSatisfied", "BadConstraints"],
    ...["QOSMaxWallDurationPerJobLimit", "AssocMaxCpuPerNode", "QOSMinGRES", "QOSNotAllowed"],
    ...["Job's QOS not permitted to use this partition (gpu allows high not normal)", "Reservation chem was deleted"],
    "user env retrieval failed requeued held",
  ])("%s can never start", async (reason) => {
    expect(await statusOf(`PENDING|0|${reason}`)).toEqual({
      type: "queued",
      reason: expect.stringContaining(reason),
      never: true,
    });
  });

  test.each([
    ...["Resources", "QOSMaxJobsPerUserLimit", "QOSMaxNodePerUserLimit", "AssocGrpCpuLimit", "AssocMaxJobsLimit"],
    ...["PartitionDown", "JobHeldAdmin", "ReqNodeNotAvail, UnavailableNodes:n[1-3]"],
  ])("%s only has to wait", async (reason) => {
    expect(await statusOf(`PENDING|0|${reason}`)).toEqual({ type: "queued", reason });
  });

  test.each([
    ["7|n2\n", "n2"],
    ["7|n/a\n", undefined],
  ])("a failed job's node is read from %j", async (stdout, host) => {
    const squeue = [{ stdout: "7|FAILED|3:0|NonZeroExitCode\n" }, { stdout }];
    expect(await providerOf().status(scriptedHost({ squeue }), ["7"])).toEqual([
      { type: "gone", end: "failed", exitCode: 3, host },
    ]);
  });

  test("one partition's limit does not condemn a job that names two", async () => {
    expect(await statusOf("PENDING|0|PartitionTimeLimit", { partition: "a,b" })).not.toHaveProperty("never");
  });

  test.each([
    capture("controller-down", "squeue -h -j 77 -o %T", 0),
    capture("controller-down", "squeue -h -j 77 -o %T", 1),
    { exitCode: undefined, timedOut: true },
    { stderr: "slurm_load_jobs error: Socket timed out on send/recv operation" },
    { stderr: "squeue: error: No cluster 'other' known by database." },
    { stdout: "77 debug by-run R 0:10\n" },
  ])("could not ask is not gone: %j", async (squeue) => {
    expect(await providerOf().status(scriptedHost({ squeue }), ["77"])).toMatchObject([{ type: "unknown" }]);
  });

  test("a forgotten job is gone, and accounting says how it ended", async () => {
    const host = scriptedHost({ squeue: FORGOTTEN, sacct: { stdout: "7|TIMEOUT|0:0\n" } });
    expect(await providerOf().status(host, ["7"])).toMatchObject([{ type: "gone", end: "walltime" }]);
  });

  test.each([{ stdout: "7|RUNNING|0:0\n" }, failed("Slurm accounting storage is disabled")])(
    "a forgotten job is gone whatever accounting says: %j",
    async (sacct) => {
      expect(await providerOf().status(scriptedHost({ squeue: FORGOTTEN, sacct }), ["7"])).toEqual([{ type: "gone" }]);
    },
  );

  test("an exit code that accounting lacks costs only that field", async () => {
    const host = scriptedHost({ squeue: FORGOTTEN, sacct: { stdout: "7|FAILED|\n" } });
    expect(await providerOf().status(host, ["7"])).toEqual([{ type: "gone", end: "failed" }]);
  });

  test("an invalid id among several is confirmed by a list of the user's jobs", async () => {
    const host = scriptedHost({ squeue: [FORGOTTEN, { stdout: "8|RUNNING|0|None\n9|RUNNING|0|None\n" }] });
    expect(await providerOf().status(host, ["7", "8"])).toEqual([{ type: "gone" }, { type: "running" }]);
  });

  test("a failed call's usable rows count, and what it leaves out is unknown", async () => {
    const host = scriptedHost({ squeue: { exitCode: 35, stdout: "8|RUNNING|0|None\n7|COMPLETED|0|None\n" } });
    const statuses = await providerOf().status(host, ["7", "8", "9"]);
    expect(statuses.map(({ type }) => type)).toEqual(["gone", "running", "unknown"]);
  });

  test("a hundred jobs take one call", async () => {
    const ids = Array.from({ length: 100 }, (_, index) => String(index + 1));
    const host = scriptedHost({ squeue: { stdout: ids.map((id) => `${id}|PENDING|0|None\n`).join("") } });
    expect(await providerOf().status(host, ids)).toEqual(ids.map(() => ({ type: "queued" })));
    expect(host.calls).toHaveLength(1);
  });
});

describe("several clusters", () => {
  test("status, find and cancel name the cluster that sbatch named", async () => {
    const squeue = [{ stdout: "CLUSTER: other\n42|RUNNING|0|None\n" }, { stdout: "" }, { stdout: `42|${job.tag}\n` }];
    const host = scriptedHost({ sbatch: { stdout: "42;other\n" }, squeue, scancel: {} });
    const provider = providerOf();
    await provider.submit(host, job);
    expect(await provider.status(host, ["42;other", "42"])).toEqual([{ type: "running" }, { type: "gone" }]);
    expect(await provider.find(host, job.tag)).toEqual(["42;other"]);
    await provider.cancel(host, ["42;other", "42"]);
    expect(host.calls.slice(1).map((call) => call.includes("--clusters=other"))).toEqual([
      true,
      false,
      true,
      true,
      false,
    ]);
  });

  test("a later coordinator looks on the cluster that the options name", async () => {
    const host = scriptedHost({ squeue: { stdout: `42|${job.tag}\n` } });
    expect(await providerOf({ scheduler_options: ["-M other"] }).find(host, job.tag)).toEqual(["42;other"]);
  });
});
