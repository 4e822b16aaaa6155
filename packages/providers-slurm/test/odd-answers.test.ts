import { describe, expect, test } from "vitest";
import { type Answer, answering, scriptedHost } from "../../core/test/providers/helpers.js";
import { parseNodes } from "../src/nodes.js";
import { failed, job, providerOf } from "./helpers.js";

const NODE = "p*|8|2:4:1|64000|gpu:4|30:00|NO|a\n";
const UNAVAILABLE = { code: "SCHEDULER_UNAVAILABLE" };

/** A Slurm with no jobs, whose every command also prints `extra`. With `always`, so does its `--version`. */
function siteSaying(extra: Answer, always: boolean) {
  let call = 0;
  return answering(([program, ...args]) => {
    const version = args.includes("--version");
    const own = version ? "slurm 24.11.5\n" : program === "sinfo" ? NODE : "";
    if (version && !always) return { stdout: own };
    return { stdout: (extra.stdout ?? "") + own, stderr: extra.stderr?.replace("PID", String(++call)) ?? "" };
  });
}

test.each([
  "squeue: error: something new went wrong",
  "wrapper: cannot open /var/cache/queue: Permission denied",
  "Traceback (most recent call last):",
])("an error that is not known means could not ask, even with exit code 0: %s", async (stderr) => {
  const host = siteSaying({ stderr }, false);
  const provider = providerOf();
  expect(await provider.status(host, ["7", "8"])).toEqual(Array(2).fill({ type: "unknown", message: stderr }));
  for (const ask of [provider.find(host, job.tag), provider.cancel(host, ["7"]), provider.discover?.(host)]) {
    await expect(ask).rejects.toMatchObject({ ...UNAVAILABLE, message: stderr });
  }
});

test.each([
  [{ stderr: "squeue: warning: cannot find your project's quota" }, false],
  [{ stderr: "Please do not poll the scheduler." }, false],
  [{ stdout: "NOTICE: maintenance on Friday\n" }, false],
  [{ stderr: "squeue: error: Ignoring obsolete FastSchedule=1 option." }, true],
  [{ stderr: "wrapper[PID]: could not write the usage log" }, true],
  [{ stdout: "Welcome to the cluster\n" }, true],
])("a site's harmless words hold nothing up: %j", async (extra, always) => {
  const host = siteSaying(extra, always);
  const provider = providerOf();
  expect(await provider.status(host, ["7", "8"])).toEqual([{ type: "gone" }, { type: "gone" }]);
  expect(await provider.find(host, job.tag)).toEqual([]);
  await provider.cancel(host, ["7"]);
  expect(await provider.discover?.(host)).toMatchObject({ largest: { cores: 8 } });
});

test("a wrapper that only ever prints an error is not taken for harmless", async () => {
  const host = scriptedHost({ squeue: { stderr: "error: squeue is switched off" } });
  expect(await providerOf().status(host, ["7"])).toMatchObject([{ type: "unknown" }]);
});

test("beside an error that stays, a job is gone once Slurm says so outright", async () => {
  const host = answering((argv) => {
    if (argv.includes("--jobs=7")) return failed("slurm_load_jobs error: Invalid job id specified");
    return { stdout: argv.includes("--jobs=7,8,9") ? "9|RUNNING|0:0|None" : "", stderr: "squeue: error: odd" };
  });
  const statuses = await providerOf().status(host, ["7", "8", "9"]);
  expect(statuses.map(({ type }) => type)).toEqual(["gone", "unknown", "running"]);
});

describe("what cannot be read", () => {
  test.each(["<html>Bad gateway</html>", "JOBID|STATE", "7||0:0|None", `7 ${job.tag} R`, "ERROR: Slurm is down"])(
    "%s is shown, and makes no job gone",
    async (stdout) => {
      const host = scriptedHost({ squeue: { stdout } });
      const unknown = { type: "unknown", message: `squeue's answer could not be read: ${stdout}` };
      expect(await providerOf().status(host, ["7"])).toEqual([unknown]);
    },
  );

  test.each(["<html>Bad gateway</html>", `7 ${job.tag} R`])("%s is no answer to find or discover", async (stdout) => {
    const host = scriptedHost({ squeue: { stdout }, sinfo: { stdout } });
    const shown = { ...UNAVAILABLE, message: expect.stringContaining(stdout) };
    await expect(providerOf().find(host, job.tag)).rejects.toMatchObject(shown);
    await expect(providerOf().discover?.(host)).rejects.toMatchObject(shown);
  });

  test("one row or field of squeue costs only itself", async () => {
    const host = scriptedHost({ squeue: { stdout: "1|RUNNING\r\n2|FAILED|?|x\n3|?|0:0|None\n4|PENDING||a|b\r\n" } });
    expect(await providerOf().status(host, ["1", "2", "3", "4", "5"])).toEqual([
      { type: "running" },
      { type: "gone", end: "failed" },
      { type: "unknown", message: expect.stringContaining("3|?|0:0|None") },
      { type: "queued", reason: "a|b" },
      { type: "gone" },
    ]);
  });

  test.each([
    ["8|2", "N/A|2", { cores: undefined }],
    ["2:4:1", "*:*:*", {}],
    ["64000", "62.5G", { memoryMb: undefined }],
    ["30:00", "?", { maxTimeMs: Infinity }],
    ["|NO|a", "", { features: [] }],
  ])("one field of sinfo costs only itself: %s as %j", (good, odd, lost) => {
    expect(parseNodes(NODE.replace(good, odd))).toEqual([{ ...parseNodes(NODE)[0], ...lost }]);
  });
});

test("a job that is already gone is no error beside a warning, and hides no other job's refusal", async () => {
  const gone = "scancel: error: Kill job error on job id 1: Invalid job id specified\n";
  await providerOf().cancel(scriptedHost({ scancel: failed(`scancel: warning: old client\n${gone}`) }), ["1"]);
  const stderr = `${gone}scancel: error: Kill job error on job id 2: Access/permission denied`;
  await expect(providerOf().cancel(scriptedHost({ scancel: { stderr } }), ["1", "2"])).rejects.toMatchObject(
    UNAVAILABLE,
  );
});

describe("a site's filter", () => {
  const submit = (stdout: string, stderr = "") =>
    providerOf().submit(scriptedHost({ sbatch: { exitCode: 1, stdout, stderr } }), job);

  test.each([
    "Too many simultaneous jobs in queue.",
    "You have reached the maximum number of queued jobs",
    "Job limit of 50 reached",
    "Maximum number of pending jobs (20) exceeded",
    "Submissions are temporarily disabled for maintenance",
    "The allocation database is busy, try again later",
  ])("has no room now: %s", async (words) => {
    expect(await submit(words)).toEqual({ type: "busy", message: words });
    expect(await submit("", words)).toEqual({ type: "busy", message: words });
    expect(await submit(words, "sbatch: warning: no account given")).toMatchObject({ type: "busy" });
  });

  test.each([
    "Too many nodes requested for jobs in this queue",
    "Time limit exceeded for this queue",
    "--> Checking for too many jobs...OK\n--> Submission error: unknown project",
  ])("refuses for good: %s", async (words) => {
    expect(await submit(words)).toEqual({ type: "rejected", message: words });
  });
});
