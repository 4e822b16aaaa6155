import { randomBytes } from "node:crypto";
import { posix } from "node:path";
import { afterEach, beforeEach, describe, expect, test } from "vitest";
import type { Host } from "../../src/providers/host.js";
import type { BlockJob, JobStatus, Provider } from "../../src/providers/provider.js";

/** The options that the suite varies. A provider whose blocks have a fixed size must have two nodes. */
interface ContractOptions {
  readonly nodesPerBlock: number | { min: number; max: number };
  readonly workerInit?: string;
}

export interface ContractSubject {
  /** Runs the scheduler's commands. */
  readonly host: Host;
  /** A folder on the host that the nodes see too. The suite makes and removes folders under it. */
  readonly folder: string;
  /** A new provider, which shares nothing with earlier ones. Its blocks must start without a long wait. */
  provider(options: ContractOptions): Provider;
  /** The id of a job that the scheduler has no record of. */
  readonly forgottenJobId: string;
  /** Set where the scheduler forgets a job as soon as it ends, and so cannot say how. */
  readonly forgetsEnds?: boolean;
  /** Set where a block cannot have several nodes. */
  readonly oneNodeOnly?: boolean;
  /** Whether a process of a node is alive. By default the host's `ps` is asked. */
  isAlive?(pid: number): Promise<boolean>;
}

const WALLTIME_MS = 10 * 60_000;
const WAIT = { timeout: 90_000, interval: 250 };
/** Says where it is, then stays until it is signalled. Its child has a process group of its own, as tasks do. */
const STAY = 'set -m; sleep 600 & echo "$$ $!" >"$0/tmp-$$"; mv "$0/tmp-$$" "$0/seen-$$"; wait';

/**
 * What the coordinator relies on in every provider. Shell one-liners take the place of the manager, so this needs
 * no build. `subject` is called before each test. One that differs from an already tested subject only in how it
 * starts managers, or only in how it follows jobs, names that half in `only`.
 */
export function providerContract(
  name: string,
  subject: () => ContractSubject | Promise<ContractSubject>,
  only?: "launching" | "following",
): void {
  const launching = only === "following" ? () => {} : test;
  const following = only === "launching" ? () => {} : test;
  describe(`provider contract: ${name}`, () => {
    let it: ContractSubject;
    let folder: string;
    /** Two, where a block can have them. */
    let nodes: number;
    let started: { provider: Provider; id: string }[];

    beforeEach(async () => {
      it = await subject();
      nodes = it.oneNodeOnly ? 1 : 2;
      folder = posix.join(it.folder, `it's a $run ${randomBytes(4).toString("hex")}`);
      started = [];
      await it.host.writeFile(posix.join(folder, "work", ".keep"), "");
    });

    afterEach(async () => {
      for (const { provider, id } of started) await provider.cancel(it.host, [id]);
      for (const { provider, id } of started) await ended(provider, id);
      await it.host.remove(folder);
    });

    /** The script gets the job's own folder as `$0`. */
    function jobOf(script: string, ...args: string[]): BlockJob {
      const tag = `blockyard-test-${randomBytes(5).toString("hex")}`;
      const own = posix.join(folder, tag);
      return {
        tag,
        scriptPath: posix.join(own, "job.sh"),
        logPath: posix.join(own, "job.log"),
        workDir: posix.join(folder, "work"),
        managerCommand: ["/bin/bash", "-c", script, own, ...args],
        walltimeMs: WALLTIME_MS,
      };
    }

    async function submit(provider: Provider, job: BlockJob): Promise<string> {
      await provider.discover?.(it.host);
      await it.host.writeFile(job.scriptPath, provider.render(job), { mode: 0o700 });
      const submission = await provider.submit(it.host, job);
      if (submission.type !== "accepted") throw new Error(`${submission.type}: ${submission.message}`);
      started.push({ provider, id: submission.jobId });
      return submission.jobId;
    }

    async function statusOf(provider: Provider, id: string): Promise<JobStatus | undefined> {
      return (await provider.status(it.host, [id]))[0];
    }

    async function ended(provider: Provider, id: string): Promise<JobStatus | undefined> {
      await expect.poll(async () => (await statusOf(provider, id))?.type, WAIT).toBe("gone");
      started = started.filter((job) => job.id !== id);
      return statusOf(provider, id);
    }

    async function read(path: string): Promise<string> {
      return Buffer.from((await it.host.readFile(path)) ?? []).toString();
    }

    async function reports(job: BlockJob): Promise<string[]> {
      const own = posix.dirname(job.scriptPath);
      const names = (await it.host.list(own)).filter((file) => file.startsWith("seen-"));
      return Promise.all(names.map((file) => read(posix.join(own, file))));
    }

    async function running(provider: Provider, job: BlockJob): Promise<string> {
      const id = await submit(provider, job);
      await expect.poll(() => reports(job), WAIT).toHaveLength(provider.layout.nodes);
      await expect.poll(() => statusOf(provider, id), WAIT).toEqual({ type: "running" });
      return id;
    }

    async function isAlive(pid: number): Promise<boolean> {
      if (it.isAlive) return it.isAlive(pid);
      return /^\s*[^Z\s]/.test((await it.host.run(["ps", "-o", "stat=", "-p", String(pid)])).stdout);
    }

    function expectEnd(status: JobStatus | undefined, end: object): void {
      expect(status).toMatchObject(it.forgetsEnds ? { type: "gone" } : { type: "gone", ...end });
    }

    launching(
      "every node runs the command once, with its words intact, what worker_init exported and the deadline",
      async () => {
        const workerInit = `export name=a node=b code=c host=d FROM_INIT='two "lines"\n$HOME'`;
        const provider = it.provider({ nodesPerBlock: nodes, workerInit });
        const words = ["a b", "$HOME", `'"`, "`id`;", "é", "*", ""];
        const job = jobOf(
          'printf "%s|" "$BLOCKYARD_DEADLINE" "$FROM_INIT" "$name$node$code$host" "$@" >"$0/seen-$$"',
          ...words,
        );
        const submittedAtMs = Date.now();
        expectEnd(await ended(provider, await submit(provider, job)), { end: "completed" });

        const seen = await reports(job);
        expect(seen, await read(job.logPath)).toHaveLength(nodes);
        for (const report of seen) {
          const [deadline, ...rest] = report.split("|");
          expect(rest).toEqual(['two "lines"\n$HOME', "abcd", ...words, ""]);
          expect(Number(deadline) * 1000).toBeGreaterThan(submittedAtMs + WALLTIME_MS - 60_000);
          expect(Number(deadline) * 1000).toBeLessThan(Date.now() + WALLTIME_MS + 2000);
        }
      },
    );

    launching("a manager's exit code and last words are reported", async () => {
      const provider = it.provider({ nodesPerBlock: nodes });
      const job = jobOf("echo no luck >&2; exit 7");
      expectEnd(await ended(provider, await submit(provider, job)), { end: "failed", exitCode: 7 });
      expect(await read(job.logPath)).toContain("no luck");
    });

    launching("in a range of sizes, a job has the nodes that it says", async () => {
      const provider = it.provider({ nodesPerBlock: { min: 1, max: nodes } });
      // A provider that offers no range is only ever asked for its own size.
      const job = { ...jobOf('echo >"$0/seen-$$"'), nodes: provider.layout.minNodes ?? nodes };
      expectEnd(await ended(provider, await submit(provider, job)), { end: "completed" });
      expect(await reports(job)).toHaveLength(job.nodes);
    });

    launching("worker_init stops at its first error, and no manager starts", async () => {
      const workerInit = "echo loading\nno-such-program-here\necho carried on";
      const provider = it.provider({ nodesPerBlock: 1, workerInit });
      const job = jobOf('echo >"$0/seen-$$"');
      expectEnd(await ended(provider, await submit(provider, job)), { end: "failed", exitCode: 127 });
      const log = await read(job.logPath);
      expect(log).toMatch(/loading\n.*no-such-program-here/s);
      expect(log).not.toContain("carried on");
      expect(await reports(job)).toEqual([]);
    });

    test("a later coordinator finds a job by its tag, follows it and cancels it, leaving no process", async () => {
      const job = jobOf(`echo at work; ${STAY}`);
      const id = await running(it.provider({ nodesPerBlock: nodes }), job);
      await expect.poll(() => read(job.logPath), WAIT).toContain("at work");
      const pids = (await reports(job)).flatMap((report) => report.trim().split(" ").map(Number));
      expect(await Promise.all(pids.map(isAlive))).toEqual(Array(2 * nodes).fill(true));

      const later = it.provider({ nodesPerBlock: nodes });
      expect(await later.find(it.host, job.tag)).toEqual([id]);
      expect(await later.find(it.host, job.tag.slice(0, -1))).toEqual([]);
      expect(await statusOf(later, id)).toEqual({ type: "running" });
      await later.cancel(it.host, [id]);
      expectEnd(await ended(later, id), { end: "cancelled" });
      await expect.poll(() => Promise.all(pids.map(isAlive)), WAIT).toEqual(Array(2 * nodes).fill(false));
    });

    launching("one manager's death leaves the block's other node running", async ({ skip }) => {
      skip(nodes === 1, "a block has one node");
      const provider = it.provider({ nodesPerBlock: nodes });
      const first = 'if mkdir "$0/first" 2>/dev/null; then echo $$ >"$0/died"; kill -KILL $$; fi';
      const second = 'until [ -e "$0/go" ]; do sleep 0.1; done; echo >"$0/seen-$$"';
      const job = jobOf(`${first}; ${second}`);
      const own = posix.dirname(job.scriptPath);
      const id = await submit(provider, job);
      await expect.poll(() => read(posix.join(own, "died")), WAIT).toMatch(/\d\n/);
      const pid = Number(await read(posix.join(own, "died")));
      await expect.poll(() => isAlive(pid), WAIT).toBe(false);
      await expect.poll(() => statusOf(provider, id), WAIT).toEqual({ type: "running" });
      await it.host.writeFile(posix.join(own, "go"), "");
      expectEnd(await ended(provider, id), { end: "failed" });
      expect(await reports(job)).toHaveLength(1);
    });

    following(
      "live, finished and forgotten jobs are told apart in one call, and only those named are cancelled",
      async () => {
        const provider = it.provider({ nodesPerBlock: 1 });
        const finished = await submit(provider, jobOf("true"));
        await ended(provider, finished);
        const live = await running(provider, jobOf(STAY));

        const ids = [it.forgottenJobId, live, finished];
        const types = async (): Promise<string[]> => (await provider.status(it.host, ids)).map(({ type }) => type);
        expect(await types()).toEqual(["gone", "running", "gone"]);
        expect(await statusOf(provider, it.forgottenJobId)).toEqual({ type: "gone" });
        await provider.cancel(it.host, [it.forgottenJobId, finished]);
        await provider.cancel(it.host, []);
        expect(await provider.status(it.host, [])).toEqual([]);
        expect(await types()).toEqual(["gone", "running", "gone"]);
        await provider.cancel(it.host, ids);
        await expect.poll(types, WAIT).toEqual(["gone", "gone", "gone"]);
        started = [];
      },
    );

    following("a job cancelled as soon as it is submitted ends, and may be cancelled again", async () => {
      const provider = it.provider({ nodesPerBlock: 1 });
      const id = await submit(provider, jobOf("sleep 600"));
      await provider.cancel(it.host, [id]);
      await provider.cancel(it.host, [id]);
      expect(await ended(provider, id)).not.toMatchObject({ end: "completed" });
    });

    following("a host that cannot be reached never makes a job look gone", async () => {
      const job = jobOf(STAY);
      const id = await running(it.provider({ nodesPerBlock: 1 }), job);
      const fail = (): Promise<never> => Promise.reject(new Error("the link is down"));
      const down: Host = { run: fail, start: fail, writeFile: fail, readFile: fail, list: fail, remove: fail };
      const later = it.provider({ nodesPerBlock: 1 });
      // The coordinator reads a rejection as "could not ask" too.
      const answer = await later.status(down, [id]).catch((error: Error) => [{ type: "unknown", ...error }]);
      expect(answer).toMatchObject([{ type: "unknown" }]);
      await expect(later.find(down, job.tag)).rejects.toThrow("the link is down");
      await expect(later.cancel(down, [id])).rejects.toThrow("the link is down");
    });
  });
}
