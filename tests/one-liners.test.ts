import { existsSync, mkdirSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { Readable } from "node:stream";
import { execa } from "execa";
import { expect, test } from "vitest";
import { cliPath, expectNoProcesses, isAlive, runCli, runProgram, tempDir, writeFiles } from "./helpers.js";

const TWO = "executors: { two: { provider: { type: local, oversubscribe: true, cores_per_node: 2 } } }\n";
const until = (file: string): string => `until [ -e ${file} ]; do sleep 0.05; done`;

/** A folder with executors saved as `two`, and a temporary folder of its own. */
function terminal(files: Record<string, string | Uint8Array> = {}) {
  const dir = tempDir({ "config/blockyard/two.yaml": TWO, ...files });
  const temporary = tempDir();
  const env = { XDG_CONFIG_HOME: join(dir, "config"), TMPDIR: temporary };
  const cli = (args: string[], options: Parameters<typeof runCli>[2] = {}) => runCli(args, dir, { env, ...options });
  const expectNothingLeft = async (): Promise<void> => {
    await expectNoProcesses(dir);
    expect([...readdirSync(temporary), ...readdirSync(dir).filter((name) => name.startsWith("."))]).toEqual([]);
  };
  return { dir, env, cli, expectNothingLeft };
}

function textOf(stream: Readable): () => string {
  let text = "";
  stream.on("data", (chunk) => {
    text += chunk;
  });
  return () => text;
}

test("exec shows output while the command runs, and exits as it does", async () => {
  const { dir, cli, expectNothingLeft } = terminal();
  const running = cli([
    "exec",
    "--cores",
    "1",
    "sh",
    "-c",
    `echo "$0"; ${until("go")}; echo oops >&2; exit 7`,
    "--version",
  ]);
  await expect.poll(textOf(running.stdout)).toBe("--version\n");
  writeFiles(dir, { go: "" });
  expect(await running).toMatchObject({ exitCode: 7, stdout: "--version", stderr: "oops" });
  await expectNothingLeft();
});

test("exec says that the output of a second attempt follows the first's", async () => {
  const script = "echo head; [ -e tried ] || { touch tried; exit 1; }; echo tail";
  expect(await terminal().cli(["exec", "--retries", "1", script])).toMatchObject({
    exitCode: 0,
    stdout: "head\nhead\ntail",
    stderr: expect.stringContaining("starts again (attempt 2)"),
  });
});

test("map passes on long and binary output exactly, in order, and sums up its failures", async () => {
  const files = { "a $(b).bin": Buffer.from([0xff, 0, 0x80]), long: "0123456789".repeat(150_000), "it's": "end" };
  const { cli, expectNothingLeft } = terminal(files);
  // The first cannot end before the last has.
  const script = `case {#} in 1) ${until("last")};; 4) touch last;; esac; cat {}`;
  const input = [...Object.keys(files).toSpliced(2, 0, "missing"), ""].join("\0");
  const { exitCode, stdout, stderr } = await cli(["map", "--executors", "two", "-0k", script], {
    stdin: "pipe",
    input,
    encoding: "latin1",
  });
  expect(stdout === Buffer.concat(Object.values(files).map((one) => Buffer.from(one))).toString("latin1")).toBe(true);
  expect(stderr).toMatch(
    /map\[number=3,value=missing\].*cat: missing: No such file or directory\n\n.*3 succeeded, 1 failed/s,
  );
  expect(exitCode).toBe(1);
  await expectNothingLeft();
});

test("a kept map resumes, and the run file that it prints finds its work done", async () => {
  const { dir, cli } = terminal();
  const line = [
    "-j1",
    "mkdir busy; echo {} >>log; rmdir busy; [ {} != b -o -e fixed ]; echo {.}",
    ":::",
    "a.x",
    "b",
    "a.x",
  ];
  const kept = ["map", "--executors", "two", "--run-dir", "state", ...line];
  expect(await cli(kept)).toMatchObject({ exitCode: 1, stdout: "a\na" });
  writeFiles(dir, { fixed: "" });
  expect(await cli(kept)).toMatchObject({ exitCode: 0, stdout: "a\nb\na" });
  expect(readFileSync(join(dir, "log"), "utf8")).toBe("a.x\nb\na.x\nb\n");
  expect((await cli(["logs", "--run-dir", "state", "--where", "value=b", "--stdout"])).stdout).toBe("b");

  writeFiles(dir, { "grown.yaml": (await cli(kept.toSpliced(1, 0, "--print-run-file"))).stdout });
  const grown = await cli(["run", "grown.yaml", "--run-dir", "state", "--json"]);
  expect(JSON.parse(grown.stdout).tasks).toMatchObject({ total: 3, reused: 3 });
});

test("endless commands on stdin end when their reader leaves", async () => {
  const { cli, expectNothingLeft } = terminal();
  const endless = function* (): Generator<string> {
    for (;;) yield "# a comment\n\necho \\\n  y | cat\n".repeat(1000);
  };
  const running = cli(["map"], { stdin: "pipe", buffer: { stdout: false } });
  Readable.from(endless()).pipe(running.stdin?.on("error", () => {}) as NodeJS.WritableStream);
  await expect.poll(textOf(running.stdout)).toMatch(/^y\ny\n/);
  running.stdout.destroy();
  expect(await running).toMatchObject({ exitCode: 141, stderr: expect.stringMatching(/^(Waiting: .*\n?)*$/) });
  await expectNothingLeft();
});

test("a flag after the command is refused, and a program can use saved executors", async () => {
  const { dir, env, cli } = terminal();
  const late = await cli(["map", "touch", ":::", "a", "--executors", "two"]);
  expect([late.exitCode, late.stderr]).toEqual([2, expect.stringMatching(/--executors comes too late/)]);
  const source = `import { start } from "blockyard";
    const yard = await start({ executors: "two" });
    console.log(Object.keys(yard.status().executors).join());
    await yard.close();`;
  expect((await runProgram(source, dir, { env })).stdout).toBe("two");
});

test("a pool serves two terminals, each in its folder, and Ctrl-C stops only one's work", async () => {
  const { dir, cli } = terminal({ "pool.yaml": "executors: two\n" });
  mkdirSync(join(dir, "$sub"));
  expect((await cli(["run", "pool.yaml"])).stderr).toMatch(/has no tasks.*--keep/);
  const pool = cli(["run", "pool.yaml", "--keep"]);
  await expect.poll(() => existsSync(join(dir, ".blockyard/pool.yaml/control"))).toBe(true);
  const wait = (name: string): string => `echo $$ >${name}; ${until(join(dir, "go"))}; pwd`;
  const one = cli(["exec", "--in", "pool.yaml", wait("one")]);
  await expect.poll(() => existsSync(join(dir, "one"))).toBe(true);
  const other = cli(["map", "--in", "../pool.yaml", wait("{}"), ":::", "x", "y", "z"], { cwd: join(dir, "$sub") });
  await expect.poll(() => existsSync(join(dir, "$sub/x"))).toBe(true);

  one.kill("SIGINT");
  expect((await one).exitCode).toBe(130);
  expect(isAlive(Number(readFileSync(join(dir, "one"), "utf8")))).toBe(false);
  writeFiles(dir, { go: "" });
  expect(await other).toMatchObject({ exitCode: 0, stdout: Array(3).fill(join(dir, "$sub")).join("\n") });
  expect((await cli(["exec", "--in", "pool.yaml", "exit 3"])).exitCode).toBe(3);

  const line = [process.execPath, cliPath, "exec", "--in", join(dir, "pool.yaml"), "true"];
  const inRemovedFolder = ["-c", 'rmdir "$PWD"; exec "$@"', "bash", ...line];
  const homeless = await execa("bash", inRemovedFolder, { cwd: tempDir(), stdin: "ignore", reject: false });
  expect(homeless).toMatchObject({ failed: true, stderr: expect.stringMatching(/error: ENOENT.*cwd/) });

  pool.kill("SIGINT");
  expect((await pool).stdout).toMatch(/0 succeeded\.\nUsed so far: 1 block/);
  await expectNoProcesses(dir);
});
