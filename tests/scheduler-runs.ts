import { rmSync } from "node:fs";
import { join } from "node:path";
import { shortJobId } from "@blockyard/core";
import { describe, expect, test } from "vitest";
import { writeFiles } from "./helpers.js";
import { blocksOf, kill, linesOf, type Running, untilBegun } from "./recovery-scenarios.js";

/** A real scheduler, whose queue is empty when a test starts. */
export interface RunSubject {
  /** The provider's keys, as in a run file, for a block of one core. Three such blocks must be able to run at once. */
  readonly provider: object;
  /** Keys to lay over those, for blocks so large that only `fit` of them can run at once. */
  readonly full: { readonly provider: object; readonly fit: number };
  /** A folder that holds `files` and that the nodes see. What is left running or queued is ended with the test. */
  project(files: Record<string, string>): {
    readonly dir: string;
    blockyard(args: readonly string[], options?: { env: Record<string, string> }): Running;
  };
  /** The ids of the user's jobs that are queued, held or running, but not of those that are being removed. */
  jobs(): Promise<string[]>;
  /** Removes a job, as its user would. */
  remove(jobId: string): Promise<unknown>;
  /** Variables that make the commands reach another scheduler of this kind than the one that has this job. */
  other(jobId: string): Promise<Record<string, string>>;
}

const WAIT = { timeout: 90_000, interval: 250 };
/** Notes that it began, waits for the file `go` or `go-N`, and notes that it ended. */
const GATED = "echo $n >>began.log; until [[ -e go || -e go-$n ]]; do sleep 0.1; done; echo $n >>ended.log";

/** What a run must do on every scheduler. `subject` is called inside each test. */
export function schedulerRuns(name: string, subject: () => RunSubject): void {
  /** Each task takes a whole block. */
  function runOf(tasks: number, scaling: object, { provider = {}, first = GATED, last = "true", settings = {} } = {}) {
    const it = subject();
    const cluster = {
      provider: { poll_interval: "500ms", walltime: "10m", ...it.provider, ...provider },
      workers: { max_workers_per_node: 1 },
      scaling: { idle_timeout: "10m", ...scaling },
    };
    const work = { run: `${first}; ${last}`, matrix: { n: { from: 1, to: tasks } } };
    const { dir, blockyard } = it.project({
      "run.yaml": JSON.stringify({ ...settings, executors: { cluster }, tasks: { work } }),
    });
    return {
      it,
      dir,
      blockyard,
      start: () => blockyard(["run", "run.yaml", "--json"]),
      open: (...gates: string[]) => writeFiles(dir, Object.fromEntries(gates.map((gate) => [gate, ""]))),
    };
  }

  async function summaryOf(running: Running): Promise<unknown> {
    const { exitCode, stdout, stderr } = await running;
    expect(exitCode, String(stderr)).toBe(0);
    return JSON.parse(String(stdout));
  }

  describe(`a run on ${name}`, () => {
    test("grows to three blocks, shrinks to the one that has work, and leaves the queue empty", async () => {
      const { it, start, open, dir } = runOf(3, { max_blocks: 5, idle_timeout: "1s" });
      const running = start();
      await untilBegun(dir, 3);
      expect(await it.jobs()).toHaveLength(3);
      open("go-1", "go-2");
      await expect.poll(() => it.jobs(), WAIT).toHaveLength(1);
      open("go");
      expect(await summaryOf(running)).toMatchObject({ tasks: { succeeded: 3 }, blocks: { submitted: 3 } });
      expect(linesOf(dir, "began.log").sort()).toEqual(["1", "2", "3"]);
      expect(await it.jobs()).toEqual([]);
    });

    test("replaces a job that is removed, and runs its task again", async () => {
      const { it, start, open, dir } = runOf(1, { max_blocks: 1 });
      const running = start();
      await untilBegun(dir, 1);
      const [removed = ""] = await it.jobs();
      await it.remove(removed);
      await untilBegun(dir, 2);
      open("go");
      expect(await summaryOf(running)).toMatchObject({ tasks: { succeeded: 1 }, blocks: { submitted: 2 } });
      expect(linesOf(dir, "ended.log")).toEqual(["1"]);
      expect(blocksOf(dir)).toMatchObject([{ state: "ended" }, { state: "ended" }]);
      expect(shortJobId(blocksOf(dir)[0]?.jobId ?? "")).toBe(removed);
      expect(await it.jobs()).toEqual([]);
    });

    test("takes back the jobs of a killed coordinator, and starts no task twice", async () => {
      const { it, start, open, dir } = runOf(3, { max_blocks: 2 });
      const first = start();
      await untilBegun(dir, 2);
      const jobs = await it.jobs();
      await kill(first);
      open("go-1");
      await expect.poll(() => linesOf(dir, "ended.log"), WAIT).toEqual(["1"]);
      const second = start();
      await untilBegun(dir, 3);
      expect(await it.jobs()).toEqual(jobs);
      open("go");
      expect(await summaryOf(second)).toMatchObject({ tasks: { succeeded: 3 } });
      expect(linesOf(dir, "began.log").sort()).toEqual(["1", "2", "3"]);
      expect(blocksOf(dir).map(({ jobId }) => jobId)).toHaveLength(2);
      expect(await it.jobs()).toEqual([]);
    });

    test.each(["run", "cancel"])(
      "`%s` reaches the jobs from where the commands lead to another scheduler",
      async (verb) => {
        const { it, start, open, dir, blockyard } = runOf(2, { max_blocks: 1 });
        const first = start();
        await untilBegun(dir, 1);
        const jobs = await it.jobs();
        await kill(first);
        open("go-1");
        const second = blockyard([verb, "run.yaml"], { env: await it.other(jobs[0] ?? "") });
        if (verb === "run") {
          await untilBegun(dir, 2);
          expect(await it.jobs()).toEqual(jobs);
          open("go");
        }
        const { exitCode, stderr } = await second;
        expect(exitCode, String(stderr)).toBe(0);
        expect(blocksOf(dir)).toMatchObject([{ end: "released" }]);
        expect(await it.jobs()).toEqual([]);
      },
    );

    test("five blocks in a row use up their wall time, and none that worked counts as a failure", async () => {
      const options = { provider: { walltime: "15s" }, first: "[[ -e go ]] || sleep 2" };
      const { it, start, open, dir } = runOf(200, { max_blocks: 1 }, options);
      const running = start();
      // Most are drained and released just before the scheduler would end them.
      const ends = () => blocksOf(dir).flatMap(({ end, hosts }) => (end && hosts.length > 0 ? end : []));
      await expect.poll(() => ends().length, { ...WAIT, timeout: 200_000 }).toBeGreaterThanOrEqual(5);
      open("go");
      expect(await summaryOf(running)).toMatchObject({ tasks: { succeeded: 200 } });
      expect(ends().filter((end) => end !== "walltime" && end !== "released")).toEqual([]);
      expect(await it.jobs()).toEqual([]);
    }, 300_000);

    test("twenty slow blocks that scaling cancels are no failures, and a task still runs afterwards", async () => {
      const scaling = { max_blocks: 20, max_queued_blocks: 20, max_submits_per_minute: 100 };
      const provider = { worker_init: "[[ -e go ]] || sleep 600" };
      const { it, open, dir, blockyard } = runOf(20, { ...scaling, idle_timeout: "1s" }, { provider });
      const pool = blockyard(["run", "run.yaml", "--keep"]);
      await expect.poll(() => it.jobs(), WAIT).toHaveLength(20);
      expect(await blockyard(["cancel", "run.yaml", "work"])).toMatchObject({ exitCode: 0 });
      await expect.poll(() => blocksOf(dir).map(({ end }) => end), WAIT).toEqual(Array(20).fill("released"));
      open("go");
      expect(await blockyard(["exec", "--in", "run.yaml", "echo ran"])).toMatchObject({ exitCode: 0, stdout: "ran" });
      pool.kill("SIGINT");
      expect(String((await pool).stderr)).not.toContain("Lost block");
      expect(await it.jobs()).toEqual([]);
    });

    test("when every job starts to fail after healthy ones, submissions slow down until it is put right", async () => {
      const provider = { worker_init: "test ! -e broken" };
      const { it, start, open, dir } = runOf(4, { max_blocks: 2 }, { provider });
      const running = start();
      open("go-1", "go-2");
      await untilBegun(dir, 4);
      open("broken");
      for (const id of await it.jobs()) await it.remove(id);
      const failedAt = () =>
        blocksOf(dir).flatMap(({ end, submittedAtMs }) => (end === "never-connected" ? submittedAtMs : []));
      const lastGapMs = (times = failedAt()) => (times.at(-1) ?? 0) - (times.at(-2) ?? Infinity);
      // The gaps double from the poll interval.
      await expect.poll(() => lastGapMs(), WAIT).toBeGreaterThan(4000);
      expect(failedAt().length).toBeLessThanOrEqual(8);
      rmSync(join(dir, "broken"));
      open("go");
      expect(await summaryOf(running)).toMatchObject({ tasks: { succeeded: 4 } });
      expect(await it.jobs()).toEqual([]);
    });

    test("when the coordinator is killed, running blocks end with the lease and a late one soon after starting", async () => {
      const { provider, fit } = subject().full;
      const blocks = { init_blocks: fit + 1, max_blocks: fit + 1 };
      const { it, start, open, dir } = runOf(fit + 1, blocks, { provider, settings: { lease: "5s" } });
      const running = start();
      await untilBegun(dir, fit);
      await expect.poll(() => it.jobs(), WAIT).toHaveLength(fit + 1);
      await kill(running);
      // The lease runs from when a node has nothing left to do.
      open("go");
      await expect.poll(() => it.jobs(), WAIT).toEqual([]);
    });

    test("cancel ends a killed run's jobs, and not another run's", async () => {
      const [spared, ended] = [runOf(1, {}), runOf(1, {})];
      const running = spared.start();
      await untilBegun(spared.dir, 1);
      const jobs = await spared.it.jobs();
      const killed = ended.start();
      await untilBegun(ended.dir, 1);
      await kill(killed);
      expect(await ended.blockyard(["cancel", "run.yaml"])).toMatchObject({ exitCode: 0 });
      expect(await spared.it.jobs()).toEqual(jobs);
      spared.open("go");
      expect(await summaryOf(running)).toMatchObject({ blocks: { submitted: 1 } });
    });

    test.each([
      ["success", "true", 0],
      ["failure", "false", 1],
      ["Ctrl-C", "true", 130],
      ["a killed coordinator and cancel", "true", 0],
    ])("leaves neither running nor queued jobs after %s", async (ending, last, exitCode) => {
      const { provider, fit } = subject().full;
      const blocks = { init_blocks: fit + 1, max_blocks: fit + 1 };
      const { it, start, open, dir, blockyard } = runOf(fit + 1, blocks, { provider, last });
      let running = start();
      await untilBegun(dir, fit);
      await expect.poll(() => it.jobs(), WAIT).toHaveLength(fit + 1);
      if (ending === "Ctrl-C") running.kill("SIGINT");
      else if (ending.endsWith("cancel")) {
        await kill(running);
        running = blockyard(["cancel", "run.yaml"]);
      } else open("go");
      const result = await running;
      expect(result.exitCode, String(result.stderr)).toBe(exitCode);
      expect(await it.jobs()).toEqual([]);
    });
  });
}
