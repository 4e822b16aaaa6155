import { execFileSync } from "node:child_process";
import { chmodSync, existsSync, readdirSync, readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { WHOLE } from "@blockyard/core/resources";
import fc from "fast-check";
import { expect, test } from "vitest";
import { isAlive, tempDir } from "../../../tests/helpers.js";
import { ScriptedCoordinator } from "./scripted-coordinator.js";

const { start } = ScriptedCoordinator;
const MIB = 2 ** 20;

test("a string runs in a strict bash, and a list with no shell reading it", async () => {
  const c = await start();
  const output = async (command: string | string[]) => (await c.run({ command })).output;
  expect(await output("echo out; echo err >&2")).toEqual({ exitCode: 0, stdout: "out\n", stderr: "err\n" });
  expect(await output(["printf", "%s|", "$HOME", "", "a b", "*", "-n"])).toMatchObject({ stdout: "$HOME||a b|*|-n|" });
  expect(await output("false; echo on")).toMatchObject({ exitCode: 1, stdout: "" });
  expect(await output("false | true")).toMatchObject({ exitCode: 1 });
  expect((await output("echo $nothing"))?.stderr).toContain("nothing: unbound variable");
  expect(await output("cat; echo $#")).toMatchObject({ exitCode: 0, stdout: "0\n" });
  expect(await output("trap 'echo bye' EXIT; exit 4")).toMatchObject({ exitCode: 4, stdout: "bye\n" });
  expect((await output("echo 1 >&2; echo 2 >/dev/stderr; echo 3 >/dev/stderr"))?.stderr).toBe("1\n2\n3\n");
  expect(await output(["no-such-program"])).toMatchObject({
    exitCode: 127,
    stderr: expect.stringMatching(/no-such-program.*not found/),
  });
  expect(await output("if then")).toMatchObject({ stderr: expect.stringContaining("syntax error") });
  const killed = await c.run({ command: "kill -KILL $$" });
  expect(killed.failure).toEqual({ code: "COMMAND_FAILED", message: "The command was killed by SIGKILL" });
  expect((await c.run({ command: "kill $$" })).failure?.code).toBe("COMMAND_FAILED");
});

test("a task sees its name, attempt and slot, and no state of the task before", async () => {
  const c = await start({ env: { ROCR_VISIBLE_DEVICES: "0,1" } });
  const gpus = [{ id: "1", shares: WHOLE }];
  const dirty = "export LEFT=1; cd /; umask 777; f() { :; }";
  await c.run({ command: dirty, surroundings: { env: { given: "1" } } }, c.lane(0, { gpus, memoryMb: 100 }));
  const names = ["TASK", "ATTEMPT", "BLOCK", "NODE", "CORES", "MEMORY_MB", "GPUS"].map((name) => `$BLOCKYARD_${name}`);
  const command = `echo ${names.join(" ")} $CUDA_VISIBLE_DEVICES \${LEFT-}\${given-}\${ROCR_VISIBLE_DEVICES-} "$PWD"`;
  const { output } = await c.run({ name: "fit", number: 3, work: { command } }, c.lane(0, { gpus, memoryMb: 300 }));
  expect(output?.stdout).toBe(`fit 3 b1 n1 1 300 1 1 ${c.dir}\n`);
});

test("any text reaches a command as that text", async () => {
  const c = await start();
  const nasty = ["$(touch hit)", "`touch hit`", 'a"; b', "x[$(touch hit)]", "(a $(touch hit))", "\\", "\n \n", "é😀"];
  const random = fc.sample(fc.string({ unit: "binary" }), { seed: 7, numRuns: 60 }).filter((s) => !s.includes("\0"));
  const init = "declare -i count other; declare -a list; declare -n link=other 2>/dev/null || true";
  for (const value of [...nasty, "\x01\x7f", ...random]) {
    const command = ["sh", "-c", 'printf "%s|" "$count" "$list" "$1"', "sh", value];
    const env = { count: value, list: value };
    // A folder makes it take a subshell.
    for (const cwd of [undefined, "."]) {
      const { output } = await c.run({ command, init, surroundings: { env, cwd } });
      expect(output?.stdout).toBe(`${value}|`.repeat(3));
    }
    const plain = 'env printf "%s|" "$count" "${list}" "$link"';
    const { output } = await c.run({ command: plain, init, surroundings: { env: { ...env, link: value } } });
    expect(output?.stdout).toBe(`${value}|`.repeat(3));
  }
  expect(existsSync(join(c.dir, "hit"))).toBe(false);
});

test.each([
  undefined,
  "shopt -s failglob",
  "shopt -s expand_aliases; alias env='cd /; env'",
  "shopt -s nocasematch",
  "env() { cd /; }",
  "readonly word=fixed",
  "export word=inherited",
  "export SHELLOPTS",
  "set -T; trap 'echo returned' RETURN",
])("a lone command does the same with a subshell and without, and leaves no trace, after init %j", async (init) => {
  const files = { "in.txt": "read\n", lax: "false; echo went on", strict: "set -e; false; echo went on" };
  const c = await start({ files });
  chmodSync(join(c.dir, "strict"), 0o755);
  const scripts = [
    'env printf "[%s]" $word "$word" \'$word\' pre${word}post',
    "bash lax",
    "./strict",
    "env printf %s none*",
    "printenv word",
    'ls "$word"',
    "env true; cd /",
    "cat in.txt > $word",
    "cat $unset",
    "cat ${left:=1}",
    'cat "unclosed',
    "./missing",
    "./in.txt",
    "cd /",
    "exit 3",
  ];
  const state = { command: 'pwd; echo "${word-}" "${left-}"; printenv word || true', init };
  const before = (await c.run(state)).output;
  for (const command of scripts) {
    const endIn = async (cwd?: string) => {
      const { output, failure } = await c.run({ command, init, surroundings: { env: { word: "a b" }, cwd } });
      // Bash begins a message with where it thinks that it is.
      return { ...output, failure, stderr: output?.stderr.replace(/^(bash|environment|main): (line \d+: )?/gm, "") };
    };
    expect(await endIn(), command).toEqual(await endIn("."));
  }
  expect((await c.run(state)).output).toEqual(before);
});

test("a folder that one task removes is made again for the next", async () => {
  const c = await start();
  for (const command of ["rm -r logs", ["rm", "-r", "logs"], "echo kept"]) {
    expect((await c.run({ command, surroundings: { stdout: "logs/out" } })).failure).toBeUndefined();
  }
  expect(readFileSync(join(c.dir, "logs/out"), "utf8")).toBe("kept\n");
});

test("what no process could be given fails alone, with the cause", async () => {
  const c = await start();
  const ids = c.submit([
    { command: "true", surroundings: { env: { "a[$(x)]": "1" } } },
    { command: "true", surroundings: { env: { __by_text: "touch hit" } } },
    { command: ["echo", "a\0b"] },
    { command: [] },
    { command: ["echo", "x".repeat(3 * MIB)] },
    { command: "true", surroundings: { stdout: "key/out" } },
    { command: "true" },
  ]);
  const invalid = Array(4).fill("INVALID_TASK");
  expect(await c.summary(ids)).toEqual([...invalid, "PAYLOAD_TOO_LARGE", "TASK_FAILED", undefined]);
});

test("each task runs its own script or program, whatever the shell was last given or was refused", async () => {
  const c = await start();
  const refused = { command: "echo b", surroundings: { env: { "1x": "" } } };
  const same = [{ command: "pwd" }, { command: ["pwd"] }, { command: ["echo", "c"] }, { command: ["echo", "d"] }];
  const ids = c.submit([{ command: "echo a" }, { command: "echo a" }, refused, { command: "echo b" }, ...same]);
  const outputs = await Promise.all(ids.map(async (id) => (await c.result(id)).output?.stdout.trim()));
  expect(outputs).toEqual(["a", "a", undefined, "b", c.dir, c.dir, "c", "d"]);
});

test("a script that the shell holds already still counts towards the limit on size", async () => {
  const c = await start();
  const command = `: ${"x".repeat(1000)}`;
  const ids = c.submit([{ command }, { command, surroundings: { env: { data: "x".repeat(2 * MIB - 500) } } }]);
  expect(await c.summary(ids)).toEqual([undefined, "PAYLOAD_TOO_LARGE"]);
});

test("a script splits words as bash does, or as its init has said", async () => {
  const c = await start();
  const command = 'text="a b\tc\nd,e"; env printf "%s|" $text';
  for (const init of [undefined, "unset IFS"]) {
    expect((await c.run({ command, init })).output?.stdout).toBe("a|b|c|d,e|");
  }
  const init = "export IFS=,; readonly IFS";
  expect((await c.run({ command, init })).output?.stdout).toBe("a b\tc\nd|e|");
  expect((await c.run({ command: ["printenv", "IFS"], init })).output?.stdout).toBe(",\n");
});

test("a task's REPLY is its own, and never the warm shell's", async () => {
  const c = await start({ env: { REPLY: "inherited" } });
  const given = await c.run({ command: ["printenv", "REPLY"], surroundings: { env: { REPLY: "s" } } });
  expect(given.output?.stdout).toBe("s\n");
  expect((await c.run({ command: ["printenv", "REPLY"] })).output?.stdout).toBe("");
});

test("a warm shell outlasts the TMOUT of a site's profile", async () => {
  const c = await start({ env: { TMOUT: "1" } });
  const work = { command: "true", init: "echo x >> inits" };
  await c.run(work);
  await sleep(1500);
  await c.run(work);
  expect(readFileSync(join(c.dir, "inits"), "utf8")).toBe("x\n");
});

test("init runs once per shell, without -u, and its functions and variables reach the tasks", async () => {
  const c = await start();
  const init = 'echo $unset noise; echo x >> inits; export TOOL=psi; greet() { echo "hi $1"; }; cd /; IFS=x; set -u';
  for (const command of ["greet $TOOL", ["sh", "-c", "echo hi $TOOL"], "test -f inits; greet psi"]) {
    expect((await c.run({ command, init })).output).toEqual({ exitCode: 0, stdout: "hi psi\n", stderr: "" });
    expect((await c.run({ command: "echo ${TOOL-none}" })).output?.stdout).toBe("none\n");
  }
  expect(readFileSync(join(c.dir, "inits"), "utf8")).toBe("x\n");
});

test("init can use module and conda, though the job exports neither function", async () => {
  const files = {
    "lmod/init/bash": 'module() { export PATH="$PWD/$2/bin:$PATH"; }',
    "miniforge/bin/conda": `#!/bin/sh\n[ "$*" = "shell.bash hook" ] && echo 'conda() { export ACTIVE=$2; }'`,
  };
  const c = await start({ files, env: { MODULESHOME: "lmod", CONDA_EXE: "" } });
  const { output } = await c.run({ command: "echo $ACTIVE", init: "module load miniforge\nconda activate bio" });
  expect(output).toEqual({ exitCode: 0, stdout: "bio\n", stderr: "" });
});

test("a failing init fails the task with its own words, and is tried again for the next", async () => {
  const c = await start();
  const work = { command: "echo ran", init: "echo no module >&2\ntest -e ready\ntrue" };
  expect(await c.run(work)).toMatchObject({
    failure: { code: "COMMAND_FAILED", message: "The task's init exited with code 1" },
    output: { stdout: "", stderr: "no module\n" },
  });
  await c.run({ command: "touch ready" });
  expect((await c.run(work)).output?.stdout).toBe("ran\n");
});

test.each([
  ["yes | head -1", 141],
  ["exit 147", 147],
])("an init that ends as %j does is not taken for a worker that was signalled", async (init, code) => {
  const c = await start();
  const message = `The task's init exited with code ${code}`;
  expect((await c.run({ command: "true", init })).failure).toEqual({ code: "COMMAND_FAILED", message });
});

test("what init does to its own process reaches the tasks", async () => {
  const c = await start();
  for (const command of ["ulimit -n", ["sh", "-c", "ulimit -n"]]) {
    expect((await c.run({ command, init: "prlimit --pid $$ --nofile=222" })).output?.stdout).toBe("222\n");
  }
});

test("what init opens as its input is not the tasks'", async () => {
  const c = await start({ files: { settings: "a\nb\n" } });
  for (const command of ["cat", ["cat"]]) {
    expect((await c.run({ command, init: "exec <settings; read -r first" })).output?.stdout).toBe("");
  }
});

test.each([
  ["the loop", "$PPID"],
  ["the shell around it", "$(ps -o ppid= $PPID)"],
])("a signal that reaches %s first is reported as the worker's", async (_, pid) => {
  const c = await start();
  const saving = `trap 'echo saved; exit 0' TERM; kill ${pid}; while :; do sleep 0.02; done`;
  const lost = await c.run({ command: ["sh", "-c", saving] });
  expect([lost.failure?.code, lost.output?.stdout]).toEqual(["WORKER_CRASHED", "saved\n"]);
  expect(lost.failure?.message).toContain("SIGTERM while its job went on");
  const killed = await c.run({ command: ["sh", "-c", `kill -KILL ${pid}; sleep 600`] });
  expect(killed.failure).toEqual({ code: "WORKER_CRASHED", message: "The worker was killed by SIGKILL" });
});

test("a server that init starts lasts as long as the shell", async () => {
  const c = await start();
  const work = { command: "kill -0 $server; echo $server", init: "sleep 600 & server=$!" };
  const pid = Number((await c.run(work)).output?.stdout);
  expect(Number((await c.run(work)).output?.stdout)).toBe(pid);
  c.send({ type: "shutdown" });
  expect(await c.exited).toBe(0);
  expect(isAlive(pid)).toBe(false);
});

test("output files are written live and anew, in folders made for them", async () => {
  const c = await start();
  const surroundings = { cwd: "a/b", stdout: "logs/out", stderr: "logs/deep/err" };
  const command = "pwd; until [ -e go ]; do sleep 0.02; done; echo broke >&2; exit 3";
  const [id] = c.submit([{ command, surroundings }]);
  await expect.poll(() => readFileSync(join(c.dir, "logs/out"), "utf8")).toBe(`${c.dir}/a/b\n`);
  await c.run({ command: "touch a/b/go" });
  expect((await c.result(id)).output).toMatchObject({ exitCode: 3, stdout: "", stderr: "broke\n" });
  await c.run({ command: "echo 1; echo 2 >&2; echo 3", surroundings: { stdout: "logs/out", stderr: "./logs/out" } });
  expect(readFileSync(join(c.dir, "logs/out"), "utf8")).toBe("1\n2\n3\n");
});

test("output returns up to 1 MiB, and more is kept whole in a file", async () => {
  const c = await start();
  const exact = await c.run({ command: `head -c ${MIB} /dev/zero` });
  expect([exact.output?.stdout.length, exact.output?.stdoutFile]).toEqual([MIB, undefined]);
  expect(existsSync(join(c.dir, "overflow"))).toBe(false);
  const [flood, next] = c.submit([{ command: "seq 2000000; seq 2000000 >&2" }, { command: "echo next" }]);
  const { output } = await c.result(flood);
  const whole = `${Array.from({ length: 2_000_000 }, (_, i) => i + 1).join("\n")}\n`;
  expect(output?.stdout === whole.slice(0, MIB) && output.stderr === whole.slice(-MIB)).toBe(true);
  expect(readFileSync(output?.stdoutFile as string, "utf8") === whole).toBe(true);
  expect(statSync(output?.stderrFile as string).size).toBe(whole.length);
  expect((await c.result(next)).output).toEqual({ exitCode: 0, stdout: "next\n", stderr: "" });
});

test("a command's files are there while it runs, and nothing is left of them or in TMPDIR", async () => {
  const c = new ScriptedCoordinator({ files: { "tmp/keep": "" } });
  await c.listen();
  c.startManager({ TMPDIR: join(c.dir, "tmp") });
  await c.hello(1);
  const { output } = await c.run({ command: 'cat "$HOSTS"', files: { HOSTS: "n1\nn2\n" } });
  expect(output?.stdout).toBe("n1\nn2\n");
  expect([readdirSync(join(c.dir, "blocks/b1/files")), readdirSync(join(c.dir, "tmp"))]).toEqual([[], ["keep"]]);
});

test("a wrapper is given the task's variables in the form that its container runtime takes", async () => {
  const c = await start({ files: { "bin/podman": '#!/bin/sh\necho "$*"' } });
  const surroundings = { env: { molecule: "$(h2o)" } };
  const lane = () => c.lane(0, { gpus: [{ id: "1", shares: WHOLE }] });
  const command = "echo $APPTAINERENV_molecule $SINGULARITYENV_CUDA_VISIBLE_DEVICES $APPTAINER_NO_EVAL $inside";
  const wrapped = await c.run({ command, wrapper: ["env", "inside=yes"], surroundings }, lane());
  expect(wrapped.output?.stdout).toBe("$(h2o) 1 1 yes\n");
  const podman = await c.run({ command: ["x"], wrapper: ["bin/podman", "run", "--rm", "img"], surroundings }, lane());
  expect(podman.output?.stdout).toMatch(/^run .*--env CUDA_VISIBLE_DEVICES .*--env molecule --rm img x\n$/);
});

test.each([
  ["in the background", "sleep 600 & echo $!"],
  ["deaf to SIGTERM", "(trap '' TERM; exec sleep 600) & echo $!"],
  ["in a group of its own with no environment", "set -m; env -i sleep 600 & echo $!"],
  ["as a daemon", "setsid sh -c 'sleep 600 >/dev/null 2>&1 & echo $!'"],
  ["by a list", ["sh", "-c", "sleep 600 & echo $!"]],
  ["by a lone command", "sh leave"],
])("a child left %s is gone before the result", async (_, command) => {
  const c = await start({ files: { leave: "sleep 600 & echo $!" } });
  const { output, failure } = await c.run({ command });
  expect(failure).toBeUndefined();
  expect(Number(output?.stdout)).toBeGreaterThan(1);
  expect(isAlive(Number(output?.stdout))).toBe(false);
  expect(c.notices).toEqual([expect.stringContaining("left processes running")]);
});

test("a daemon that is still loading its program when its task ends is waited for", async () => {
  const c = await start();
  const words = Array.from({ length: 100 }, (_, i) => `${i}\n`);
  const daemon = (word: string) => ({ command: ["setsid", "-f", "sh", "-c", 'sleep 0.02; printf %s "$0"', word] });
  const ids = [0, 1, 2].flatMap((core) => c.submit(words.map(daemon), c.lane(core)));
  const results = await Promise.all(ids.map((id) => c.result(id)));
  expect(results.map(({ output }) => output?.stdout)).toEqual([...words, ...words, ...words]);
});

test("a process substitution may finish its writing", async () => {
  const c = await start();
  await c.run({ command: "echo kept > >(sleep 0.05; cat > slow)" });
  expect(readFileSync(join(c.dir, "slow"), "utf8")).toBe("kept\n");
});

const FORMS = [
  ["string", (script: string) => script],
  ["list", (script: string) => ["sh", "-c", script]],
  ["lone command", (script: string) => `sh ${join(tempDir({ script }), "script")}`],
] as const;

test.each(FORMS)("a %s that signals its own group ends alone, and its shell stays warm", async (_, form) => {
  const c = await start();
  const init = "echo x >> inits";
  for (const signal of ["INT", "TERM", "KILL"]) {
    const { output, failure } = await c.run({ command: form(`kill -${signal} 0; sleep 600`), init });
    expect([output?.signal, failure?.code]).toEqual([`SIG${signal}`, "COMMAND_FAILED"]);
  }
  expect(readFileSync(join(c.dir, "inits"), "utf8")).toBe("x\n");
});

test.each(FORMS)("a %s inherits only its streams, which block whatever the last task did", async (_, form) => {
  const c = await start();
  const flags = form("cat /proc/self/fdinfo/1 /proc/self/fdinfo/2; ls /proc/self/fd >&2");
  const before = (await c.run({ command: flags })).output;
  expect(before?.stderr).toBe(execFileSync("ls", ["/proc/self/fd"], { encoding: "utf8" }));
  const spoil = "dd oflag=nonblock status=none";
  const spoilt = await c.run({ command: form(`${spoil}; ${spoil} >&2; cat /proc/self/fdinfo/1 /proc/self/fdinfo/2`) });
  expect(spoilt.output?.stdout).not.toBe(before?.stdout);
  expect((await c.run({ command: flags })).output).toEqual(before);
});

test("a list names a program, never a builtin, function or job of the warm shell", async () => {
  const c = await start({ files: { "late/tool": "#!/bin/sh\necho late" } });
  const init = 'PATH="$PWD/early:$PWD/late:$PATH"; greet() { echo hi; }; sleep 600 &';
  const run = async (...command: string[]) => (await c.run({ command, init })).output;
  for (const name of ["exit", "cd", "eval", "greet", "%1", "%a/b", "a=b", "-r"]) {
    expect(await run(name, "/"), name).toMatchObject({ exitCode: 127, stdout: "" });
  }
  expect((await run("echo", "--version"))?.stdout).toContain("coreutils");
  expect((await run("tool"))?.stdout).toBe("late\n");
  await run("sh", "-c", "mkdir early; sed s/late/early/ late/tool > early/tool; chmod +x early/tool");
  expect((await run("tool"))?.stdout).toBe("early\n");
});

test("a daemon is ended although another worker's tasks saw it while its parent lived", async () => {
  const c = await start();
  const script = "until [ -e fork ]; do :; done; setsid sleep 600 & echo $! > pid; until [ -e go ]; do :; done";
  const other = (command: string) => c.run({ command }, c.lane(1));
  await other("true");
  const [id] = c.submit([{ command: ["sh", "-c", `: > began; ${script}`] }]);
  await expect.poll(() => existsSync(join(c.dir, "began"))).toBe(true);
  await other(": > fork");
  await other('until [ -s pid ] && [ "$(ps -o sid= -p $(< pid))" -eq $(< pid) ]; do :; done');
  await other(": > go");
  await c.result(id);
  expect(isAlive(Number(readFileSync(join(c.dir, "pid"), "utf8")))).toBe(false);
});

test.each(FORMS.flatMap(([name, form]) => ["STOP", "TSTP"].map((signal) => [name, signal, form] as const)))(
  "a %s that is paused by SIG%s is waited for",
  async (_, signal, form) => {
    const c = await start();
    const [id] = c.submit([{ command: form(`echo $$ > pid; kill -${signal} $$; echo resumed`) }]);
    const pid = () => Number(readFileSync(join(c.dir, "pid"), "utf8"));
    await expect.poll(() => readFileSync(`/proc/${pid()}/stat`, "utf8")).toMatch(/\) T /);
    await c.run({ command: "true" });
    process.kill(pid(), "SIGCONT");
    expect((await c.result(id)).output).toEqual({ exitCode: 0, stdout: "resumed\n", stderr: "" });
  },
);
