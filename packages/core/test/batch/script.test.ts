import { join } from "node:path";
import { execa } from "execa";
import { expect, test } from "vitest";
import { tempDir } from "../../../../tests/helpers.js";
import { jobScript } from "../../src/batch/script.js";

function run(workerInit: string, profile = "", active = {}) {
  const workDir = tempDir();
  const job = { workDir, logPath: join(workDir, "job.log") };
  const script = jobScript({ job, workerInit, walltimeMs: 60_000, launch: ["launcher"] });
  const dir = tempDir({
    "job.sh": script,
    ".bash_profile": profile,
    "bin/launcher": '#!/bin/sh\necho "started $SEEN"',
  });
  const env = { HOME: dir, PATH: `${dir}/bin:/usr/bin:/bin`, ...active };
  return execa(join(dir, "job.sh"), { env, extendEnv: false, stdin: "ignore", reject: false });
}

test("worker_init has the login shell's functions, and a profile that resets PATH does not lose the launcher", async () => {
  const result = await run("module load psi4", 'PATH=/usr/bin:/bin; module() { export SEEN="$2"; }');
  expect(result.stdout).toMatch(/started psi4$/);
});

test.each([
  ["Windows line ends", "export SEEN=a\r\nSEEN+=b\r\n"],
  ["its own here-document, named like ours", "export SEEN=$(cat <<WORKER_INIT\nab\nWORKER_INIT\n)"],
  ["a command that reads its input", "cat\nexport SEEN=ab"],
  ["strict options of its own", "set -u\nexport SEEN=ab"],
])("worker_init may have %s", async (_, workerInit) => {
  expect((await run(workerInit)).stdout).toMatch(/started ab$/);
});

test.each([
  [{ VIRTUAL_ENV: "/venv" }, "none none"],
  [{ CONDA_PREFIX: "/conda", PYTHONPATH: "/mine" }, "/mine none"],
  [{ PYTHONPATH: "/mine" }, "/mine:/site /old"],
])("the profile's PYTHONPATH and PYTHONHOME do not displace an active environment: %j", async (active, seen) => {
  const workerInit = 'export SEEN="${PYTHONPATH-none} ${PYTHONHOME-none}"';
  const { stdout } = await run(workerInit, "export PYTHONPATH=/site PYTHONHOME=/old", active);
  expect(stdout.split("started ")[1]).toBe(seen);
});

test("a failure names the command and starts nothing", async () => {
  const result = await run("test -d /no/such/folder\necho carried on");
  expect(result.exitCode).toBe(1);
  expect(result.stderr).toContain("worker_init failed with exit code 1 at: test -d /no/such/folder");
  expect(result.stdout).not.toMatch(/carried on|started/);
});

test.each([
  ["inside a function", "activate() { test -d /no/env; :; }\nactivate", "test -d /no/env"],
  ["in a closing && list", "export A=1\ntest -d /no/env && export B=1", "its last line"],
])("a failure %s is named, and nothing else is said", async (_, workerInit, at) => {
  const { exitCode, stderr } = await run(workerInit);
  expect(exitCode).toBe(1);
  expect(stderr.slice(stderr.indexOf("worker_init"))).toBe(`worker_init failed with exit code 1 at: ${at}`);
});

test("a failure that a function or a substitution puts up with is not reported", async () => {
  const { stdout, stderr } = await run("load() { set +e; false; set -e; }\nload\nexport SEEN=$(false; echo ab)");
  expect(stdout).toMatch(/started ab$/);
  expect(stderr).not.toContain("worker_init");
});

test("an unclosed quote fails without swallowing the rest of the script", async () => {
  const result = await run("echo 'oops");
  expect(result).toMatchObject({ failed: true, stderr: expect.stringContaining("unexpected EOF") });
  expect(result.stdout).not.toMatch(/launcher|started/);
});
