import { existsSync, readFileSync, symlinkSync } from "node:fs";
import { dirname, join } from "node:path";
import { describe, expect, test } from "vitest";
import { standInPbs } from "../packages/providers-pbs/test/stand-in.js";
import { LIBRARY_PATH_TASKS, LOAD_OLD_LIBRARY, OLD_LIBRARY, runFile, SPAWNING_CALL } from "./environment-files.js";
import { expectNoProcesses, processesOf, runCli, runProgram, tempDir, writeFiles } from "./helpers.js";
import { hasSshClient, sshServer } from "./ssh-server.js";

const LOCAL = { type: "local", cores_per_node: 2 };

function project(provider: object, tasks: object, files: Record<string, string> = {}) {
  const dir = tempDir({ "run.json": runFile({ ...LOCAL, ...provider }, tasks), ...files });
  const run = (env: Record<string, string> = {}, cwd = dir) =>
    runCli(["run", "run.json"], cwd, { env: { HOME: dir, ...env } });
  const succeed = async (...args: Parameters<typeof run>): Promise<void> => {
    const { exitCode, stderr } = await run(...args);
    expect(exitCode, stderr).toBe(0);
  };
  return { dir, run, succeed, read: (name: string): string => readFileSync(join(dir, name), "utf8").trim() };
}

describe("the login profile", () => {
  test("displaces neither the active environment nor the working folder, and worker_init has the last word", async () => {
    const tasks = { t: { run: 'echo $(tool) $(site) $(newer) "$CONDA_PREFIX $GDAL_DATA $PYTHONPATH" >out' } };
    const programs = ["env/tool", "env/newer", "base/tool", "base/site", "init/newer"];
    const here = project({ worker_init: ". ./setup.sh" }, tasks, {
      ...Object.fromEntries(programs.map((path) => [path, `#!/bin/sh\necho ${path}`])),
      "setup.sh": "PATH=$PWD/init:$PATH",
      ".bash_profile": "export PATH=~/base:/usr/bin:/bin CONDA_PREFIX=/base PYTHONPATH=/site; unset GDAL_DATA; cd /",
    });
    const active = { CONDA_PREFIX: "/bio", GDAL_DATA: "/bio/gdal", PYTHONPATH: "/my lib" };
    await here.succeed({ PATH: `${here.dir}/env:${process.env.PATH}`, ...active });
    expect(here.read("out")).toBe("env/tool base/site init/newer /bio /bio/gdal /my lib");
  });

  test.each(["exit", "exec sh"])("is named when it ends the job with %s", async (line) => {
    const { exitCode, stderr } = await project(
      { worker_init: "true" },
      { t: { run: "true" } },
      { ".bash_profile": line },
    ).run();
    expect([exitCode, stderr]).toEqual([1, expect.stringContaining("did not get past the login profile")]);
  });

  test("is not blamed for what worker_init does", async () => {
    const { stderr } = await project({ worker_init: "false" }, { t: { run: "true" } }).run();
    expect(stderr).toContain("worker_init failed");
    expect(stderr).not.toContain("login profile");
  });
});

test("thread counts are the task's cores, unless its env or init sets them", async () => {
  const report = "echo $OMP_NUM_THREADS $MKL_NUM_THREADS $NUMBA_NUM_THREADS ${OPENBLAS_NUM_THREADS-follows}";
  const mpi = { processes: 1, threads_per_process: 2 };
  const wrapper = ["./container"];
  const init = "export MKL_NUM_THREADS=5 OMP_NUM_THREADS=6";
  const cases = {
    plain: [{}, "1 1 1"],
    two: [{ resources: { cores: 2 } }, "2 2 2"],
    env: [{ env: { MKL_NUM_THREADS: 3 } }, "1 3 1"],
    init: [{ init }, "6 5 1"],
    container: [{ wrapper }, "1 1 1"],
    container_init: [{ wrapper, init }, "6 5 1"],
    rank: [{ resources: mpi }, "2 2 2"],
    rank_init: [{ resources: mpi, init }, "6 5 2"],
    rank_container: [{ resources: mpi, wrapper, env: { MKL_NUM_THREADS: 3 } }, "2 3 2"],
  } as const;
  const tasks = Object.entries(cases).map(([name, [keys]]) => [name, { run: report, stdout: `${name}.out`, ...keys }]);
  const call = { call: "./call.mjs#spawns", matrix: { name: ["MKL_NUM_THREADS"] } };
  // Like PBS's, this launcher has its own idea of the count.
  const provider = { mpi: { template: "env PMI_RANK=0 OMP_NUM_THREADS=64" } };
  const here = project(
    provider,
    { ...Object.fromEntries(tasks), call },
    {
      ...SPAWNING_CALL,
      container: '#!/bin/sh\nexec env -i $(env | sed -n "s/^APPTAINERENV_\\([A-Z_]*THREADS\\)/\\1/p") "$@"',
    },
  );
  await here.succeed({ MKL_NUM_THREADS: "16", NUMBA_NUM_THREADS: "16" });
  for (const [name, [, counts]] of Object.entries(cases))
    expect(here.read(`${name}.out`), name).toBe(`${counts} follows`);
  expect(here.read("call.out")).toBe("1");
});

describe("libraries and options that would stop our Node", () => {
  const files = { ...OLD_LIBRARY, ...SPAWNING_CALL };

  test("reach commands, and the programs that a call starts", async () => {
    const here = project({ worker_init: LOAD_OLD_LIBRARY }, LIBRARY_PATH_TASKS, files);
    await here.succeed();
    expect(here.read("command.out")).toBe(`${here.dir}/old --no-such-option`);
    expect(here.read("call.out")).toBe(`${here.dir}/old`);
  });

  test("reach the tasks of a PBS job of two nodes", async () => {
    standInPbs();
    const pbs = { type: "pbs", address: "127.0.0.1", nodes_per_block: 2, poll_interval: "500ms" };
    // The stand-in's pbsdsh is a Node program too.
    const spared = 'pbsdsh() { LD_LIBRARY_PATH= NODE_OPTIONS= command pbsdsh "$@"; }';
    const here = project({ ...pbs, worker_init: `${LOAD_OLD_LIBRARY}; ${spared}` }, LIBRARY_PATH_TASKS, files);
    await here.succeed();
    expect(here.read("call.out")).toBe(`${here.dir}/old`);
  });

  test("do not stop the cleaning up after a killed manager", async () => {
    const run = "setsid sleep 601 & touch begun; wait";
    const here = project({ worker_init: LOAD_OLD_LIBRARY }, { t: { run, max_node_losses: 0 } }, files);
    const running = here.run();
    await expect.poll(() => existsSync(join(here.dir, "begun"))).toBe(true);
    const managers = processesOf(here.dir).filter(({ command }) => /manager-\w+\.mjs --run-dir/.test(command));
    expect(managers).toHaveLength(1);
    for (const { pid } of managers) process.kill(pid, "SIGKILL");
    await running;
    await expectNoProcesses(here.dir);
  });

  test("those that would not still apply to a call itself", async () => {
    const call = { "call.mjs": "export const collects = () => gc();" };
    const tasks = { t: { call: "./call.mjs#collects" } };
    await project({ worker_init: "export NODE_OPTIONS=--expose-gc" }, tasks, call).succeed();
  });

  test.skipIf(!hasSshClient).each([[[]], [["--detach"]]])(
    "may come from a login profile over SSH %j",
    async (flags) => {
      const { home, configFile } = await sshServer();
      const profile = `PATH=${dirname(process.execPath)}:$PATH\n${LOAD_OLD_LIBRARY}`;
      writeFiles(home, { ...OLD_LIBRARY, ".bash_profile": profile });
      const ssh = { host: "far", config_file: configFile, workdir: "~/work" };
      const { dir } = project({ ssh }, LIBRARY_PATH_TASKS, files);
      const { exitCode, stderr } = await runCli(["run", "run.json", ...flags], dir);
      expect(exitCode, stderr).toBe(0);
      await expect.poll(() => readFileSync(join(home, "work/call.out"), "utf8")).toBe(`${home}/old\n`);
      await expectNoProcesses(home);
    },
  );
});

test("tasks know a working folder that is a link by the user's path, and it is still the same run", async () => {
  const here = project({}, { t: { run: "pwd >>out" } });
  const link = join(tempDir(), "link");
  symlinkSync(here.dir, link);
  await here.succeed({ PWD: link }, link);
  await here.succeed({ PWD: here.dir });
  expect(here.read("out")).toBe(link);
});

describe("shell options", () => {
  const files = { "setup.sh": 'X="$NOT_SET"', "list.txt": ". ./setup.sh && echo line >line.out" };

  test("a failure for an unset variable names the key, and what init leaves set hides nothing", async () => {
    const tasks = { t: { commands: "list.txt", init: "set +u" }, e: { run: "false; touch on", init: "set +e" } };
    const here = project({}, tasks, files);
    // The summary has every failure. The log leaves the last ones to it.
    expect((await here.run()).stdout).toContain('shell_options: "+u"');
    expect(existsSync(join(here.dir, "on"))).toBe(false);
  });

  test("hold for a list of commands, under a wrapper and on MPI ranks, and only for their own task", async () => {
    const [run, shell_options] = ['echo "$-$not_set"', "+u -f"];
    const tasks = {
      line: { commands: "list.txt", shell_options },
      wrapped: { run, shell_options, wrapper: ["env"], stdout: "wrapped.out" },
      rank: { run: `${run} >rank.out`, shell_options, resources: { processes: 1 } },
      manual: { run: `${run} >manual.out`, shell_options, resources: { processes: 1, launch: "manual" } },
      other: { run: "echo $- >other.out", needs: "line" },
    };
    const here = project({ cores_per_node: 1, mpi: { template: "env PMI_RANK=0" } }, tasks, files);
    await here.succeed();
    expect(here.read("line.out")).toBe("line");
    for (const name of ["wrapped", "rank", "manual"]) expect(here.read(`${name}.out`)).toMatch(/^ef[^u]*$/);
    expect(here.read("other.out")).toContain("u");
  });

  test("exec takes them, and refuses what is no option, or has no shell", async () => {
    const program = `import { start } from "blockyard";
      const yard = await start();
      console.log((await yard.exec("false | true; false; echo on", { shellOptions: "+e +o pipefail" })).stdout.trim());
      for (const [command, shellOptions] of [["true", "+u; id"], ["true", "-n"], [["true"], "+u"]])
        console.log(await yard.exec(command, { shellOptions }).catch(({ code }) => code));
      await yard.close();`;
    const { stdout } = await runProgram(program, tempDir());
    expect(stdout.split("\n")).toEqual(["on", "INVALID_TASK", "INVALID_TASK", "INVALID_TASK"]);
  });
});
