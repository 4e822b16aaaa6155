import { setImmediate as turn } from "node:timers/promises";
import { BlockyardError, type ErrorCode } from "@blockyard/core";
import type { Prepared, RunStatus, Settled } from "@blockyard/core/engine";
import { type CommandWork, type Identity, sharedOf } from "@blockyard/core/protocol";
import { openJournal } from "@blockyard/journal";
import { type Coordinator, Run } from "@blockyard/runtime";
import fc from "fast-check";
import { expect, test } from "vitest";
import { tempDir } from "../../../../tests/helpers.js";
import { campaignOf } from "../../../app/test/run-file/helpers.js";
import type { RunOptions } from "../../../runtime/src/run/run.js";
import { Feed } from "../../src/graph/feed.js";
import { type Choice, select } from "../../src/graph/selection.js";
import type { Campaign } from "../../src/graph/types.js";

interface Script {
  readonly choice?: Choice;
  readonly fails?: (key: string) => ErrorCode | false;
  /** The coordinator dies after this many tasks have settled. */
  readonly dieAfter?: number;
  /** Which of the unsettled tasks ends next. */
  readonly pick?: (count: number) => number;
  readonly lookAhead?: number;
  readonly stdout?: (key: string) => string;
  readonly maxFailures?: number;
}

/** One run against a real journal, with a scripted coordinator that settles one task a turn. */
async function runOnce(campaign: Campaign, runDir: string, script: Script = {}) {
  const journal = await openJournal(runDir);
  const selection = select(campaign, journal, script.choice);
  for (const [group, { reruns }] of selection.groups) for (const row of reruns) journal.recordStale(group.keyOf(row));
  const pending: { identity: Identity; onSettled: (settled: Settled) => void }[] = [];
  const seen = {
    ran: [] as string[],
    works: new Map<string, CommandWork>(),
    forecasts: [] as number[],
    held: new Set<object>(),
    window: 0,
    sealedAt: -1,
  };
  let forecast = 0;
  const coordinator: Partial<Coordinator> = {
    briefStatus: () => ({ tasks: { running: 0 } }) as RunStatus,
    follows: { end() {} } as Partial<Coordinator["follows"]> as Coordinator["follows"],
    hold: (value) => {
      seen.held.add(value);
      return () => seen.held.delete(value);
    },
    tasks: () => [],
    lookAhead: () => script.lookAhead ?? 100,
    forecast: (_, change) => {
      forecast += change;
    },
    seal: (upcoming = 0) => {
      if (upcoming === 0 && seen.sealedAt < 0) seen.sealedAt = seen.ran.length;
    },
    submit: (prepared, work, onSettled, extra) => {
      const identity = extra?.identity as Identity;
      seen.works.set(identity.key, work as CommandWork);
      const task = { id: pending.length, prepared, identity, context: extra?.context };
      pending.push({ identity, onSettled: (settled) => onSettled(settled, task) });
      return task;
    },
  };
  const prepared = new Map(campaign.groups.flatMap(({ classes }) => classes.map((one) => [one, one as Prepared])));
  const run = new Run({ journal, workDir: runDir, planned: selection.counts } as Partial<RunOptions> as RunOptions);
  const started = await run.start(async () => coordinator as Coordinator);
  const { maxFailures } = script;
  const feed = new Feed({ campaign, selection, run, journal, prepared, codes: new Map(), maxFailures });
  let end: { reason: unknown } | undefined;
  void (started ? feed.run() : Promise.resolve()).then((reason) => {
    end = { reason };
  });
  for (await turn(); !end; await turn()) {
    seen.window = Math.max(seen.window, pending.length);
    seen.forecasts.push(forecast + pending.length);
    if (seen.ran.length === script.dieAfter) feed.stop("died");
    else if (pending.length > 0) {
      const [{ identity, onSettled }] = pending.splice(script.pick?.(pending.length) ?? 0, 1) as [(typeof pending)[0]];
      const code = script.fails?.(identity.key);
      const output = {
        exitCode: code ? 1 : 0,
        stdout: script.stdout?.(identity.key) ?? `out of ${identity.key}`,
        stderr: "",
      };
      const error = code ? new BlockyardError(code, "no") : undefined;
      const settled = { state: code ? "failed" : "succeeded", error, output, attempts: 1, ms: 1, cores: 1 } as const;
      seen.ran.push(identity.key);
      journal.recordTask(identity, settled);
      onSettled(settled);
      await turn();
    }
  }
  const { succeeded, reused, failed, skipped } = journal.snapshot().tasks;
  const tally = { succeeded: succeeded - reused, failed, skipped };
  journal.close();
  return {
    ...seen,
    tally,
    reason: end.reason,
    forecast,
    counts: selection.counts,
    left: pending.map(({ identity }) => identity),
  };
}

function pipeline(molecules = "a, b, c", extra = ""): Promise<Campaign> {
  return campaignOf(`
setup: { run: x }
energy: { run: x, matrix: { m: [${molecules}], basis: [s, l] }, needs: setup }
fit: { run: x, matrix: { m: [${molecules}] }, needs: energy }
collect: { run: x, needs: fit ${extra} }`);
}

const failing = (bad: string) => (key: string) => key === bad && "COMMAND_FAILED";
const where = (name: string, ...values: string[]) => new Map([[name, new Set(values)]]);

test("a failure skips only what depends on it, and the next run does only that", async () => {
  const [campaign, dir] = [await pipeline(), tempDir()];
  const first = await runOnce(campaign, dir, { fails: failing("energy[basis=l,m=b]") });
  expect(first.tally).toEqual({ succeeded: 8, failed: 1, skipped: 2 });
  expect((await runOnce(campaign, dir)).ran).toEqual(["energy[basis=l,m=b]", "fit[m=b]", "collect"]);
  expect((await runOnce(campaign, dir)).ran).toEqual([]);
});

test("a collecting step may run anyway, sees every state, and runs again after the fix", async () => {
  const [campaign, dir] = [await pipeline("a, b", ", allow_failed_needs: true"), tempDir()];
  const { works } = await runOnce(campaign, dir, { fails: failing("energy[basis=l,m=b]") });
  const lines = works.get("collect")?.files?.BLOCKYARD_NEEDS?.trimEnd().split("\n") ?? [];
  expect(lines.map((line) => JSON.parse(line))).toMatchObject([
    { task: "fit", parameters: { m: "a" }, state: "succeeded", exit_code: 0, stdout: "out of fit[m=a]" },
    { task: "fit", parameters: { m: "b" }, state: "skipped", error: expect.stringContaining("energy[basis=l,m=b]") },
  ]);
  expect((await runOnce(campaign, dir)).ran).toContain("collect");
});

test("the tasks that need a large result have one copy of it between them, whatever else each needs", async () => {
  const campaign = await campaignOf(`
big: { run: x, matrix: { m: [a, b] } }
own: { run: x, matrix: { n: { from: 1, to: 20 } } }
use: { run: x, matrix: { n: { from: 1, to: 20 }, m: [a, b] }, needs: [own, big] }`);
  const stdout = (key: string): string => (key.startsWith("big") ? key.repeat(5000) : key);
  const { works, held } = await runOnce(campaign, tempDir(), { stdout });
  const shared = [...works.values()].flatMap((work) => sharedOf({ ...work, kind: "command" }));
  expect([shared.length, new Set(shared).size]).toEqual([40, 2]);
  expect(held.size).toBe(0);
});

test("an order-only need passes nothing on", async () => {
  const campaign = await campaignOf("a: { run: x }\nb: { run: x, needs: [{ task: a, order_only: true }] }");
  const { ran, works } = await runOnce(campaign, tempDir());
  expect([ran, works.get("b")?.files]).toEqual([["a", "b"], undefined]);
});

test("sorting reruns nothing; adding or removing a row reruns only it and what collects it", async () => {
  const dir = tempDir();
  await runOnce(await pipeline(), dir);
  expect((await runOnce(await pipeline("c, a, b"), dir)).ran).toEqual([]);
  expect((await runOnce(await pipeline("c, a"), dir)).ran).toEqual(["collect"]);
  expect((await runOnce(await pipeline("c, d, a"), dir)).ran).toEqual([
    "energy[basis=s,m=d]",
    "energy[basis=l,m=d]",
    "fit[m=d]",
    "collect",
  ]);
});

test.each([
  ["run: y", true],
  ["run: x, init: i", true],
  ["run: x, wrapper: [w]", true],
  ["run: x, env: { A: b }", true],
  ["run: x, cwd: d", true],
  ["run: x, stdout: o", true],
  ["run: x, stderr: o", true],
  ["run: x, resources: { memory: 9G }, retries: 3, priority: 1, executor: local", false],
])("from `run: x` to `%s`, changed is %s", async (now, changed) => {
  const dir = tempDir();
  await runOnce(await campaignOf("a: { run: x }\nb: { run: x, needs: a }"), dir);
  const { ran } = await runOnce(await campaignOf(`a: { ${now} }\nb: { run: x, needs: a }`), dir);
  expect(ran).toEqual(changed ? ["a", "b"] : []);
});

function sized(rows: string, energy = "run: x, resources: { memory: $mem }"): Promise<Campaign> {
  return campaignOf(`
energy: { table: [${rows}], matrix: { basis: [s, l] }, ${energy} }
fit: { run: x, table: [${rows}], needs: energy }`);
}

test("raising a row's memory cell runs only what had not succeeded, and dependants still get the rest", async () => {
  const dir = tempDir();
  await runOnce(await sized("{ m: a, mem: 1 }, { m: b, mem: 1 }"), dir, {
    fails: failing("energy[basis=l,m=b,mem=1]"),
  });
  const raised = await sized("{ m: a, mem: 2 }, { m: b, mem: 4 }");
  const { ran, works } = await runOnce(raised, dir);
  expect(ran).toEqual(["energy[basis=l,m=b,mem=4]", "fit[m=b,mem=4]"]);
  expect(works.get("fit[m=b,mem=4]")?.files?.BLOCKYARD_NEEDS).toContain("out of energy[basis=s,m=b,mem=1]");
  expect((await runOnce(raised, dir)).ran).toEqual([]);
  expect((await runOnce(raised, dir, { choice: { rerun: ["energy"], where: where("m", "a") } })).ran).toHaveLength(3);
  expect((await runOnce(raised, dir)).ran).toEqual([]);
});

test.each([
  ["the column is added later", "{ m: a }", "{ m: a, mem: 2 }", "run: x, resources: { memory: $mem }", 0],
  [
    "the row is copied",
    "{ m: a, mem: 1 }",
    "{ m: a, mem: 2 }, { m: a, mem: 1 }",
    "run: x, resources: { memory: $mem }",
    3,
  ],
  ["the request becomes fixed", "{ m: a, mem: 1 }", "{ m: a, mem: 1 }", "run: x, resources: { memory: 9G }", 0],
  ["another cell is edited", "{ m: a, mem: 1 }", "{ m: b, mem: 2 }", "run: x, resources: { memory: $mem }", 3],
  ["the command is edited", "{ m: a, mem: 1 }", "{ m: a, mem: 2 }", "run: y, resources: { memory: $mem }", 3],
  ["it counts cores", "{ m: a, mem: 1 }", "{ m: a, mem: 2 }", "run: x, resources: { cores: $mem }", 3],
])("a memory column: %s", async (_, before, after, energy, runs) => {
  const dir = tempDir();
  await runOnce(await sized(before, "run: x"), dir);
  expect((await runOnce(await sized(after, energy), dir)).ran).toHaveLength(runs);
});

test.each(["run: x $mem", "run: x, key: [m, mem, basis]"])(
  "with `%s`, a memory cell is part of the task",
  async (task) => {
    const [dir, energy] = [tempDir(), `${task}, resources: { memory: $mem }`];
    await runOnce(await sized("{ m: a, mem: 1 }", energy), dir);
    expect((await runOnce(await sized("{ m: a, mem: 2 }", energy), dir)).ran).toHaveLength(3);
  },
);

test("a dependant reruns after its upstream did, though the coordinator died in between", async () => {
  const [campaign, dir] = [await pipeline("a"), tempDir()];
  await runOnce(campaign, dir);
  expect((await runOnce(campaign, dir, { choice: { rerun: ["fit"] }, dieAfter: 1 })).ran).toEqual(["fit[m=a]"]);
  expect((await runOnce(campaign, dir)).ran).toEqual(["collect"]);
});

test("wherever coordinators die, each task runs once, after what it needs, and keeps its identity", async () => {
  const campaign = await pipeline();
  await fc.assert(
    fc.asyncProperty(fc.array(fc.nat(5), { maxLength: 4 }), fc.infiniteStream(fc.nat()), async (deaths, picks) => {
      const dir = tempDir();
      const pick = (count: number): number => picks.next().value % count;
      const ran: string[] = [];
      let left: Identity[] = [];
      for (const dieAfter of [...deaths, undefined]) {
        expect((await runOnce(campaign, dir, { dieAfter: 0 })).left).toEqual(expect.arrayContaining(left));
        const run = await runOnce(campaign, dir, { dieAfter, pick });
        ran.push(...run.ran);
        left = run.left;
      }
      expect([ran.length, new Set(ran).size, ran[0], ran.at(-1)]).toEqual([11, 11, "setup", "collect"]);
      for (const key of ran.filter((one) => one.startsWith("energy"))) {
        expect(ran.indexOf(key)).toBeLessThan(ran.indexOf(`fit[m=${key.at(-2)}]`));
      }
    }),
    { seed: 7, numRuns: 25 },
  );
});

test("--where runs the matching rows and what they need, but not a step that needs the others", async () => {
  const [campaign, dir] = [await pipeline(), tempDir()];
  const first = await runOnce(campaign, dir, { choice: { where: where("m", "b") } });
  expect(first.ran).toEqual(["setup", "energy[basis=s,m=b]", "energy[basis=l,m=b]", "fit[m=b]"]);
  expect(first.counts).toEqual({ chosen: 4, reused: 0, leftOut: 7 });
  expect((await runOnce(campaign, dir, { choice: { where: where("m", "a", "c") } })).ran.at(-1)).toBe("collect");
});

test("--rerun with --where redoes only the matching rows and their dependants", async () => {
  const [campaign, dir] = [await pipeline(), tempDir()];
  await runOnce(campaign, dir);
  const { ran } = await runOnce(campaign, dir, { choice: { rerun: ["fit"], where: where("m", "c") } });
  expect(ran).toEqual(["fit[m=c]", "collect"]);
});

test("--limit takes the first rows still to do through every stage", async () => {
  const [campaign, dir] = [await pipeline(), tempDir()];
  const choice = { limit: 2 };
  expect((await runOnce(campaign, dir, { choice })).ran).toEqual([
    "setup",
    "energy[basis=s,m=a]",
    "energy[basis=l,m=a]",
    "fit[m=a]",
  ]);
  expect((await runOnce(campaign, dir, { choice })).ran).toEqual([
    "energy[basis=s,m=b]",
    "energy[basis=l,m=b]",
    "fit[m=b]",
  ]);
});

const many = () =>
  campaignOf("a: { run: x, matrix: { n: { from: 1, to: 50 } } }\nb: { run: x, needs: a, allow_failed_needs: true }");

test("only a window is submitted, the coordinator sees the whole demand, and the run is sealed last", async () => {
  const { window, forecasts, sealedAt } = await runOnce(await many(), tempDir(), { lookAhead: 4 });
  expect(window).toBe(4);
  expect(forecasts.slice(0, 3)).toEqual([50, 49, 48]);
  expect(sealedAt).toBe(50);
});

test("max_failures stops the feed", async () => {
  const { ran, reason } = await runOnce(await many(), tempDir(), { maxFailures: 3, fails: () => "COMMAND_FAILED" });
  expect([ran.length, reason]).toEqual([3, expect.objectContaining({ message: "Stopped early, after 3 failures" })]);
});

test("a spent budget fails no task, floods nothing, and lets no collecting step run", async () => {
  const run = await runOnce(await many(), tempDir(), { lookAhead: 4, fails: () => "LIMIT_REACHED" });
  expect(run).toMatchObject({ reason: { code: "LIMIT_REACHED" }, forecast: 0, tally: { failed: 0, skipped: 0 } });
  expect(run.ran).toHaveLength(4);
});
