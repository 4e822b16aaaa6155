import { existsSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { start } from "blockyard";
import { expect, onTestFinished, test } from "vitest";
import { rehearsal } from "./gates.js";
import { expectNoProcesses, runCli, tempDir, writeFiles } from "./helpers.js";
import { json, local, project } from "./recovery-project.js";

/** The tasks count each other, as a licence server would. Each waits for its own gate, or for `go`. */
const file = (seats: number, uses = "uses: { matlab: 1 }"): string => `
limits: { matlab: ${seats} }
executors: { a: ${local(2)}, b: ${local(1)} }
tasks:
  fit:
    table: [{ i: 1, on: a }, { i: 2, on: b }, { i: 3, on: a }, { i: 4, on: b }, { i: 5, on: a }, { i: 6, on: b }]
    executor: $on
    ${uses}
    run: mkdir -p seats/$i; echo $i $(ls seats | wc -l) >> log; until [ -e go ] || [ -e go-$i ]; do sleep 0.05; done; rmdir seats/$i
`;

const seated = (dir: string): string =>
  existsSync(join(dir, "seats")) ? readdirSync(join(dir, "seats")).join("") : "";
const logOf = (dir: string): string[][] =>
  readFileSync(join(dir, "log"), "utf8")
    .trim()
    .split("\n")
    .map((line) => line.split(" "));

test("a limit holds across executors, a killed coordinator and a reload", async () => {
  const { dir, blockyard } = project({ "run.yaml": file(2) });
  const first = blockyard("run");
  await expect.poll(() => seated(dir)).toHaveLength(2);
  const before = seated(dir);
  first.kill("SIGKILL");
  await first;

  const second = blockyard("run", "--json");
  const waiting = async () => (await blockyard("tasks", "--waiting")).stdout.match(/limit matlab has 2 of 2 in use/g);
  await expect.poll(waiting, { interval: 300 }).toHaveLength(4);
  expect(seated(dir)).toBe(before);
  writeFiles(dir, { [`go-${before[0]}`]: "" });
  await expect.poll(() => logOf(dir)).toHaveLength(3);
  expect(Math.max(...logOf(dir).map(([, count]) => Number(count)))).toBe(2);

  writeFiles(dir, { "run.yaml": file(3) });
  expect(await json(blockyard("reload", "--json"))).toMatchObject({ applied: ["limits.matlab"] });
  await expect.poll(() => logOf(dir)).toHaveLength(4);
  writeFiles(dir, { go: "" });
  expect(await json(second)).toMatchObject({ tasks: { succeeded: 6 } });
  expect(logOf(dir).map(([i]) => i)).toHaveLength(6);
  expect(Math.max(...logOf(dir).map(([, count]) => Number(count)))).toBe(3);
  await expectNoProcesses(dir);
});

test("uses that a reload adds count for running tasks too, and so for the guests of `exec --in`", async () => {
  const { dir, blockyard } = project({ "run.yaml": file(6, "") });
  const running = blockyard("run", "--json");
  await expect.poll(() => seated(dir)).toHaveLength(5);
  writeFiles(dir, { "run.yaml": file(2) });
  await json(blockyard("reload", "--json"));
  const guest = runCli(["exec", "--in", "run.yaml", "--uses", "matlab=2", "ls", "seats"], dir);
  const waiting = async () => (await blockyard("tasks", "--waiting")).stdout;
  await expect.poll(waiting, { interval: 300 }).toContain("limit matlab has 5 of 2 in use; the task needs 2");
  writeFiles(dir, { go: "" });
  expect(await guest).toMatchObject({ exitCode: 0, stdout: "" });
  await json(running);
});

test("`plan` follows the limits, and refuses by its line a use that they do not cover", async () => {
  const { dir, blockyard } = project({ "run.yaml": file(2) });
  const { groups, executors } = await json(blockyard("plan", "--json"));
  expect(groups).toMatchObject({ fit: { requests: Array(2).fill({ most_at_once: 2 }) } });
  expect(executors).toMatchObject({ a: { blocks: 1 } });
  writeFiles(dir, { "run.yaml": file(2, "uses: { matlab: $i }") });
  const { exitCode, stderr } = await blockyard("plan");
  expect(exitCode).toBe(2);
  expect(stderr).toMatch(/run.yaml:8: tasks.fit.uses: .*It uses 3 of matlab, and the limit is 2/);
});

test("the library's tasks take turns at a limit, on a list of executors", async () => {
  const executors = {
    a: { provider: rehearsal({ coresPerNode: 1 }) },
    b: { provider: rehearsal({ coresPerNode: 4 }) },
  };
  const yard = await start({ executors, limits: { seat: 1 }, workDir: tempDir() });
  onTestFinished(() => yard.close({ cancel: true }));
  const options = { uses: { seat: 1 }, executor: ["b", "a"] };
  await Promise.all(Array.from({ length: 4 }, () => yard.exec("mkdir seat; sleep 0.05; rmdir seat", options)));
  expect(yard.status().blocks).toMatchObject([{ executor: "b" }]);
  await expect(yard.exec("true", { uses: { set: 1 } })).rejects.toThrow("Did you mean seat?");
});
