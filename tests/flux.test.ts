import { readFileSync } from "node:fs";
import { join } from "node:path";
import { execa } from "execa";
import { afterEach, expect, onTestFinished, test } from "vitest";
import { emptyQueue, flux, liveJobs, startInstance, withFlux } from "../packages/providers-flux/test/real.js";
import { cliPath, isAlive, runCli, runProgram, tempDir, writeFiles } from "./helpers.js";
import { linesOf, untilBegun } from "./recovery-scenarios.js";
import { schedulerRuns } from "./scheduler-runs.js";

const PROVIDER = { type: "flux", cores_per_node: 1, poll_interval: "500ms" };
const PAIR = { ...PROVIDER, nodes_per_block: 2 };

function projectOf(provider: object, tasks: object): string {
  const cluster = { provider, scaling: { max_blocks: 1 } };
  return tempDir({ "run.yaml": JSON.stringify({ executors: { cluster }, tasks }) });
}

async function run(dir: string, exitCode = 0): Promise<string> {
  const result = await runCli(["run", "run.yaml"], dir);
  const said = `${result.stdout}\n${result.stderr}`;
  expect(result.exitCode, said).toBe(exitCode);
  return said;
}

withFlux("runs on Flux", () => {
  afterEach(emptyQueue);

  schedulerRuns("Flux", () => ({
    provider: PROVIDER,
    full: { provider: { exclusive: true }, fit: 3 },
    project(files) {
      const dir = tempDir(files);
      return { dir, blockyard: (args, options) => runCli(args, dir, options) };
    },
    jobs: liveJobs,
    remove: (id) => flux("cancel", id),
    async other() {
      const { uri, stop } = await startInstance(1);
      onTestFinished(async () => void (await stop()));
      return { FLUX_URI: uri };
    },
  }));

  test("what init writes passes plan --check and runs", async () => {
    const dir = tempDir();
    expect((await runCli(["init", "run.yaml"], dir)).stdout).toContain("for flux");
    expect(await runCli(["plan", "run.yaml", "--check"], dir)).toMatchObject({ exitCode: 0 });
    const env = { XDG_CONFIG_HOME: dir };
    expect((await runCli(["init", "--executors", "site"], dir, { env })).stdout).toContain("for flux");
    expect(await runCli(["exec", "--executors", "site", "printenv FLUX_URI"], dir, { env })).toMatchObject({
      exitCode: 0,
      stdout: expect.stringMatching(/^local:/),
    });
  });

  test("ranks get their words intact, and a one-process task sees nothing of the managers' job", async () => {
    const dir = projectOf(PAIR, {
      ranks: {
        run: ["bash", "-c", 'echo "$$PMI_RANK $$PMI_SIZE $$1" >>ranks.log', "-", "{{id}}\t$$x"],
        resources: { processes: 2 },
      },
      alone: { run: 'echo "${FLUX_JOB_ID-no} ${FLUX_TASK_RANK-no} ${PMI_FD-no}" >alone.log' },
    });
    await run(dir);
    expect(linesOf(dir, "ranks.log").sort()).toEqual(["0 2 {{id}}\t$x", "1 2 {{id}}\t$x"]);
    expect(linesOf(dir, "alone.log")).toEqual(["no no no"]);
  });

  test("a rank's failure ends the others, and its words are reported", async () => {
    const command = "if ((BLOCKYARD_RANK)); then echo 'cannot open mesh.dat' >&2; exit 5; fi; exec sleep 600";
    const dir = projectOf(PAIR, { solve: { run: ["bash", "-c", command], resources: { processes: 2 } } });
    const said = await run(dir, 1);
    expect(said).toContain("cannot open mesh.dat");
    expect(said).toMatch(/code 5/);
    expect(said).not.toContain("job.exception");
  });

  test("ranks end when their launcher is killed", async () => {
    const rank = 'trap "" TERM; echo $$ >>began.log; exec sleep 600';
    const script = `"$BLOCKYARD_LAUNCH" env -i bash -c '${rank}' & echo $! >launcher; until [[ -e go ]]; do sleep 0.1; done`;
    const dir = projectOf(PAIR, { solve: { run: script, resources: { processes: 2, launch: "manual" } } });
    const running = run(dir);
    await untilBegun(dir, 2);
    process.kill(Number(readFileSync(join(dir, "launcher"), "utf8")), "SIGKILL");
    await expect.poll(() => linesOf(dir, "began.log").map(Number).filter(isAlive)).toEqual([]);
    writeFiles(dir, { go: "" });
    await running;
  });

  test("--signal warns each task once, on every node", async () => {
    const provider = { ...PAIR, walltime: "10m", scheduler_options: ["--signal=USR1@560s"] };
    const wait = "until [[ -e warned-$n ]]; do sleep 0.1; done; sleep 1";
    const dir = projectOf(provider, {
      work: { run: `trap 'echo once >>warned-$n' USR1; ${wait}`, matrix: { n: [1, 2] } },
    });
    await run(dir);
    expect([linesOf(dir, "warned-1"), linesOf(dir, "warned-2")]).toEqual([["once"], ["once"]]);
  });

  test("a request that only Flux knows to be impossible ends the run, in Flux's words", async () => {
    const dir = projectOf(
      { ...PROVIDER, scheduler_options: ["--requires=no-such-property"] },
      { work: { run: "true" } },
    );
    const { exitCode, stderr } = await runCli(["run", "run.yaml"], dir);
    expect(exitCode).not.toBe(0);
    expect(stderr).toContain("unsatisfiable");
  });

  test("an allocation is the nodes of the batch job that the run is in", async () => {
    const ranks = { run: 'echo "$PMI_SIZE $FLUX_ENCLOSING_ID" >>ranks.log', resources: { processes: 2 } };
    const dir = projectOf({ type: "allocation" }, { ranks });
    const batch = [
      "batch",
      "-N2",
      "-n2",
      "-t10m",
      "--output=job.log",
      "--wrap",
      process.execPath,
      cliPath,
      "run",
      "run.yaml",
    ];
    const { stdout: id } = await execa("flux", batch, { cwd: dir, env: { FLUX_F58_FORCE_ASCII: "1" } });
    const { exitCode } = await execa("flux", ["job", "status", id], { reject: false });
    expect(exitCode, linesOf(dir, "job.log").join("\n")).toBe(0);
    expect(linesOf(dir, "ranks.log")).toEqual([`2 ${id}`, `2 ${id}`]);
  });

  test("discoverAllocation lists the instance's one machine once", async () => {
    const source = 'import { discoverAllocation } from "blockyard"; console.log((await discoverAllocation()).length);';
    expect(await runProgram(source, tempDir())).toMatchObject({ exitCode: 0, stdout: "1" });
  });
});
