import { appendFileSync, readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { expectNoProcesses, runCli, tempDir } from "./helpers.js";
import { hasSshClient, sshServer } from "./ssh-server.js";
import { pipeline, project, QUIET, SOURCES } from "./stale-project.js";

test("declaring files reruns nothing, --accept keeps what it names, and a lost input only warns", async () => {
  const bare = pipeline().replace(/(, |\n +)(in|out)puts: (\[.*\]|[^\s,]+)/g, "");
  const { run, plan, write, remove, setTasks } = project(bare, { ...SOURCES, "mid/1": "" });
  await run();
  setTasks(pipeline());
  expect(await run()).toEqual(QUIET);
  write({ "in/1": "A", "in/2": "B" });
  expect(await plan("--accept")).toEqual({});
  expect((await run("--accept", "align[s=1]")).ran).toBe("align2 call");
  remove("in/1", "final");
  expect(await run("--accept", "call")).toEqual({ ran: "", warnings: [expect.stringMatching(/in\/1, .* is missing/)] });
  write({ "in/1": "A" });
  expect(await run()).toEqual(QUIET);
});

test("tasks that change their own input come to rest, and a later edit still counts", async () => {
  const { dir, run } = project(`\n  a: { run: "MARK; echo $s >> db", matrix: { s: [1, 2] }, inputs: db }`, { db: "" });
  await run();
  expect((await run()).ran).toBe("a1 a2");
  expect(await run()).toEqual({ ran: "", warnings: [expect.stringContaining("db, among the `inputs` of 2 tasks")] });
  appendFileSync(join(dir, "db"), "edit");
  expect((await run()).ran).toBe("a1 a2");
  expect(await run("--accept")).toEqual(QUIET);
});

test("a cell that is edited and changed back leaves no other row's result under its name", async () => {
  const tasks = (heat: number, source: string): string => `
  a: { run: "MARK; echo $heat > out", table: [{ heat: ${heat} }], outputs: out }
  b: { run: "MARK", table: [{ s: 1, source: ${source} }], key: s, inputs: $source }`;
  const { run, read, setTasks } = project(tasks(300, "x"), { x: "x", y: "y" });
  await run();
  setTasks(tasks(310, "y"));
  expect(await run()).toEqual({ ran: "a b1", warnings: [] });
  setTasks(tasks(300, "y"));
  expect([(await run()).ran, read("out")]).toEqual(["a", "300\n"]);
});

test("a killed coordinator's result is not taken over if its input has been edited since", async () => {
  const script = "MARK; cp in out; if rm once; then kill -9 $(cat pid); until [ -e go ]; do sleep 0.05; done; fi";
  const { dir, run, write, read } = project(`\n  a: { run: "${script}", inputs: in, outputs: out }`, {
    in: "1",
    once: "",
  });
  const killed = runCli(["run", "run.yaml"], dir);
  write({ pid: String(killed.pid) });
  await killed;
  write({ in: "2", go: "" });
  expect([(await run()).ran, read("out")]).toEqual(["a", "2"]);
});

test.skipIf(!hasSshClient)("over SSH, files are judged on the host, by plan too, and by a detached run", async () => {
  const { configFile, home, seen } = await sshServer();
  const ssh = `{ host: far, config_file: ${configFile}, workdir: work, upload: [ref, in] }`;
  const head = `executors: { far: { provider: { type: local, ssh: ${ssh} } } }\n`;
  const { run, plan, write } = project(pipeline(), SOURCES, tempDir(), head);
  const there = (name: string): string => readFileSync(join(home, "work", name), "utf8");
  await run();
  rmSync(join(home, "work/final"));
  write({ "in/2": "B" });
  const { logins } = seen;
  expect(await plan()).toEqual({ "align[s=2]": "its input in/2 has changed", call: "its output final is missing" });
  expect([there("in/2"), seen.logins]).toEqual(["b", logins + 1]);

  write({ "in/1": "A" });
  await run("--detach", "--accept", "align[s=1]");
  await expectNoProcesses(home);
  await run();
  expect([there("final"), there("ran").split("\n").slice(4)]).toEqual(["RaRB", ["align2", "call", ""]]);
});
