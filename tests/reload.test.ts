import { existsSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { type RunCounts, readPublished } from "@blockyard/journal";
import { expect, test } from "vitest";
import { expectNoProcesses, runCli, tempDir, writeFiles } from "./helpers.js";

/** Each row notes its start, waits while its `hold` file is there, and copies its input. */
const file = (provider: string, scaling = "max_blocks: 1"): string => `
executors: { here: { provider: { type: local, oversubscribe: true, ${provider} }, scaling: { ${scaling} } } }
tasks:
  copy:
    table: rows.csv
    run: echo "$id" >> ran; text=$(cat "in/$id"); while [ -e "hold-$id" ]; do sleep 0.05; done; echo "$text" > "out/$id"
    inputs: in/$id
    outputs: out/$id
  all:
    needs: copy
    run: echo all >> ran; xargs cat < "$BLOCKYARD_NEEDED_FILES" | paste -sd+ > sum
    outputs: sum
`;

const read = (dir: string, name: string): string =>
  existsSync(join(dir, name)) ? readFileSync(join(dir, name), "utf8").trim() : "";
const rows = (...ids: string[]): string => `id\n${ids.join("\n")}\n`;

function steer(dir: string) {
  const json = async (...args: string[]) => {
    const { exitCode, stdout, stderr } = await runCli([args[0] as string, "run.yaml", "--json", ...args.slice(1)], dir);
    expect(exitCode, stderr).toBe(0);
    return JSON.parse(stdout);
  };
  return {
    json,
    /** The keys of each kind that has any. */
    reload: async (...flags: string[]): Promise<object> => {
      const { tasks, ...settings } = await json("reload", ...flags);
      const lists = [
        ...Object.entries<{ keys: string[] }>(tasks).map(([kind, { keys }]) => [kind, keys]),
        ...Object.entries(settings),
      ];
      return Object.fromEntries(lists.filter(([, list]) => (list as string[]).length > 0));
    },
    /** Waits until just these have started since the last call. */
    started: async (...ids: string[]): Promise<void> => {
      await expect.poll(() => read(dir, "ran").split("\n").sort()).toEqual(ids.sort());
      writeFileSync(join(dir, "ran"), "");
    },
    /** Waits for these counts, which those of the stages must add up to. */
    counts: async (counts: Partial<RunCounts>): Promise<void> => {
      await expect.poll(async () => (await json("status")).tasks, { interval: 500 }).toMatchObject(counts);
      const ofStages = (): object => {
        const { stages = [] } = readPublished(join(dir, ".blockyard/run.yaml")) ?? {};
        const sum = (name: keyof RunCounts): number => stages.reduce((all, stage) => all + (stage[name] ?? 0), 0);
        return Object.fromEntries(Object.keys(counts).map((name) => [name, sum(name as keyof RunCounts)]));
      };
      await expect.poll(ofStages).toEqual(counts);
    },
  };
}

test("a live run takes up edits, starts nothing else twice, and keeps it all through a kill", async () => {
  const inputs = Object.fromEntries(["done", "held", "gone", "cut", "new"].map((id) => [`in/${id}`, id]));
  const holds = { "hold-held": "", "hold-gone": "", "hold-cut": "" };
  const table = rows("done", "held", "gone", "cut", "bad");
  const dir = tempDir({ "run.yaml": file("cores_per_node: 6"), "rows.csv": table, ...inputs, ...holds });
  const { json, reload, started, counts } = steer(dir);
  const first = runCli(["run", "run.yaml"], dir);
  await expect.poll(() => read(dir, "out/done")).toBe("done");
  await counts({ succeeded: 1, failed: 1, running: 3 });
  writeFileSync(join(dir, "ran"), "");
  await json("cancel", "copy[id=cut]");

  writeFiles(dir, { "rows.csv": rows("new", '"unclosed') });
  expect(await runCli(["reload", "run.yaml"], dir)).toMatchObject({
    exitCode: 2,
    stderr: expect.stringContaining("rows.csv"),
  });

  const edited = file("cores_per_node: 5", "max_blocks: 2");
  writeFiles(dir, { "run.yaml": edited, "rows.csv": rows("done", "held", "cut", "bad", "new"), "in/bad": "mended" });
  expect(await reload()).toEqual({
    added: ["copy[id=new]"],
    retried: ["copy[id=bad]"],
    removed: ["copy[id=gone]"],
    stopped: ["copy[id=gone]"],
    still_cancelled: ["copy[id=cut]"],
    applied: ["executors.here.scaling.max_blocks"],
    needs_restart: ["executors.here.provider.cores_per_node"],
  });
  await started("bad", "new");
  await counts({ total: 6, succeeded: 3, reused: 0, failed: 0, cancelled: 1, skipped: 1, running: 1, waiting: 0 });
  expect((await json("status")).failures).toEqual([]);

  // One input is edited under a success, and one under a running task.
  writeFiles(dir, { "run.yaml": file("cores_per_node: 6"), "in/done": "DONE", "in/held": "HELD" });
  expect(await reload("--rerun", "copy", "--where", "id=cut")).toMatchObject({
    rerun: ["copy[id=cut]"],
    left_out: expect.any(Array),
  });
  await started("cut");
  expect(await reload()).toMatchObject({ added: ["copy[id=done]", "all"] });
  await started("done");
  rmSync(join(dir, "hold-held"));
  await started("held");
  await counts({ total: 6, succeeded: 4, running: 1, waiting: 1 });

  first.kill("SIGKILL");
  await first;
  rmSync(join(dir, "hold-cut"));
  expect((await json("run")).tasks).toMatchObject({ total: 6, succeeded: 6, reused: 4 });
  await started("all");
  expect(read(dir, "sum")).toBe("mended+cut+DONE+HELD+new");
  expect((await runCli(["results", "run.yaml", "--csv"], dir)).stdout).not.toContain("gone");
  await expectNoProcesses(dir);
});

test("a cancel outlasts a kill, and `cancel`, `plan` and `run` each say that the task is still to be done", async () => {
  const inputs = { "in/a": "a", "in/b": "b", "hold-a": "" };
  const dir = tempDir({ "run.yaml": file("cores_per_node: 1"), "rows.csv": rows("a", "b"), ...inputs });
  const { started } = steer(dir);
  const cli = (command: string, ...args: string[]) => runCli([command, "run.yaml", ...args], dir);
  const first = cli("run", "--keep");
  await started("a");
  expect((await cli("cancel", "copy")).stderr).toContain("the next `run` starts them again");
  first.kill("SIGKILL");
  await first;

  const [listed, plan] = await Promise.all([cli("tasks"), cli("plan")]);
  expect(listed.stdout).toMatch(/id=a\] +cancelled.*\n.*id=b\] +cancelled/);
  expect(plan.stdout).toMatch(/Runs again +copy\[id=a\] and 1 more: it was cancelled, and is still to be done/);
  rmSync(join(dir, "hold-a"));
  expect(await cli("run")).toMatchObject({
    exitCode: 0,
    stderr: expect.stringContaining("2 cancelled tasks will run again: copy[id=a], copy[id=b]."),
  });
  await started("a", "b", "all");
  await expectNoProcesses(dir);
});

test("a kept run waits for edits, finds tasks on the way, and ends well when it is cancelled", async () => {
  const text = (word: string, ...values: string[]): string => `tasks:
  split: { matrix: { m: [${values}] }, run: 'mkdir -p c/$m; touch c/$m/1 c/$m/2', outputs: c/$m }
  work: { each: split, files: 'c/{m}/{n}', needs: split, run: 'echo ${word}$m$n >> ran' }`;
  const dir = tempDir({ "run.yaml": text("", "a", "b") });
  const { json, reload, started, counts } = steer(dir);
  const kept = runCli(["run", "run.yaml", "--keep", "--where", "m=a"], dir);
  await started("a1", "a2");
  await counts({ total: 3, succeeded: 3 });
  expect((await runCli(["run", "run.yaml"], dir)).stderr).toContain("`blockyard reload`");

  writeFiles(dir, { "run.yaml": text("", "a", "b", "c") });
  expect(await reload("--where", "m=c")).toMatchObject({ added: ["split[m=c]", "work[m=c,*]"] });
  await started("c1", "c2");
  await counts({ total: 6, succeeded: 6 });
  writeFiles(dir, { "run.yaml": text("x", "a", "c") });
  expect((await runCli(["reload", "run.yaml"], dir)).stdout).toMatch(
    /^Changed 4 tasks: work.*\nRemoved 2 tasks: split\[m=b\]/,
  );
  await started("xa1", "xa2", "xc1", "xc2");
  await counts({ total: 6, succeeded: 6, reused: 0 });

  await json("cancel");
  expect((await kept).exitCode).toBe(0);
  expect((await runCli(["reload", "run.yaml"], dir)).stderr).toContain("The run is not live");
  await expectNoProcesses(dir);
});
