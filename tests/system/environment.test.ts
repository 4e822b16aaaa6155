import { describe, expect, test } from "vitest";
import { LIBRARY_PATH_TASKS, LOAD_OLD_LIBRARY, OLD_LIBRARY, runFile, SPAWNING_CALL } from "../environment-files.js";
import { asRoot, type Project, project, type Running, userPath } from "./helpers.js";

const SLURM = { type: "slurm", poll_interval: "300ms", cores_per_node: 1 };

/** Runs the run file after the shell text `before`, with the project as the home whose profile is read. */
function runAfter(here: Project, before: string): Running {
  return here.run(["bash", "-c", `export HOME=$PWD; ${before}; exec blockyard run run.json`]);
}

async function succeeds(running: Running): Promise<void> {
  const { exitCode, stderr } = await running;
  expect(exitCode, stderr).toBe(0);
}

test("the active environment and the working folder survive the login profile", async () => {
  const here = project({
    "run.json": runFile({ ...SLURM, worker_init: ". ./setup.sh" }, { t: { run: "echo $(whoami) $SET_UP >out" } }),
    "env/whoami": "#!/bin/sh\necho environment",
    "setup.sh": "export SET_UP=yes",
    ".bash_profile": "cd /",
  });
  await succeeds(runAfter(here, "PATH=$PWD/env:$PATH"));
  expect(here.read("out")).toBe("environment yes\n");
});

test("an allocation's tasks keep the active environment, and alone get the old library", async () => {
  const tasks = { t: { run: "echo $(whoami) $LD_LIBRARY_PATH >out" } };
  const here = project({
    "run.json": runFile({ type: "allocation", worker_init: LOAD_OLD_LIBRARY }, tasks),
    "env/whoami": "#!/bin/sh\necho environment",
    ".bash_profile": "cd /",
    ...OLD_LIBRARY,
  });
  const script = "export HOME=$PWD PATH=$PWD/env:$PATH; exec salloc --nodes=2 blockyard run run.json";
  await succeeds(here.run(["bash", "-c", script]));
  expect(here.read("out")).toBe(`environment ${here.dir}/old\n`);
});

test("a login profile that becomes another shell is named", async () => {
  const here = project({
    "run.json": runFile({ ...SLURM, worker_init: "true" }, { t: { run: "true" } }),
    ".bash_profile": "exec sh",
  });
  expect((await runAfter(here, "true")).stderr).toContain("did not get past the login profile");
});

test("a library that would stop our Node reaches only the tasks", async () => {
  const provider = { ...SLURM, nodes_per_block: 2, worker_init: LOAD_OLD_LIBRARY };
  const here = project({ "run.json": runFile(provider, LIBRARY_PATH_TASKS), ...OLD_LIBRARY, ...SPAWNING_CALL });
  await succeeds(runAfter(here, "true"));
  expect(here.read("command.out")).toBe(`${here.dir}/old --no-such-option\n`);
  expect(here.read("call.out")).toBe(`${here.dir}/old\n`);
});

// Each host has a /dev/shm of its own, and the mounts of one command on the login host vanish with it.
describe("a working folder", () => {
  const tasks = { command: { run: "pwd >out" }, call: { call: "./call.mjs#spawns", matrix: { name: ["PWD"] } } };
  const files = { "run.json": runFile(SLURM, tasks), ...SPAWNING_CALL };

  test("that is a link to a place that only the login host has is used as the user sees it", async () => {
    const here = project(Object.fromEntries(Object.entries(files).map(([name, text]) => [`work/${name}`, text])));
    const script = `mkdir /dev/shm/real; mount --bind "$1/work" /dev/shm/real
      mount -t tmpfs none "$1"; ln -s /dev/shm/real "$1/work"; cd "$1/work"
      exec runuser -u hpc -- env PATH="$2" blockyard run run.json`;
    await succeeds(asRoot("login", ["bash", "-ec", script, "bash", here.dir, userPath]));
    expect([here.read("work/out"), here.read("work/call.out")]).toEqual(Array(2).fill(`${here.dir}/work\n`));
  });

  test("that is reached through a link that the nodes lack is used by its real path", async () => {
    const here = project(files);
    // Slurm cannot make the log's folder under /run, so the script never starts.
    const script = 'ln -s "$1" /run/link; cd /run/link; exec runuser -u hpc -- env PATH="$2" blockyard run run.json';
    await succeeds(asRoot("login", ["bash", "-ec", script, "bash", here.dir, userPath]));
    expect([here.read("out"), here.read("call.out")]).toEqual(Array(2).fill(`${here.dir}\n`));
  });

  test("that the nodes lack is said to be missing", async () => {
    const { stderr } = await runAfter(project(files), "cp -r . /dev/shm/work; cd /dev/shm/work");
    expect(stderr).toMatch(/does not have the folder \/dev\/shm\/work\/.*Work in a folder that the nodes share/);
  });
});
