import { expect, test } from "vitest";
import { type Answer, answering, jobIn, scriptedHost } from "../../core/test/providers/helpers.js";
import { htcondor } from "../src/scheduler.js";
import { providerOf } from "./helpers.js";

const POOL = "pool.test\t4\t8000\tundefined\nPOOL.test\t8.0\t64000\t2\nelsewhere\t64\t512000\t8\n";
const SCHEDD_DOWN: Answer = { exitCode: 1, stderr: "-- Failed to fetch ads from: <10.77.0.1:9618> : login" };
const NONE: Answer = { stdout: "Total for query: 0 jobs; 0 completed\nTotal for all users: 7 jobs; 0 completed\n" };
const ads = (...jobs: object[]): Answer => ({
  stdout: JSON.stringify(jobs.map((job) => ({ ClusterId: 1, ProcId: 0, ...job }))),
});

async function described(options: object, pool = POOL, job: object = {}) {
  const provider = providerOf(options);
  const host = scriptedHost({
    condor_status: { stdout: pool },
    condor_config_val: { stdout: "pool.test\n" },
    condor_history: {},
  });
  const discovery = await provider.discover?.(host);
  const lines = provider.render({ ...jobIn("/run"), ...job }).matchAll(/^#CONDOR (\S+) = (.*)/gm);
  return { discovery, keys: Object.fromEntries([...lines].map(([, key, value]) => [key, value])) };
}

test.each([
  [{}, ["4", "7936", undefined]],
  [{ coresPerNode: 2 }, ["2", "3968", undefined]],
  [{ coresPerNode: 3, threadsPerCore: 2 }, ["6", "12288", undefined]],
  [{ gpusPerNode: 1 }, ["8", "64000", "1"]],
  [{ coresPerNode: 1, memPerNode: "24GB" }, ["1", "24576", undefined]],
  [{ coresPerNode: 1, memoryFlag: "none" }, ["1", undefined, undefined]],
  [{ coresPerNode: 99, discover: false }, ["99", "202752", undefined]],
  [{ coresPerNode: 1, schedulerOptions: ["request_memory = 3GB"] }, ["1", "3GB", undefined]],
])("%j asks for the CPUs, memory and GPUs %j", async (options, amounts) => {
  const { keys } = await described(options);
  expect([keys.request_cpus, keys.request_memory, keys.request_gpus]).toEqual(amounts);
});

test("the user's requirements add to ours, and a job has its own time and hosts to avoid", async () => {
  const options = { schedulerOptions: ["Requirements = HasAvx || Big"] };
  expect((await described(options, POOL, { walltimeMs: 90_000, avoidHosts: ["n1.pool.test"] })).keys).toMatchObject({
    requirements: "(HasAvx || Big) && (NumJobStarts == 0)",
    allowed_execute_duration: "90",
    rank: expect.stringContaining('"n1"'),
  });
});

test("a pool that could never run a block says why, and an empty one may yet fill", async () => {
  await expect(described({}, "elsewhere\t64\t512000\t8\n")).rejects.toThrow(
    /needs a shared file system.*have elsewhere/,
  );
  await expect(described({ coresPerNode: 9 })).rejects.toThrow("the most are 8 CPUs");
  expect((await described({}, "")).discovery).toEqual({ notices: [expect.stringContaining("no machines")] });
});

test.each([
  [{ account: "group_$(Cluster)" }, /must be one word/],
  [{ nodesPerBlock: 2 }, /one job on one machine/],
  [{ schedulerOptions: ["queue 5"] }, /must be one line of a submit description/],
  [{ schedulerOptions: ['MY.BlockyardTag = "x"'] }, /found by it/],
  [{ schedulerOptions: ["rank = 1 \\"] }, /backslash/],
])("%j is refused before anything is asked", (options, message) => {
  expect(() => providerOf(options)).toThrow(message);
});

test.each(["/a\nb", "/a $$(Name)"])("the folder %j, which HTCondor would misread, is refused", (folder) => {
  expect(() => providerOf().render(jobIn(folder))).toThrow("a line break or $$(");
});

test.each<[Answer, object]>([
  [
    { stdout: "12.0 - 12.0\n", stderr: "WARNING: the line 'a = 3' was unused" },
    { type: "accepted", jobId: "12.0" },
  ],
  [{ exitCode: 1, stderr: "ERROR: Failed to connect to local queue manager" }, { type: "busy" }],
  [{ exitCode: 1, stderr: "Number of submitted jobs would exceed MAX_JOBS_PER_OWNER" }, { type: "busy" }],
  [{ exitCode: 1, stderr: "ERROR: Failed to commit job submission into the queue.\n" }, { type: "unknown" }],
  [
    { exitCode: 1, stderr: "ERROR: Failed to commit job submission into the queue.\nERROR: No group" },
    { type: "rejected" },
  ],
  [{ exitCode: undefined, timedOut: true }, { type: "unknown" }],
])("condor_submit's answer %j means %j", async (answer, meaning) => {
  const host = Object.assign(scriptedHost({ condor_q: NONE, condor_submit: answer }), { writeFile: async () => {} });
  expect(await providerOf().submit(host, jobIn("/run"))).toMatchObject(meaning);
});

test.each([
  [
    { JobStatus: 1, LastRejMatchReason: "no match found " },
    { type: "queued", reason: "no match found; see condor_q -better-analyze 1.0" },
  ],
  [{ JobStatus: 1, NumJobStarts: 1 }, { type: "ending" }],
  [{ JobStatus: 2, HoldReason: null }, { type: "running" }],
  [{ JobStatus: 3 }, { type: "ending" }],
  [
    { JobStatus: 4, ExitCode: 0 },
    { type: "gone", end: "completed" },
  ],
  [
    { JobStatus: 5, HoldReason: "No token.", HoldReasonCode: 37 },
    { never: true, reason: "HTCondor held it: No token" },
  ],
  [{ JobStatus: 7 }, { type: "suspended" }],
  [{ JobStatus: 9 }, { type: "unknown" }],
])("the queued job %j is %j", async (job, status) => {
  expect(await providerOf().status(scriptedHost({ condor_q: ads(job) }), ["1.0"])).toMatchObject([status]);
});

test.each([
  [
    { JobStatus: 4, ExitCode: 3, LastRemoteHost: "slot1_1@n2" },
    { end: "failed", exitCode: 3, host: "n2" },
  ],
  [
    { JobStatus: 4, ExitSignal: 9 },
    { end: "failed", exitCode: 137 },
  ],
  [{ JobStatus: 3, RemoveReason: "via condor_rm (by user hpc)" }, { end: "cancelled" }],
  [{ JobStatus: 3, LastHoldReasonCode: 34, LastHoldReason: "over 2048 MB" }, { end: "out-of-memory" }],
  [{ JobStatus: 3, LastHoldReasonCode: 47 }, { end: "walltime" }],
  [
    { JobStatus: 3, RemoveReason: "The system macro SYSTEM_PERIODIC_REMOVE" },
    { reason: expect.stringContaining("SYSTEM") },
  ],
])("the past job %j ended as %j", async (job, end) => {
  const host = scriptedHost({ condor_q: [{}, NONE], condor_history: ads(job) });
  expect(await providerOf().status(host, ["1.0", "2.0"])).toMatchObject([{ type: "gone", ...end }, { type: "gone" }]);
});

test("a job is followed and cancelled on its own schedd, which is named only if it is not the default", async () => {
  const host = answering(([program, ...words]) => {
    if (words.includes("-totals"))
      return { stdout: "\n\n-- Schedd: me@login2 : <10.77.0.1:9618?... @ 01/02/26 03:04:05\n" };
    return program === "condor_q" ? ads({ JobStatus: words.includes("login1") ? 2 : 1 }) : { stdout: "1.0 - 1.0" };
  });
  const provider = providerOf();
  const [there, here] = ["1.0:/login1", "1.0:/me@login2"];
  expect(await provider.submit(Object.assign(host, { writeFile: async () => {} }), jobIn("/run"))).toMatchObject({
    jobId: here,
  });
  expect(await provider.status(host, [there, here])).toMatchObject([{ type: "running" }, { type: "queued" }]);
  expect([await provider.find(host, "by-1", there), await provider.find(host, "by-1")]).toEqual([[there], [here]]);
  await provider.cancel(host, [there, here]);
  expect(host.calls.filter((line) => line.startsWith("condor_rm"))).toEqual([
    "condor_rm -name login1 1.0",
    "condor_rm 1.0",
  ]);
});

test("without condor_history, there is a notice, and a job that is not listed is still gone", async () => {
  expect(await providerOf({ discover: false }).discover?.(scriptedHost({}))).toEqual({
    notices: [expect.stringContaining("condor_history does not work")],
  });
  expect(await providerOf().status(scriptedHost({ condor_q: [{}, NONE] }), ["1.0"])).toEqual([{ type: "gone" }]);
});

test("a wrapper's banner hides neither a job nor its end", async () => {
  const host = scriptedHost({
    condor_q: [{ stdout: `[site] Hello\n${ads({ JobStatus: 2 }).stdout}\nBye\n` }, { stdout: "[site] Hello\n" }, NONE],
  });
  expect(await providerOf().status(host, ["1.0"])).toEqual([{ type: "running" }]);
  expect(await providerOf().status(host, ["1.0"])).toEqual([{ type: "gone" }]);
});

test.each<Answer>([SCHEDD_DOWN, { ...SCHEDD_DOWN, exitCode: 0 }, { stdout: '[{"ClusterId": 1,' }, { stdout: "1 job" }])(
  "the answer %j makes no job look gone, missing or removed",
  async (answer) => {
    const host = scriptedHost({
      condor_q: answer,
      condor_rm: { exitCode: 1, stderr: "Couldn't find/remove all jobs" },
    });
    expect(await providerOf().status(host, ["1.0"])).toMatchObject([{ type: "unknown" }]);
    if (answer.exitCode) expect(await providerOf().submit(host, jobIn("/run"))).toMatchObject({ type: "busy" });
    await expect(providerOf().find(host, "by-1")).rejects.toMatchObject({ code: "SCHEDULER_UNAVAILABLE" });
    await expect(providerOf().cancel(host, ["1.0"])).rejects.toMatchObject({ code: "SCHEDULER_UNAVAILABLE" });
  },
);

test("a manager reads its slot, and not the machine", () => {
  const slot = "TotalCpus = 64.0\nCpus = 2\nGPUs = 1\nTotalMemory = 512000\nMemory = 1024\n";
  expect(htcondor.probe({ _CONDOR_MACHINE_AD: "/ad" }, () => slot)).toMatchObject({
    cpus: 2,
    gpus: 1,
    memory: { mb: 1024 },
  });
  expect(htcondor.probe({}, () => slot)).toBeUndefined();
});

test("a schedd that is down does not keep the others' jobs from being cancelled", async () => {
  const host = answering((argv) => (argv.includes("login1") ? SCHEDD_DOWN : {}));
  await expect(providerOf().cancel(host, ["1.0:/login1", "2.0:/login2"])).rejects.toThrow("Failed to fetch ads");
  expect(host.calls).toContain("condor_rm -name login2 2.0");
});
