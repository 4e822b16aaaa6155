import { randomBytes } from "node:crypto";
import { existsSync, readdirSync, readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { root, runCli, runProgram, tempDir, writeFiles } from "./helpers.js";
import { hasSshClient, sshServer } from "./ssh-server.js";

const MB = 1e6;
const MAC = { NODE_OPTIONS: `--import ${join(root, "tests/like-a-mac.mjs")}` };

async function project(ssh: object, tasks: object | undefined, files: Record<string, string | Uint8Array> = {}) {
  const server = await sshServer();
  const provider = { type: "local", ssh: { host: "far", config_file: server.configFile, workdir: "w", ...ssh } };
  const dir = tempDir({ ...files, "run.json": JSON.stringify({ executors: { far: { provider } }, tasks }) });
  const there = join(server.home, "w");
  const cli = (command: string, ...flags: string[]) => runCli([command, "run.json", ...flags], dir, { env: MAC });
  const read = (path: string): string => readFileSync(join(dir, path), "utf8");
  return { server, dir, there, cli, read };
}

const filesIn = (dir: string): string[] => readdirSync(dir, { recursive: true }).map(String).sort();
const partialsIn = (dir: string): string[] => filesIn(dir).filter((path) => /partial/.test(path));
const savedIn = (dir: string): string[] => filesIn(dir).filter((path) => /replaced\/.*\/out$/.test(path));

describe.skipIf(!hasSshClient)("transfers, from an imitation of a Mac", { timeout: 300_000 }, () => {
  test.each(["once", "twice"])("a file goes on from a cut, and the next run from Ctrl-C pressed %s", async (times) => {
    const data = randomBytes(24 * MB);
    const ssh = { client: "openssh", upload: ["in"], download: ["out"] };
    const tasks = { copy: { run: "mkdir out; cp in/big out/big" } };
    const { server, dir, there, cli } = await project(ssh, tasks, { "in/big": data });
    expect((await cli("plan")).stdout).toMatch(/Upload to far: 1 file \(24 MB\), 0 unchanged\n.*in\/big/);
    expect(server.seen.connections).toBe(0);

    const running = cli("run");
    let presses = 0;
    const press = (): void => {
      if (running.kill("SIGINT")) presses++;
    };
    // The stalled link holds the run up. A signal within a second of the first is taken for its echo.
    const goOn = times === "once" ? server.resume : () => setTimeout(press, 1100);
    const interrupt = (): void => {
      server.stall();
      press();
      running.stderr.on("data", (text) => /Stopping/.test(text) && goOn());
    };
    server.traffic.triggers.push([16 * MB, server.cut], [46 * MB, interrupt]);
    const { exitCode, stderr } = await running;
    expect([exitCode, presses, /from far was stopped/.test(stderr)]).toEqual(
      times === "once" ? [130, 1, true] : [130, 2, false],
    );
    server.resume();
    expect([server.seen.logins, readdirSync(join(dir, "out"))]).toEqual([2, []]);

    const again = await cli("run");
    expect(again).toMatchObject({ exitCode: 0, stderr: expect.stringMatching(/Nothing to run.*Downloading 1 file/s) });
    expect(readFileSync(join(dir, "out/big")).equals(data)).toBe(true);
    // Either part, sent anew, would have added more than 14 MB.
    expect(server.traffic.bytes).toBeLessThan(2 * data.length + 12 * MB);
    expect([...partialsIn(dir), ...partialsIn(there)]).toEqual([]);
    expect((await cli("plan")).stdout).toContain("Upload to far: 0 files (0 B), 1 unchanged");
    expect([(await cli("run")).exitCode, server.seen.logins]).toEqual([0, 3]);
  });

  test("a rerun that fails leaves the good copies, and logs finds each task's own output", async () => {
    const run = "mkdir -p out; if [ -e broken ]; then echo ha | tee out/side; exit 1; fi; echo whole | tee out/side";
    const { dir, there, cli, read } = await project({ download: ["out"] }, { a: { run, stdout: "out/a" } });
    await cli("run");
    expect(await cli("logs", "a", "--stdout")).toMatchObject({ stdout: "whole", stderr: "" });

    writeFiles(there, { broken: "" });
    const failed = await cli("run", "--rerun", "a");
    expect(failed).toMatchObject({ exitCode: 1, stderr: expect.stringContaining("Kept your copy of out/") });
    await cli("download");
    expect(["out/a", "out/side", ".blockyard/failed/out/side"].map(read)).toEqual(["whole\n", "whole\n", "ha\n"]);
    expect((await cli("logs", "a", "--stdout")).stdout).toBe("ha");

    rmSync(join(there, "broken"));
    expect(await cli("run")).toMatchObject({ exitCode: 0, stderr: expect.not.stringMatching(/Kept your|replaced/) });
    rmSync(join(dir, "out/a"));
    expect((await cli("logs", "a", "--stdout")).stderr).toContain(`${dir}/out/a, which has been deleted`);
  });

  test("what was fetched during a detached run is saved from a rerun", async () => {
    const tasks = { hold: { run: "until [ -e go ]; do sleep 0.1; done" } };
    const { dir, there, cli, read } = await project({ download: ["out"] }, tasks);
    const fetch = (text: string) => {
      writeFiles(there, { "out/side": text });
      return cli("download");
    };
    try {
      await cli("run", "--detach", "--keep");
      await fetch("wh");
      await fetch("whole");
      await cli("cancel");
      await cli("run", "--detach", "--keep");
      await fetch("ha");
    } finally {
      await cli("cancel");
    }
    expect(
      filesIn(dir)
        .filter((path) => /replaced.*side$/.test(path))
        .map(read),
    ).toEqual(["whole"]);
  });

  test("a download that is owed outlasts the run of another file in the folder", async () => {
    const tasks = { a: { run: "mkdir out; echo whole >out/a" } };
    const { dir, cli, read } = await project({ download: ["out"] }, tasks, { out: "in the way" });
    expect((await cli("run")).stderr).toContain("Could not download 1 file");
    rmSync(join(dir, "out"));
    writeFiles(dir, { "other.json": read("run.json").replace(/\bout\b/g, "other") });
    expect((await runCli(["run", "other.json"], dir)).exitCode).toBe(0);
    expect([(await cli("run")).exitCode, read("out/a")]).toEqual([0, "whole\n"]);
  });

  test("a line that fails in a pool does not cost a good copy", async () => {
    const { dir, cli, read } = await project({}, undefined);
    const pool = cli("run", "--keep");
    await expect.poll(() => existsSync(join(dir, ".blockyard/run.json/control"))).toBe(true);
    const exec = (script: string) => runCli(["exec", "--in", "run.json", "--download", "out", script], dir);
    expect(await exec("echo whole >out")).toMatchObject({ exitCode: 0 });
    expect(await exec("echo ha >out; exit 3")).toMatchObject({ exitCode: 3 });
    await cli("cancel");
    await pool;
    expect(savedIn(dir).map(read)).toEqual(["whole\n"]);
  });

  test.each([[[]], [["--detach"]]])("a line in a pool %j does not fetch an unfinished output", async (flags) => {
    const tasks = { a: { run: "echo ha >out/half; until [ -e go ]; do sleep 0.1; done", outputs: ["out/half"] } };
    const { dir, there, cli, read } = await project({}, tasks);
    const pool = cli("run", "--keep", ...flags);
    try {
      await expect.poll(() => existsSync(join(there, "out/half"))).toBe(true);
      if (flags.length > 0) await pool;
      await runCli(["exec", "--in", "run.json", "--download", "out", "echo whole >out/b"], dir);
      expect([filesIn(join(dir, "out")), read("out/b")]).toEqual([["b"], "whole\n"]);
    } finally {
      await cli("cancel");
      await pool;
    }
  });

  test("declared inputs go up for the tasks that run, and outputs come home as each succeeds", async () => {
    const tasks = {
      work: {
        files: "in/{n}.txt",
        run: 'cat "$file" ref/* >"out/$n"; while [ -e "hold-$n" ]; do sleep 0.05; done',
        inputs: ["$file", "ref/*.fa"],
        outputs: ["out/$n"],
      },
    };
    const files = { "in/1.txt": "1", "in/2.txt": "2", "in/3.txt": "3", "ref/a.fa": "r", "ref/notes": "", other: "" };
    const { dir, there, cli, read } = await project({ copy_declared: true }, tasks, files);
    writeFiles(there, { "hold-2": "" });
    const running = cli("run", "--limit", "2");
    await expect.poll(() => [join(dir, "out/1"), join(there, "out/2")].map(existsSync)).toEqual([true, true]);
    expect((await cli("download")).stderr).toContain("Not finished by its task, and so not downloaded: out/2");
    rmSync(join(there, "hold-2"));
    expect((await running).exitCode).toBe(0);
    const sent = filesIn(there).filter((path) => /^(in|ref)\/|^other/.test(path));
    expect([sent, read("out/2")]).toEqual([["in/1.txt", "in/2.txt", "ref/a.fa"], "2r"]);

    writeFiles(dir, { "in/1.txt": "edited", "in/2.txt": "2" });
    const plan = JSON.parse((await cli("plan", "--json")).stdout);
    expect([plan.to_run, plan.uploads[0].files]).toEqual([2, 2]);
    expect((await cli("run")).stderr).toContain("Running 2 tasks; 1 task already done");
    expect(["out/1", "out/3"].map(read)).toEqual(["editedr", "3r"]);
  });

  test("declared files are not passed from one host's task to another's", async () => {
    const far = { provider: { type: "local", ssh: { host: "far", config_file: "config", copy_declared: true } } };
    const tasks = {
      make: { run: "touch a.txt", outputs: ["a.txt"], executor: "here" },
      use: { run: "true", inputs: ["*.txt"], needs: ["make"], executor: "far" },
    };
    const { configFile } = await sshServer();
    const runFile = JSON.stringify({ executors: { here: {}, far }, tasks });
    const dir = tempDir({ "run.json": runFile, config: readFileSync(configFile) });
    expect(await runCli(["run", "run.json"], dir)).toMatchObject({
      exitCode: 2,
      stderr: expect.stringContaining("a.txt may be made on this machine and read on far"),
    });
  });

  test("an output that a task has since made on another host is not fetched in its older version", async () => {
    const { dir, cli, read } = await project({ copy_declared: true }, undefined, { in: "old" });
    const { far } = JSON.parse(read("run.json")).executors;
    const runOn = async (executor: string[]) => {
      const tasks = { copy: { run: "cp in out", inputs: ["in"], outputs: ["out"], executor } };
      writeFiles(dir, { "run.json": JSON.stringify({ executors: { here: {}, far }, tasks }) });
      return [(await cli("run")).exitCode, read("out")];
    };
    expect(await runOn(["far", "here"])).toEqual([0, "old"]);
    writeFiles(dir, { in: "newer" });
    expect(await runOn(["here", "far"])).toEqual([0, "newer"]);
    rmSync(join(dir, "out"));
    expect([(await cli("download")).exitCode, existsSync(join(dir, "out"))]).toEqual([0, false]);
  });

  test("a program uploads and downloads during its run", async () => {
    const server = await sshServer();
    const provider = { type: "local", ssh: { host: "far", configFile: server.configFile, workdir: "w" } };
    const dir = tempDir();
    const { stdout, stderr } = await runProgram(
      `import { readFileSync, writeFileSync } from "node:fs";
       import { start } from "blockyard";
       const yard = await start({ executors: { far: { provider: ${JSON.stringify(provider)} } } });
       writeFileSync("in", "abc");
       const seen = [await yard.upload("in"), await yard.upload(["in"], { executor: "far" })];
       await yard.exec("tr a-z A-Z <in >out");
       seen.push(await yard.download("out"), readFileSync("out", "utf8"));
       await yard.exec("echo >out; exit 1").catch(() => {});
       await yard.download("out");
       const wrong = [["none"], ["../x"], ["out", { executor: "x" }], ["out", { signal: AbortSignal.abort() }]];
       for (const args of wrong) seen.push(await yard.download(...args).catch(({ code }) => code));
       await yard.close();
       console.log(JSON.stringify([...seen, await yard.upload("in").catch(({ code }) => code)]));`,
      dir,
    );
    const [copied, skipped] = [
      { files: 1, bytes: 3, unchanged: 0 },
      { files: 0, bytes: 0, unchanged: 1 },
    ];
    const codes = ["STAGING_FAILED", "INVALID_CONFIG", "INVALID_CONFIG", "CANCELLED", "CLOSED"];
    expect(JSON.parse(stdout || "null"), stderr).toEqual([copied, skipped, copied, "ABC", ...codes]);
    expect(savedIn(dir).map((path) => readFileSync(join(dir, path), "utf8"))).toEqual(["ABC"]);
  });
});
