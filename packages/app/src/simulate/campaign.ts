import { type Campaign, countPlaceholders, type Group, Progress, type Selection } from "@blockyard/campaign";
import type { BlockyardError } from "@blockyard/core";
import { type Amounts, type ExecutorPolicy, HOUR_MS, type OnSettled, type Prepared } from "@blockyard/core/engine";
import type { NodeShape } from "@blockyard/core/resources";
import { between, type Random, Simulation, seeded, workOfLength } from "@blockyard/core/simulation";

const HORIZON_MS = 366 * 24 * HOUR_MS;
/** A long run need not be looked at every second to come out the same. */
const TICK_MS = 30_000;

/** Lengths of time spread evenly between two bounds. */
export type Spread = readonly [lowMs: number, highMs: number];

export interface Scenario {
  readonly executors: readonly { readonly policy: ExecutorPolicy; readonly node: NodeShape }[];
  readonly limits?: Amounts;
  readonly queueWait: Spread;
  readonly seed: number;
  readonly startMs: number;
  lengthOf(group: Group, taskClass: number): Spread;
  /** How many tasks a row stands for, which is one unless it is a placeholder. */
  sizeOf(group: Group, row: number): number;
}

export interface Forecast {
  readonly finishSeconds: number;
  readonly nodeHours: number;
  readonly blocks: number;
  /** The share of the blocks' core time that went into tasks which succeeded. */
  readonly utilisation: number;
  readonly succeeded: number;
  /** Why the other tasks did not, if there are any. */
  readonly problem?: string;
}

function draw(random: Random, [lowMs, highMs]: Spread): number {
  return between(random, lowMs, highMs);
}

/** Runs the chosen tasks through the engine on a virtual clock. */
export function simulateCampaign(campaign: Campaign, selection: Selection, scenario: Scenario): Forecast {
  const { executors, seed, startMs } = scenario;
  const waits = seeded(seed);
  // Drawn ahead, so that every scenario with this seed has the same tasks, in whatever order they come up.
  const random = seeded(seed + 1);
  const lengths = new Map(
    campaign.groups.map((group) => {
      const length = (_: number, row: number): number => draw(random, scenario.lengthOf(group, group.classOf(row)));
      return [group, new Float64Array(group.rows.count).map(length)];
    }),
  );
  const sim = new Simulation({
    executors: executors.map(({ policy, node }) => {
      const queueWaitMs = (): number => (policy.layout.onHost ? 0 : draw(waits, scenario.queueWait));
      return { policy, cluster: { node, queueWaitMs, startupMs: policy.layout.onHost ? 200 : undefined } };
    }),
    limits: scenario.limits,
    startMs,
    tickMs: TICK_MS,
  });
  const engine = sim.start();
  const prepared = new Map<object, Prepared>();
  let failure: BlockyardError | undefined;
  let placeholders = countPlaceholders(selection);
  let unsettled = 0;
  let succeeded = 0;
  let usefulCoreMs = 0;

  const onReady = (group: Group, row: number): void => {
    const { options } = group.classes[group.classOf(row)] as Group["classes"][number];
    if (!prepared.has(options)) prepared.set(options, engine.prepare(options));
    const size = scenario.sizeOf(group, row);
    let left = size;
    let state: "succeeded" | "failed" = "succeeded";
    const onSettled: OnSettled = ({ error, cores }, { context: lengthMs }) => {
      failure ??= error;
      if (error) state = "failed";
      else usefulCoreMs += (lengthMs as number) * cores;
      if (--left === 0) progress.settle(group, row, state);
      unsettled--;
      if (!error) succeeded++;
      seal();
    };
    unsettled += size;
    if (group.rows.isPlaceholder(row)) placeholders--;
    const others = seeded(seed + 2 + row);
    for (let at = 0; at < size; at++) {
      const ms = at === 0 ? lengths.get(group)?.[row] : draw(others, scenario.lengthOf(group, group.classOf(row)));
      engine.submit(prepared.get(options) as Prepared, workOfLength(ms as number), onSettled, undefined, undefined, ms);
    }
  };
  const seal = (): void => engine.seal(placeholders > 0 ? Number.POSITIVE_INFINITY : progress.blocked);
  const progress: Progress = new Progress(campaign, { onReady }, (group, row) => selection.isChosen(group, row));
  progress.start();
  seal();
  const finished = sim.clock.runUntil(() => unsettled === 0, startMs + HORIZON_MS);
  const finishSeconds = (sim.clock.nowMs - startMs) / 1000;
  const problem = finished ? failure?.message : "The run was still going after a year";
  sim.close();

  let heldCoreMs = 0;
  for (const { block, startedAtMs = 0, endedAtMs = 0 } of sim.scheduler.jobs.values()) {
    const cores = executors.find(({ policy }) => policy.name === block.executor)?.node.cores ?? 0;
    if (startedAtMs > 0) heldCoreMs += cores * block.nodes * (endedAtMs - startedAtMs);
  }
  return {
    finishSeconds,
    nodeHours: sim.scheduler.nodeMs / HOUR_MS,
    blocks: sim.scheduler.jobs.size,
    utilisation: heldCoreMs > 0 ? usefulCoreMs / heldCoreMs : 0,
    succeeded,
    problem,
  };
}
