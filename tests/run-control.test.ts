import { readdirSync } from "node:fs";
import { join } from "node:path";
import { readHistory } from "@blockyard/journal";
import { execa } from "execa";
import { describe, expect, onTestFinished, test } from "vitest";
import { cliPath, expectNoProcesses, isAlive, processesOf, writeFiles } from "./helpers.js";
import { json, local, project } from "./recovery-project.js";
import { blocksOf, gated, kill, linesOf, runDirIn, untilBegun } from "./recovery-scenarios.js";

describe("two coordinators never share a run", () => {
  test("the second is refused, with --fresh and --detach too, and the first goes on", async () => {
    const { dir, blockyard } = project(gated(local(1), 2));
    const first = blockyard("run");
    await untilBegun(dir, 2);
    for (const flags of [[], ["--fresh"], ["--detach"]]) {
      const refusal = { exitCode: 1, stderr: expect.stringContaining(`Process ${first.pid} on`) };
      expect(await blockyard("run", ...flags)).toMatchObject(refusal);
    }
    writeFiles(dir, { go: "" });
    expect((await first).exitCode).toBe(0);
  });

  test("one that was suspended and lost the run stops, and leaves its successor's jobs alone", async () => {
    const { dir, blockyard } = project(gated(local(1), 2));
    const first = blockyard("run");
    await untilBegun(dir, 2);
    first.kill("SIGSTOP");
    onTestFinished(() => void first.kill("SIGCONT"));
    await expect.poll(() => json(blockyard("status", "--json"))).toMatchObject({ state: "suspended" });
    expect((await blockyard("run")).stderr).toContain("It is suspended");
    expect((await blockyard("cancel")).exitCode).toBe(0);

    const second = blockyard("run");
    await untilBegun(dir, 4);
    first.kill("SIGCONT");
    expect(await first).toMatchObject({ exitCode: 1, stderr: expect.stringContaining("no longer holds") });
    writeFiles(dir, { go: "" });
    expect((await second).exitCode).toBe(0);
    expect([linesOf(dir, "began.log").length, linesOf(dir, "ended.log").length]).toEqual([4, 2]);
  });
});

describe("cancel", () => {
  test("asks a live coordinator, and returns once its jobs are gone", async () => {
    const { dir, blockyard } = project(gated(local(1), 3));
    const running = blockyard("run");
    await untilBegun(dir, 2);
    expect(await json(blockyard("cancel", "--json"))).toMatchObject({ coordinator_stopped: true });
    expect(processesOf(dir).filter(({ pid }) => pid !== running.pid)).toEqual([]);
    expect((await running).exitCode).toBe(130);
    expect((await blockyard("cancel")).stdout).toContain("already ended");
  });

  test("ends a dead coordinator's jobs though the run file is broken, and no other run's", async () => {
    const [ours, other] = [project(gated(local(1), 2)), project(gated(local(1), 2))] as const;
    const [first, bystander] = [ours.blockyard("run"), other.blockyard("run")] as const;
    await Promise.all([untilBegun(ours.dir, 2), untilBegun(other.dir, 2)]);
    await kill(first);
    writeFiles(ours.dir, { "run.yaml": "executors: [broken" });

    const jobs = blocksOf(ours.dir).map(({ jobId }) => jobId);
    expect(await json(ours.blockyard("cancel", "--json"))).toEqual({ coordinator_stopped: false, jobs });
    expect(processesOf(ours.dir)).toEqual([]);
    expect(await json(ours.blockyard("status", "--json"))).toMatchObject({
      outcome: "interrupted",
      blocks: { active: [] },
    });
    writeFiles(other.dir, { go: "" });
    expect((await bystander).exitCode).toBe(0);
    expect(linesOf(other.dir, "began.log")).toHaveLength(2);
  });
});

test("cancel ends a dead coordinator's jobs even when nothing more can be written", async () => {
  const { dir, blockyard } = project(gated(local(1), 2));
  const first = blockyard("run");
  await untilBegun(dir, 2);
  await kill(first);
  const limited = ["-c", 'ulimit -f 0; exec "$@"', "bash", process.execPath, cliPath, "cancel", "run.yaml"];
  expect((await execa("bash", limited, { cwd: dir })).stderr).toContain("without a record");
  expect(processesOf(dir)).toEqual([]);
});

test("results that arrive between a crash and its cancel are kept", async () => {
  const { dir, blockyard } = project(gated(local(1), 2));
  const first = blockyard("run");
  await untilBegun(dir, 2);
  await kill(first);
  writeFiles(dir, { go: "" });
  await expect.poll(() => linesOf(dir, "ended.log")).toHaveLength(2);
  expect((await blockyard("cancel")).exitCode).toBe(0);
  expect(await json(blockyard("run", "--json"))).toMatchObject({ tasks: { succeeded: 2 }, blocks: { submitted: 1 } });
  expect(linesOf(dir, "began.log")).toHaveLength(2);
});

test("--fresh ends the old run's jobs, keeps its journal, and starts over", async () => {
  const { dir, blockyard } = project(gated(local(1), 2));
  const first = blockyard("run");
  await untilBegun(dir, 2);
  await kill(first);
  const old = processesOf(dir).filter(({ command }) => command.includes("manager"));
  expect(old).not.toEqual([]);

  const second = blockyard("run", "--fresh", "--json");
  await untilBegun(dir, 4);
  expect(old.filter(({ pid }) => isAlive(pid))).toEqual([]);
  writeFiles(dir, { go: "" });
  expect(await json(second)).toMatchObject({ tasks: { succeeded: 2, reused: 0 }, blocks: { submitted: 1 } });
  const [folder = ""] = readdirSync(join(runDirIn(dir), "earlier"));
  const aside = readHistory(join(runDirIn(dir), "earlier", folder));
  expect([...aside.blocks.values()]).toMatchObject([{ state: "ended", end: "released" }]);
  await expectNoProcesses(dir);
});

test("a disk that fills up stops the run cleanly, and it resumes once there is room", async () => {
  const { dir, blockyard } = project({
    "run.yaml": "tasks: { noise: { matrix: { n: { from: 1, to: 100 } }, run: head -c 60000 /dev/urandom | base64 } }",
  });
  // A limit on the size of files needs no root, and the output store is the first to reach it.
  const limited = ["-c", `ulimit -f 2048; exec "$@"`, "bash", process.execPath, cliPath, "run", "run.yaml"];
  const { exitCode, stderr } = await execa("bash", limited, { cwd: dir, reject: false });
  expect(stderr).toMatch(/Cannot record the run .* Make room, then run again to resume/);
  expect(stderr).not.toMatch(/^\s+at /m);
  expect(exitCode).toBe(1);
  await expectNoProcesses(dir);

  const kept = readHistory(runDirIn(dir)).size;
  expect(kept).toBeGreaterThan(0);
  expect(await json(blockyard("status", "--json"))).toMatchObject({ state: "finished", tasks: { succeeded: kept } });
  expect((await blockyard("status")).stdout).toContain(`${kept}/100 tasks`);
  expect((await blockyard("results")).stderr).toContain(`not got to the end of ${100 - kept} tasks`);
  expect(await json(blockyard("run", "--json"))).toMatchObject({ tasks: { succeeded: 100, reused: kept } });
});

describe("run --detach", () => {
  test("returns while the run goes on in a session of its own", async () => {
    const { dir, blockyard } = project(gated(local(1), 3));
    const { coordinator, detached } = await json(blockyard("run", "--detach", "--json"));
    const { pid } = coordinator as { pid: number };
    expect(detached).toBe(true);
    expect((await execa("ps", ["-o", "sid=", "-p", `${pid}`])).stdout.trim()).toBe(`${pid}`);

    const watching = blockyard("status", "--watch");
    writeFiles(dir, { go: "" });
    expect(await watching).toMatchObject({ exitCode: 0, stdout: expect.stringContaining("Finished in") });
    await expectNoProcesses(dir);
  });

  test("still brings a start-up error to the terminal, with its exit code", async () => {
    const { dir, blockyard } = project({ "run.yaml": "tasks: { a: { table: missing.csv, run: 'true' } }" });
    expect(await blockyard("run", "--detach")).toMatchObject({
      exitCode: 2,
      stderr: expect.stringContaining("missing.csv"),
    });
    await expectNoProcesses(dir);
  });
});
