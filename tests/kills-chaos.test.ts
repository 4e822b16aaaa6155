import { renameSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { readHistory, readSnapshot, scanJournal } from "@blockyard/journal";
import { describe, expect, test } from "vitest";
import { expectNoProcesses, processesOf, runProgram, writeFiles } from "./helpers.js";
import { Kills, SEED } from "./kills.js";
import { PYTHON } from "./python.js";
import { json, project } from "./recovery-project.js";
import { kill, linesOf, runDirIn } from "./recovery-scenarios.js";

const upTo = (last: number): number[] => Array.from({ length: last }, (_, at) => at + 1);

/** The journal has one success for each key, and no other, and all of the run's blocks have ended. */
async function expectSettledOnce(dir: string, runDir: string, keys: string[], story: string): Promise<void> {
  const successes: string[] = [];
  scanJournal(
    runDir,
    0,
    (record) => record.type === "task" && record.state === "succeeded" && successes.push(record.key),
  );
  expect(successes.sort(), story).toEqual(keys.sort());
  expect(
    [...readHistory(runDir).blocks.values()].filter(({ state }) => state !== "ended"),
    story,
  ).toEqual([]);
  await expectNoProcesses(dir);
}

// Every output is written in two halves, so one that a killed task left would show in a sum.
const SQUARE = `
import fcntl, time

def square(m, n, file):
    with open("began", "a") as log:
        log.write(f"square {m} {n}\\n")
    with open("licence-a", "w") as a, open("licence-b", "w") as b:
        if not any(is_free(licence) for licence in (a, b)):
            open("faults", "a").write(f"square {m} {n} found no licence\\n")
        value = int(open(file).read()) ** 2
        with open(f"squares/{m}-{n}", "a") as out:
            out.write("1000\\n")
            out.flush()
            time.sleep(0.1)
            out.write(f"{value - 1000}\\n")
    return {"square": value}

def is_free(licence):
    try:
        fcntl.flock(licence, fcntl.LOCK_EX | fcntl.LOCK_NB)
        return True
    except OSError:
        return False
`;

// It counts for as long as the faults last, and keeps a sum that only an unbroken count gives.
const COUNT = `
exec 7>counting; flock -n 7 || echo "count runs twice at once" >>faults
state=$BLOCKYARD_CHECKPOINT_DIR/state step=0 sum=0 warned=
trap warned=1 TERM
[[ ! -e $state ]] || read -r step sum <"$state"
((step >= $(sort -n steps | tail -n 1))) || echo "count went back to $step" >>faults
until [[ -e enough ]]; do
  [[ ! $warned ]] || exit 0
  step=$((step + 1)) sum=$((sum + step))
  echo "$step $sum" >"$state.new" && mv "$state.new" "$state" && echo "$step" >>steps
  sleep 0.3
done
echo "[$step, $sum]" >counted`;

function runFile(rows: number, endless: boolean): string {
  const stubborn = { retries: 99, max_node_losses: 99 };
  // One node each: a block that lost a node and went on would keep its licences until `count` had ended.
  const provider = { type: "local", cores_per_node: 3, oversubscribe: true };
  const split = `echo "split $m" >>began; mkdir -p "parts/$m"
    for n in 1 2 3; do printf "$m" >>"parts/$m/$n"; sleep 0.03; echo "$n" >>"parts/$m/$n"; done`;
  const tasks = {
    split: { run: split, matrix: { m: { from: 1, to: rows } }, inputs: ["steps.py"], outputs: ["parts/$m"] },
    square: {
      ...{ call: "./steps.py#square", python: PYTHON, each: "split", needs: ["split"], files: "parts/{m}/{n}" },
      ...{ inputs: ["$file"], outputs: ["squares/$m-$n"], uses: { licence: 1 } },
    },
    sum: {
      run: `echo "sum $m" >>began; echo $(($(xargs cat <"$BLOCKYARD_NEEDED_FILES" | paste -sd+)))`,
      ...{ each: "split", needs: ["square"], value: "json" },
    },
    count: { run: COUNT, outputs: ["counted"], checkpoint: { before: "5s", max_restarts: 99 } },
    ...(endless && { endless: { run: "exec sleep 9876" } }),
  };
  return JSON.stringify({
    heartbeat_timeout: "15s",
    limits: { licence: 2 },
    executors: { here: { provider, scaling: { max_blocks: 2, idle_timeout: "10m" } } },
    tasks: Object.fromEntries(Object.entries(tasks).map(([name, task]) => [name, { ...task, ...stubborn }])),
  });
}

describe.skipIf(!PYTHON)(`under kills of everything (seed ${SEED})`, () => {
  test("a pipeline that is reloaded as it goes settles each task once, with the right value", async () => {
    let rows = 1;
    const { dir, blockyard } = project({ "run.yaml": runFile(rows, true), "steps.py": SQUARE, steps: "0\n" });
    const kills = new Kills(dir, () => blockyard("run", "--keep"));
    const edit = (endless = true): void => {
      writeFiles(dir, { next: runFile(rows, endless) });
      renameSync(join(dir, "next"), join(dir, "run.yaml"));
    };
    const succeeds = (command: string, ...args: string[]): Promise<void> =>
      kills.until(async () => (await blockyard(command, ...args)).exitCode === 0);
    const killClient = async (command: string, ...args: string[]): Promise<void> => {
      const client = blockyard(command, ...args);
      await Promise.race([client, sleep(200 + kills.roll(600))]);
      await kill(client);
    };
    const isEndlessRunning = (): boolean => processesOf(dir).some(({ command }) => command === "sleep 9876");

    const faults = {
      ...kills.faults,
      "a reload is killed": () => {
        rows++;
        edit();
        return killClient("reload");
      },
      "a follower is killed": () => killClient("logs", "count", "--follow"),
      "a client cancels a task, and another asks for it again": async () => {
        await kills.until(isEndlessRunning);
        await succeeds("cancel", "endless");
        await kills.until(() => !isEndlessRunning());
        await succeeds("reload", "--rerun", "endless");
      },
    };
    await kills.inflict(faults, () => {
      rows++;
      edit();
      return succeeds("reload");
    });

    edit(false);
    await succeeds("reload");
    await kills.until(() => !isEndlessRunning() && linesOf(dir, "steps").length > 1);
    writeFiles(dir, { enough: "" });
    const total = 5 * rows + 1;
    await kills.until(() => readSnapshot(runDirIn(dir))?.tasks.succeeded === total);
    await blockyard("cancel");
    expect((await kills.coordinator).exitCode, kills.story).toBe(0);

    const expected: Record<string, unknown> = { count: undefined };
    for (const m of upTo(rows)) {
      const squares = upTo(3).map((n) => (10 * m + n) ** 2);
      for (const n of upTo(3)) expected[`square[file=parts/${m}/${n},m=${m},n=${n}]`] = { square: squares[n - 1] };
      expected[`split[m=${m}]`] = undefined;
      expected[`sum[m=${m}]`] = squares.reduce((sum, square) => sum + square);
    }
    const results = (await blockyard("results")).stdout.split("\n").map((line) => JSON.parse(line));
    expect(Object.fromEntries(results.map(({ key, value }) => [key, value ?? undefined])), kills.story).toEqual(
      expected,
    );
    const [steps, sum] = JSON.parse(linesOf(dir, "counted")[0] as string);
    expect(sum).toBe((steps * (steps + 1)) / 2);
    expect(linesOf(dir, "faults"), kills.story).toEqual([]);
    expect(await json(blockyard("run", "--json")), kills.story).toMatchObject({ tasks: { total, reused: total } });
    await expectSettledOnce(dir, runDirIn(dir), Object.keys(expected), kills.story);
  }, 900_000);

  test("a program's Python and JavaScript tasks settle once, each with the shared value that it was given", async () => {
    const perWave = 12;
    // One value lasts, and is large enough for a file. Each wave has its own too, and releases it.
    const program = `
      import { existsSync, readFileSync } from "node:fs";
      import { setTimeout as sleep } from "node:timers/promises";
      import { start } from "blockyard";
      const provider = { type: "local", nodesPerBlock: 2, coresPerNode: 2, oversubscribe: true };
      const here = { provider, scaling: { maxBlocks: 1, idleTimeout: "10m" } };
      const yard = await start({ runDir: "run", heartbeatTimeout: "10s", executors: { here } });
      const { look_up } = await yard.load(new URL("./steps.py", import.meta.url), { python: ${JSON.stringify(PYTHON)} });
      const table = yard.share(Array.from({ length: 200_000 }, (_, at) => 3 * at));
      const add = (table, own, found) => table.length + own.wave + found.value;
      const options = (key) => ({ key, retries: 99, maxNodeLosses: 99 });
      const waves = [];
      for (let isLast = false; !isLast; await sleep(25)) {
        isLast = existsSync("enough");
        for (let wave = waves.length; wave < readFileSync("waves", "utf8").length; wave++) {
          const own = yard.share({ wave, padding: "x".repeat(100_000) });
          const tasks = Array.from({ length: ${perWave} }, async (_, n) => {
            const found = await yard.submit(look_up, [table, own, n], options("python " + wave + " " + n));
            const sum = await yard.submit(add, [table, own, found], options("node " + wave + " " + n));
            const { stdout } = await yard.exec("echo " + sum, options("shell " + wave + " " + n));
            return Number(stdout);
          });
          waves.push(Promise.all(tasks).finally(() => own.release()));
        }
      }
      console.log(JSON.stringify({ values: await Promise.all(waves) }));
      await yard.close();`;
    const steps = `
import time
def look_up(table, own, n):
    with open("began", "a") as log:
        log.write(f"{own['wave']} {n}\\n")
    time.sleep(0.1)
    return {"value": table[1000 * own["wave"] + n]}`;
    const { dir } = project({ "steps.py": steps, waves: "" });
    const kills = new Kills(dir, () => runProgram(program, dir));
    let waves = 0;
    await kills.inflict(kills.faults, async () => writeFiles(dir, { waves: "x".repeat(++waves) }));
    writeFiles(dir, { enough: "" });

    const each = <T>(make: (wave: number, n: number) => T): T[][] =>
      upTo(waves).map((wave) => upTo(perWave).map((n) => make(wave - 1, n - 1)));
    const values = each((wave, n) => 200_000 + wave + 3 * (1000 * wave + n));
    expect(await json(kills.coordinator), kills.story).toEqual({ values });
    const keys = each((wave, n) => ["python", "node", "shell"].map((kind) => `${kind} ${wave} ${n}`)).flat(2);
    await expectSettledOnce(dir, join(dir, "run"), keys, kills.story);
  }, 900_000);
});
