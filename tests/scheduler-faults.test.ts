// Whole runs on the real providers, with a stand-in queue that answers in each scheduler's words. No job ever starts.
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setImmediate as aMoment } from "node:timers/promises";
import { shortJobId } from "@blockyard/core";
import { type Provider, start } from "blockyard";
import { afterAll, describe, test } from "vitest";
import { type Answer, resultOf } from "../packages/core/test/providers/helpers.js";
import * as flux from "../packages/providers-flux/test/helpers.js";
import * as gridengine from "../packages/providers-gridengine/test/helpers.js";
import * as htcondor from "../packages/providers-htcondor/test/helpers.js";

/** Tags, by job id. */
type Jobs = Map<string, string>;

interface Dialect {
  provider(options: object): Provider;
  idOf(count: number): string;
  readonly submit: RegExp;
  readonly list: RegExp;
  readonly cancel: RegExp;
  accepted(id: string): string;
  /** The answer to `list`, given the jobs that it selects and the ids in it that the queue lacks. */
  listing(jobs: Jobs, line: string, unknown: string[]): Answer;
  /** Any other command. None keeps a history. */
  other(argv: readonly string[]): Answer | Promise<Answer>;
  readonly cutOff: string;
  readonly busy: string;
  readonly invalid: string;
}

const DIALECTS: Record<string, Dialect> = {
  Flux: {
    provider: flux.providerOf,
    idOf: (count) => `fJ${String(count).replaceAll("0", "z")}`,
    submit: /^flux batch/,
    list: /^flux jobs/,
    cancel: /^flux cancel/,
    accepted: (id) => id,
    listing: (jobs, _, unknown) => ({
      stderr: unknown.map((id) => `JobID ${id} unknown\n`).join(""),
      ...(jobs.size === 0 && unknown.length > 0
        ? { exitCode: 1 }
        : { stdout: JSON.stringify({ jobs: [...jobs.keys()].map((jobid) => ({ jobid, state: "SCHED" })) }) }),
    }),
    other: (argv) => (argv[0] === "printenv" ? { stdout: "local:///tmp/flux-a/local-0" } : flux.replaying().run(argv)),
    cutOff: "flux-batch: ERROR: [Errno 110] Connection timed out",
    busy: flux.capture("disabled queue").stderr,
    invalid: flux.capture("bad queue").stderr,
  },
  "Grid Engine": {
    provider: gridengine.providerOf,
    idOf: String,
    submit: /^qsub -terse/,
    list: /^qstat -xml/,
    cancel: /^qdel/,
    accepted: (id) => id,
    listing: (jobs) => {
      const rows = [...jobs].map(
        ([id, tag]) =>
          `<job_list><JB_job_number>${id}</JB_job_number><JB_name>${tag}</JB_name><state>qw</state></job_list>`,
      );
      return { stdout: `<job_info><queue_info></queue_info><job_info>${rows.join("\n")}</job_info></job_info>` };
    },
    other: (argv) => {
      if (argv[0] === "sh") return { stdout: "cell=/opt/sge;default;" };
      return argv[0] === "qacct" ? { exitCode: 1, stderr: "Permission denied" } : gridengine.site().run(argv);
    },
    cutOff: "Unable to run job: failed receiving gdi request response for mid=1",
    busy: "Unable to run job: job rejected: Only 50 jobs are allowed per user",
    invalid: 'Unable to run job: unknown resource "nope"',
  },
  HTCondor: {
    provider: (options) => htcondor.providerOf({ ...options, discover: false }),
    idOf: (count) => `${count}.0`,
    submit: /^condor_submit/,
    // Asking the schedd its name lists no job.
    list: /^condor_q (?!-totals 9{9})/,
    cancel: /^condor_rm/,
    accepted: (id) => `${id} - ${id}`,
    listing: (jobs, line) => {
      if (line.includes("-totals")) return { stdout: `Total for query: ${jobs.size} jobs; 0 completed` };
      const ads = [...jobs.keys()].map((id) => ({ ClusterId: Number(id), ProcId: 0, JobStatus: 1 }));
      return { stdout: ads.length > 0 ? JSON.stringify(ads) : "" };
    },
    other: ([program]) =>
      program === "condor_q"
        ? { stdout: "-- Schedd: login : <10.77.0.1:9618>" }
        : { exitCode: 1, stderr: "No history file is configured" },
    cutOff: "ERROR: Failed to commit job submission into the queue.",
    busy: "Number of submitted jobs would exceed MAX_JOBS_PER_OWNER",
    invalid: "ERROR: Parse error in expression",
  },
};

interface Faults {
  /** Gives the words with which a submission fails, if it does. It has made a job unless `forget` is called. */
  onSubmit?(count: number, forget: () => void): Promise<string | undefined> | string | undefined;
  onList?(): Promise<Answer | undefined> | Answer | undefined;
}

const cleanUps: (() => Promise<void>)[] = [];
afterAll(() => Promise.all(cleanUps.map((cleanUp) => cleanUp())));

describe.concurrent.each(Object.entries(DIALECTS))("on %s", (_, dialect) => {
  async function runOf(blocks: number, faults: Faults) {
    const jobs: Jobs = new Map();
    const seen = { submittedAtMs: [] as number[], lists: 0, mostIds: 0, mostAtOnce: 0 };
    const ids = new Set<string>();
    let tag = "";
    let listing = 0;

    async function answer(argv: readonly string[]): Promise<Answer> {
      const line = argv.join(" ");
      const named = argv.filter((word) => ids.has(word));
      seen.mostIds = Math.max(seen.mostIds, named.length);
      if (dialect.submit.test(line)) {
        const count = seen.submittedAtMs.push(performance.now());
        const id = dialect.idOf(count);
        ids.add(id);
        jobs.set(id, tag);
        const stderr = await faults.onSubmit?.(count, () => jobs.delete(id));
        return stderr ? { exitCode: 1, stderr } : { stdout: dialect.accepted(id) };
      }
      if (dialect.cancel.test(line)) {
        for (const id of named) jobs.delete(id);
        return {};
      }
      if (!dialect.list.test(line)) return dialect.other(argv);
      seen.mostAtOnce = Math.max(seen.mostAtOnce, ++listing);
      const fault = await faults.onList?.();
      listing--;
      seen.lists++;
      const wanted = /(?:--name=|=\?= ")([\w-]+)/.exec(line)?.[1];
      const chosen = [...jobs].filter(([id, its]) => (wanted ? its === wanted : !named[0] || named.includes(id)));
      const unknown = named.filter((id) => !jobs.has(id));
      return fault ?? dialect.listing(new Map(chosen), line, unknown);
    }

    const run = async (argv: readonly string[]) => resultOf(await answer(argv));
    const host = { run, writeFile: async () => {} } as unknown as Parameters<Provider["find"]>[0];
    const real = dialect.provider({ coresPerNode: 1, pollInterval: "20ms" });
    await real.discover?.(host);
    const provider: Provider = {
      type: "stand-in",
      layout: real.layout,
      render: real.render,
      submit: (_host, job) => {
        tag = job.tag;
        return real.submit(host, job);
      },
      status: (_host, jobIds) => real.status(host, jobIds),
      find: (_host, name) => real.find(host, name),
      cancel: (_host, jobIds) => real.cancel(host, jobIds),
    };
    const dir = mkdtempSync(join(tmpdir(), "blockyard-test-"));
    const site = { provider, scaling: { maxBlocks: blocks, maxQueuedBlocks: blocks, maxSubmitsPerMinute: 1000 } };
    const yard = await start({ executors: { site }, workDir: dir, runDir: join(dir, "run") });
    const close = () => yard.close({ cancel: true });
    cleanUps.push(() => close().then(() => rmSync(dir, { recursive: true })));
    const tasks = Array.from({ length: blocks }, () => yard.exec(["true"]));
    const failure = Promise.all(tasks).catch((error: unknown) => error);
    const queued = () =>
      yard
        .status()
        .blocks.flatMap(({ state, jobId }) => (state === "queued" && jobId?.includes(":/") ? shortJobId(jobId) : []));
    return { jobs, seen, queued, failure, close };
  }

  test("an outage ends no block, and a job that vanishes is replaced, though there is no history", async ({
    expect,
  }) => {
    const outage: Answer[] = [];
    const { jobs, seen, queued } = await runOf(1, { onList: () => outage.shift() });
    await expect.poll(queued).toEqual([dialect.idOf(1)]);
    for (const answer of [{ exitCode: 1 }, { exitCode: undefined, timedOut: true }, { stdout: "Maintenance" }, {}]) {
      outage.push(answer, answer);
    }
    await expect.poll(() => outage).toEqual([]);
    const { lists } = seen;
    await expect.poll(() => seen.lists).toBeGreaterThan(lists);
    expect(queued()).toEqual([dialect.idOf(1)]);
    jobs.delete(dialect.idOf(1));
    await expect.poll(queued).toEqual([dialect.idOf(2)]);
  });

  test("a submission whose answer is lost is adopted, not repeated, and cancelled at the end", async ({ expect }) => {
    const { jobs, seen, queued, close } = await runOf(1, { onSubmit: () => dialect.cutOff });
    await expect.poll(queued).toEqual([dialect.idOf(1)]);
    await close();
    expect([seen.submittedAtMs.length, jobs.size]).toEqual([1, 0]);
  });

  test("many jobs are asked about and cancelled 100 at a time, in calls that never overlap", async ({ expect }) => {
    const onList = async () => void (await aMoment());
    const { jobs, seen, queued, close } = await runOf(101, { onList });
    await expect.poll(queued).toHaveLength(101);
    await close();
    expect([seen.mostIds, seen.mostAtOnce, jobs.size]).toEqual([100, 1, 0]);
  });

  test("closing with three jobs queued and one on its way leaves none", async ({ expect }) => {
    let arrive = (): void => {};
    const arrived = new Promise<undefined>((resolve) => {
      arrive = () => resolve(undefined);
    });
    const { jobs, close } = await runOf(4, { onSubmit: (count) => (count === 4 ? arrived : undefined) });
    await expect.poll(() => jobs.size).toBe(4);
    const closing = close();
    await expect.poll(() => jobs.size).toBe(1);
    arrive();
    await closing;
    expect(jobs.size).toBe(0);
  });

  test("jobs that all die at once are tried for a few rounds, and then the task fails", async ({ expect }) => {
    const { seen, failure } = await runOf(10, { onSubmit: (_count, forget) => void forget() });
    expect(await failure).toMatchObject({ code: "BLOCK_FAILED" });
    expect(seen.submittedAtMs.length).toBeLessThanOrEqual(30);
  });

  const refusing = (words: string, times: number): Faults => ({
    onSubmit: (count, forget) => {
      if (count > times) return undefined;
      forget();
      return words;
    },
  });

  test("a full queue is waited for, at growing gaps", async ({ expect }) => {
    const { seen, queued } = await runOf(1, refusing(dialect.busy, 3));
    await expect.poll(queued).toEqual([dialect.idOf(4)]);
    const [, , third = 0, fourth = 0] = seen.submittedAtMs;
    expect(fourth - third).toBeGreaterThan(900);
  });

  test("an invalid request is made once", async ({ expect }) => {
    const { seen, failure } = await runOf(3, refusing(dialect.invalid, Infinity));
    expect(await failure).toMatchObject({ message: expect.stringContaining(dialect.invalid.trim()) });
    expect(seen.submittedAtMs).toHaveLength(1);
  });
});
