import { appendFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { runCli } from "./helpers.js";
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
