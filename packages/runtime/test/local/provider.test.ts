import { spawn } from "node:child_process";
import { existsSync, mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { hostname, tmpdir } from "node:os";
import { join } from "node:path";
import type { Provider } from "@blockyard/core/providers";
import { workersSchema } from "@blockyard/core/resources";
import { LocalHost } from "@blockyard/hosts/local";
import fc from "fast-check";
import { afterAll, expect, onTestFinished, test, vi } from "vitest";
import { providerContract } from "../../../core/test/providers/contract.js";
import { formatJobId, parseJobId, parseSnapshot, supervisorLabel } from "../../src/local/processes.js";
import { localProvider, localSchema } from "../../src/local/provider.js";
import { parseEnd } from "../../src/local/supervisor.js";

const host = new LocalHost();
const root = mkdtempSync(join(tmpdir(), "blockyard-local-"));
afterAll(() => rmSync(root, { recursive: true, force: true }));

function local(options: object = {}): Provider {
  return localProvider(localSchema.parse({ type: "local", ...options }), workersSchema.parse({}));
}

providerContract("local", () => ({
  host,
  folder: root,
  provider: local,
  forgottenJobId: formatJobId({ pid: 4_000_000, machine: hostname(), folder: root }),
}));

/** Starts a job whose script writes `$0/pids` once it is ready. */
async function start(script: string, walltimeMs?: number) {
  const provider = local();
  const folder = mkdtempSync(join(root, "job-"));
  const paths = { scriptPath: join(folder, "job.sh"), logPath: join(folder, "job.log"), workDir: folder };
  const job = { tag: "test", ...paths, managerCommand: ["bash", "-c", script, folder], walltimeMs };
  await host.writeFile(job.scriptPath, provider.render(job));
  const submission = await provider.submit(host, job);
  if (submission.type !== "accepted") throw new Error(submission.message);
  const id = submission.jobId;
  onTestFinished(() => provider.cancel(host, [id]));
  const file = join(folder, "pids");
  await expect.poll(() => existsSync(file) && readFileSync(file, "utf8")).toMatch(/\n/);
  return { provider, id, folder, pid: parseJobId(id)?.pid as number, pids: readFileSync(file, "utf8").trim() };
}

async function living(pids: string): Promise<string[]> {
  const { stdout } = await host.run(["ps", "-o", "stat=", "-p", pids.replaceAll(" ", ",")]);
  return stdout.split("\n").filter((state) => /^\s*[^Z\s]/.test(state));
}

test("a job ends at its wall time, and says so", async () => {
  const { provider, id, pids } = await start('echo $$ >"$0/pids"; sleep 600', 2000);
  await expect.poll(() => provider.status(host, [id])).toEqual([{ type: "gone", end: "walltime" }]);
  expect(await living(pids)).toEqual([]);
});

test("a job that is suspended says so, and neither that time nor a scheduler's warning ends it", async () => {
  const { id, pid } = await start('echo $$ >"$0/pids"; sleep 600', 4000);
  const provider = local();
  process.kill(-pid, "SIGUSR1");
  process.kill(-pid, "SIGSTOP");
  await expect.poll(() => provider.status(host, [id])).toEqual([{ type: "suspended" }]);
  await new Promise((resolve) => setTimeout(resolve, 5000));
  const resumedAtMs = performance.now();
  process.kill(-pid, "SIGCONT");
  await expect.poll(() => provider.status(host, [id])).toEqual([{ type: "gone", end: "walltime" }]);
  expect(performance.now() - resumedAtMs).toBeGreaterThan(1500);
});

test("a job is gone only once processes that ignore SIGTERM have been killed", async () => {
  const { provider, id, pids } = await start(`trap '' TERM; set -m; sleep 600 & echo $$ $! >"$0/pids"; wait`);
  await provider.cancel(host, [id]);
  await expect.poll(() => provider.status(host, [id])).toEqual([{ type: "gone", end: "cancelled" }]);
  expect(await living(pids)).toEqual([]);
});

test("what a script leaves in the background ends with it", async () => {
  const { provider, id, pids } = await start('sleep 600 & echo $! >"$0/pids"');
  await expect.poll(() => provider.status(host, [id])).toEqual([{ type: "gone", end: "completed", exitCode: 0 }]);
  expect(await living(pids)).toEqual([]);
});

test("killing the supervisor outright leaves no manager behind", async () => {
  const { provider, id, pid, pids } = await start('echo $$ >"$0/pids"; sleep 600');
  process.kill(pid, "SIGKILL");
  await expect.poll(() => provider.status(host, [id])).toEqual([{ type: "gone", end: "failed" }]);
  expect(await living(pids)).toEqual([]);
});

test("a job whose every process was killed outright is gone", async () => {
  const { id, pid } = await start('echo $$ >"$0/pids"; sleep 600');
  process.kill(-pid, "SIGKILL");
  await expect.poll(() => local().status(host, [id])).toEqual([{ type: "gone" }]);
});

test("a stopped job can be cancelled", async () => {
  const { provider, id, pid } = await start('echo $$ >"$0/pids"; sleep 600');
  process.kill(-pid, "SIGSTOP");
  await provider.cancel(host, [id]);
  await expect.poll(() => provider.status(host, [id])).toEqual([{ type: "gone", end: "cancelled" }]);
});

test("a process that was given an old job's id is neither counted nor signalled", async () => {
  const other = spawn("sleep", ["600"], { detached: true });
  onTestFinished(() => void other.kill());
  const id = formatJobId({ pid: other.pid as number, machine: hostname(), folder: root });
  expect(await local().status(host, [id])).toEqual([{ type: "gone" }]);
  await local().cancel(host, [id]);
  expect(await living(String(other.pid))).toHaveLength(1);
});

test("from another login node, a job is followed and cancelled through its folder", async () => {
  const { id } = await start('echo $$ >"$0/pids"; sleep 600');
  const elsewhere = new LocalHost();
  elsewhere.run = async () => ({ exitCode: 0, timedOut: false, stdout: `login2\n${Date.now() / 1000}\n`, stderr: "" });
  const later = local();
  await expect.poll(() => later.status(elsewhere, [id])).toEqual([{ type: "running" }]);
  await expect.poll(async () => (await later.status(elsewhere, [id])) && later.find(elsewhere, "test")).toEqual([id]);
  await later.cancel(elsewhere, [id]);
  await expect.poll(() => later.status(elsewhere, [id])).toEqual([{ type: "gone", end: "cancelled" }]);
});

test("a job on another login node that has long been silent is gone", async () => {
  const folder = join(root, "rebooted");
  mkdirSync(folder);
  const id = formatJobId({ pid: 77, machine: "not-this-machine", folder });
  const statusAfter = (seconds: number) => {
    writeFileSync(join(folder, "job-77.alive"), `${Math.round(Date.now() / 1000) - seconds} tag\n`);
    return local().status(host, [id]);
  };
  expect(await statusAfter(30)).toEqual([{ type: "running" }]);
  expect(await statusAfter(600)).toEqual([{ type: "gone" }]);
});

test("polling a running job starts almost no processes", async () => {
  const { provider, id } = await start('echo $$ >"$0/pids"; sleep 600');
  const run = vi.spyOn(host, "run");
  onTestFinished(() => run.mockRestore());
  for (let poll = 0; poll < 50; poll++) expect(await provider.status(host, [id])).toEqual([{ type: "running" }]);
  expect(run.mock.calls.length).toBeLessThan(3);
});

test("a zombie is not a running supervisor", () => {
  const line = (state: string) => `vm\n1\n 12 12 ${state} bash s.sh 0 blockyard-job tag /run\n`;
  expect(parseSnapshot(line("Ss")).supervisors).toHaveLength(1);
  expect(parseSnapshot(line("Z+")).supervisors).toEqual([]);
});

test("any folder survives a job id and a line of ps, and any text can be read as either", () => {
  const property = fc.property(fc.string({ unit: "binary" }), fc.integer({ min: 1 }), (name, pid) => {
    const job = { pid, machine: "login1.example", folder: `/${name}` };
    expect(parseJobId(formatJobId(job))).toEqual(job);
    const line = `${pid} ${pid} Ss bash supervisor.sh ${supervisorLabel("tag", job.folder).join(" ")}`;
    expect(parseSnapshot(`vm\n1\n${line}\n`).supervisors).toEqual([
      { pid, group: pid, isStopped: false, tag: "tag", folder: job.folder },
    ]);
    expect(parseSnapshot(name).supervisors).toEqual([]);
    expect(parseJobId(`x${name}`)).toBeUndefined();
  });
  fc.assert(property, { seed: 1 });
});

test("an end record is believed only once it is whole", () => {
  const ends = fc.constantFrom("completed", "failed", "cancelled", "walltime");
  const property = fc.property(ends, fc.option(fc.nat(255), { nil: undefined }), fc.nat(), (end, exitCode, cut) => {
    const record = exitCode === undefined ? `${end}\n` : `${end} ${exitCode}\n`;
    expect(parseEnd(record)).toEqual({ type: "gone", end, exitCode });
    expect(parseEnd(record.slice(0, cut % record.length))).toBeUndefined();
  });
  fc.assert(property, { seed: 1 });
});
