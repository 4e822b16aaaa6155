import type * as z from "zod";
import type { Engine } from "../../src/engine/engine.js";
import type { ExecutorPolicy } from "../../src/executors/executor.js";
import { scalingSchema } from "../../src/executors/scaling-options.js";
import type { BlockStatus, ScalingDecision } from "../../src/executors/status.js";
import type { BlockLayout, Discovery } from "../../src/providers/provider.js";
import type { NodeShape } from "../../src/resources/types.js";
import { workersSchema } from "../../src/resources/workers.js";
import { workOfLength } from "../../src/simulation/manager.js";
import type { ClusterModel } from "../../src/simulation/scheduler.js";
import { Simulation, type SimulationOptions } from "../../src/simulation/simulation.js";
import type { Settled, TaskOptions } from "../../src/tasks/types.js";

export const SECOND = 1000;
export const MINUTE = 60 * SECOND;
export const HOUR = 60 * MINUTE;
/** A Monday, at midnight UTC. */
export const START_MS = Date.UTC(2026, 0, 5);

export interface ExecutorSketch {
  name?: string;
  node?: Partial<NodeShape>;
  layout?: Partial<BlockLayout>;
  discovery?: Discovery;
  workers?: z.input<typeof workersSchema>;
  scaling?: z.input<typeof scalingSchema>;
  cluster?: Partial<ClusterModel>;
}

/** An executor whose hints are true, unless `layout` says otherwise. */
export function executor(sketch: ExecutorSketch = {}) {
  const node = { cores: 4, memoryMb: 16_384, gpus: 0, ...sketch.node };
  const policy: ExecutorPolicy = {
    name: sketch.name ?? "cpu",
    layout: { nodes: 1, hints: node, walltimeMs: 24 * HOUR, ...sketch.layout },
    discovery: sketch.discovery,
    workers: workersSchema.parse(sketch.workers ?? {}),
    scaling: scalingSchema.parse({ maxBlocks: 10, ...sketch.scaling }),
    hostName: "simulated",
  };
  return { policy, cluster: { node, queueWaitMs: () => 10 * SECOND, ...sketch.cluster } };
}

export interface Tracked {
  settled?: Settled;
  /** From the start of the run. */
  settledAtMs?: number;
  runs: number;
  cancel(): void;
}

/** A simulated run that keeps what tests want to look at. */
export function run(sketches: ExecutorSketch | ExecutorSketch[] = {}, options: Partial<SimulationOptions> = {}) {
  const tasks: Tracked[] = [];
  const decisions: ScalingDecision[] = [];
  const notices: string[] = [];
  const blocks = new Map<string, BlockStatus>();
  const sim = new Simulation({
    executors: [sketches].flat().map(executor),
    startMs: START_MS,
    tickMs: SECOND,
    onRan: (attempt) => (tasks[Number(attempt.identity?.key)] as Tracked).runs++,
    onEffect: (effect) => {
      if (effect.type === "decision") decisions.push(effect.decision);
      if (effect.type === "notice") notices.push(effect.notice.message);
      if (effect.type === "block") blocks.set(effect.block.id, effect.block);
    },
    ...options,
  });
  sim.start();
  const engine = () => sim.engine as Engine;
  const elapsedMs = () => sim.clock.nowMs - START_MS;

  function submit(lengthMs: number, options: Partial<TaskOptions> = {}, then?: () => void): Tracked {
    const prepared = engine().prepare({ name: "task", needs: {}, ...options });
    const onSettled = (settled: Settled) => {
      Object.assign(tracked, { settled, settledAtMs: elapsedMs() });
      then?.();
    };
    const task = engine().submit(prepared, workOfLength(lengthMs), onSettled, {
      key: String(tasks.length),
      fingerprint: "",
    });
    const cancel = () => {
      engine().cancel(task, Object.assign(new Error("cancelled"), { code: "CANCELLED" as const }));
      sim.wake();
    };
    const tracked: Tracked = { runs: 0, cancel };
    tasks.push(tracked);
    sim.wake();
    return tracked;
  }

  return {
    sim,
    tasks,
    decisions,
    notices,
    engine,
    elapsedMs,
    submit,
    submitMany: (count: number, lengthMs: number, options?: Partial<TaskOptions>) =>
      Array.from({ length: count }, () => submit(lengthMs, options)),
    jobs: () => [...sim.scheduler.jobs.values()],
    live: () => [...sim.scheduler.live],
    blocks: () => [...blocks.values()],
    status: () => engine().status(sim.clock.nowMs),
    advance(ms: number) {
      let reached = false;
      sim.clock.after(ms, () => {
        reached = true;
      });
      sim.clock.runUntil(() => reached);
    },
    /** Goes on until every task has settled, and gives the distinct ways in which they did. */
    finish(limitMs = 48 * HOUR) {
      if (
        !sim.clock.runUntil(
          () => engine().state.unsettled === 0 && engine().state.effects.length === 0,
          sim.clock.nowMs + limitMs,
        )
      ) {
        throw new Error(`The run hung: ${JSON.stringify(engine().status(sim.clock.nowMs).waits)}`);
      }
      return [...new Set(tasks.map(({ settled }) => settled?.error?.code ?? settled?.state))].sort();
    },
  };
}
