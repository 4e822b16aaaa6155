import { readFileSync, renameSync } from "node:fs";
import { join } from "node:path";
import { connectToRun } from "@blockyard/runtime";
import { expect, test } from "vitest";
import { RELOAD } from "../packages/app/src/run-file/reload.js";
import { expectNoProcesses, runCli, tempDir, writeFiles } from "./helpers.js";

const ROWS_PER_RELOAD = 2;
const RELOADS = 15;

const fileWith = (rows: number): string => `
executors: { local: { provider: { type: local, oversubscribe: true, cores_per_node: 4 } } }
tasks:
  split:
    matrix: { m: { from: 1, to: ${rows} } }
    run: echo "split $m" >> ran; mkdir -p "c/$m"; for n in 1 2 3; do sleep 0.01; echo "$n" > "c/$m/$n"; done
    inputs: seed
    outputs: c/$m
  work:
    each: split
    files: c/{m}/{n}
    needs: split
    run: echo "work $m $n" >> ran; cp "$file" "e/$m-$n"
    inputs: $file
    outputs: e/$m-$n
  sum:
    each: split
    needs: work
    run: echo "sum $m $(xargs cat < "$BLOCKYARD_NEEDED_FILES" | paste -sd+)" >> ran
`;

test("reloads that race with tasks ending and being found start each task once, and lose no result", async () => {
  const dir = tempDir({ "run.yaml": fileWith(ROWS_PER_RELOAD), seed: "", ran: "" });
  const ran = (): string[] => readFileSync(join(dir, "ran"), "utf8").split("\n").filter(Boolean).sort();
  const kept = runCli(["run", "run.yaml", "--keep"], dir);
  await expect.poll(() => ran().length).toBeGreaterThan(0);

  // Asked from here, since a command takes longer to start than these tasks do to run.
  const client = await connectToRun(join(dir, ".blockyard/run.yaml"));
  let rows = ROWS_PER_RELOAD;
  for (let reload = 0; reload < RELOADS; reload++) {
    rows += ROWS_PER_RELOAD;
    writeFiles(dir, { next: fileWith(rows) });
    renameSync(join(dir, "next"), join(dir, "run.yaml"));
    const reloaded = await client?.ask(RELOAD, { path: join(dir, "run.yaml") });
    expect(reloaded?.tasks).toMatchObject({ stopped: { count: 0 }, outdated: { count: 0 }, changed: { count: 0 } });
  }
  client?.close();

  const total = 5 * rows;
  const counts = async () => JSON.parse((await runCli(["status", "run.yaml", "--json"], dir)).stdout).tasks;
  await expect.poll(counts, { interval: 500 }).toMatchObject({ total, succeeded: total, reused: 0 });
  await runCli(["cancel", "run.yaml"], dir);
  expect((await kept).exitCode).toBe(0);
  const tasksOf = (m: number): string[] => [`split ${m}`, ...[1, 2, 3].map((n) => `work ${m} ${n}`), `sum ${m} 1+2+3`];
  expect(ran()).toEqual(
    Array.from({ length: rows }, (_, at) => tasksOf(at + 1))
      .flat()
      .sort(),
  );
  expect((await runCli(["results", "run.yaml", "--json"], dir)).stdout.split("\n")).toHaveLength(total);
  expect((await runCli(["run", "run.yaml"], dir)).stderr).toContain("Nothing to run");
  await expectNoProcesses(dir);
});
