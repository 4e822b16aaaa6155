// The measures that have no peer.
import { medians, runSubject, show, subjectPath } from "./figures.mjs";

/** Long measures take at most `mostRounds`. */
async function figuresOf({ rounds }, subject, sizes, mostRounds = rounds) {
  const seen = [];
  for (let round = 0; round < Math.min(rounds, mostRounds); round++) {
    seen.push(await runSubject([process.execPath, subjectPath(subject)], sizes));
  }
  return medians(seen);
}

const percent = (share) => show(100 * share, "%");

async function busy(run) {
  const { busy } = await figuresOf(run, "blockyard.mjs", { busy: run.quick ? 50 : 1000 });
  return { figures: [], targets: [{ target: "at least 95%", seen: percent(busy), met: busy >= 0.95 }] };
}

async function mixed(run) {
  const { uniform, mixed } = await figuresOf(run, "blockyard.mjs", { mixed: run.quick ? 2000 : 100_000 });
  return {
    figures: [
      ["1 core each", show(uniform, "/s")],
      ["1 and 2 cores in turn", show(mixed, "/s")],
    ],
    targets: [{ target: "a third of the uniform rate", seen: show(mixed / uniform, " x"), met: mixed >= uniform / 3 }],
  };
}

async function submitted(run) {
  const tasks = run.quick ? 20_000 : 1_000_000;
  const { peakMb, submitUs } = await figuresOf(run, "blockyard.mjs", { submitted: tasks }, 3);
  return {
    figures: [["Time in each call of submit", show(submitUs, " µs")]],
    targets: [{ target: `${show(tasks)} tasks in 500 MB`, seen: show(peakMb, " MB"), met: peakMb <= 500 }],
  };
}

async function map(run) {
  const items = run.quick ? 50_000 : 10_000_000;
  const { earlyMb, peakMb, rate } = await figuresOf(run, "blockyard.mjs", { map: items }, 1);
  const growth = peakMb / earlyMb;
  return {
    figures: [
      ["Items", show(rate, "/s")],
      [`Peak memory after ${show(items / 10)}`, show(earlyMb, " MB")],
      [`Peak memory after ${show(items)}`, show(peakMb, " MB")],
    ],
    targets: [{ target: "flat, that is, within 1.25 x", seen: show(growth, " x"), met: growth <= 1.25 }],
  };
}

async function managers(run) {
  const [many, tasks] = run.quick ? [100, 25_600] : [2000, 512_000];
  const few = await figuresOf(run, "many-managers.mjs", { managers: 20, tasks }, 3);
  const most = await figuresOf(run, "many-managers.mjs", { managers: many, tasks }, 3);
  const ratio = most.cpuUs / few.cpuUs;
  const describe = ({ cpuUs, batch }) => `${show(cpuUs, " µs")}, ${show(batch)} results to a message`;
  return {
    figures: [
      ["Coordinator CPU per task, 20 managers", describe(few)],
      [`Coordinator CPU per task, ${show(many)} managers`, describe(most)],
      [`Coordinator CPU to register one of ${show(many)}`, show(most.registerCpuMs / many, " ms")],
      ["Time for all, dialling from one process", show(most.registerMs, " ms")],
    ],
    targets: [
      { target: `all ${show(many)} register`, seen: String(most.registered), met: most.registered === many },
      {
        target: "CPU per task at most twice that with 20, at equal batch sizes",
        seen: show(ratio, " x"),
        met: Math.abs(most.batch / few.batch - 1) <= 0.1 ? ratio <= 2 : undefined,
      },
    ],
  };
}

/** Over nearly all of the 30 s for which an idle block is kept. */
async function idle(run) {
  const { coordinator, manager, managerMb } = await figuresOf(run, "blockyard.mjs", { idle: run.quick ? 2 : 25 }, 3);
  return {
    figures: [],
    targets: [
      { target: "coordinator under 1% of a core", seen: percent(coordinator), met: coordinator < 0.01 },
      { target: "manager under 1% of a core", seen: percent(manager), met: manager < 0.01 },
      { target: "manager under 80 MB", seen: show(managerMb, " MB"), met: managerMb < 80 },
    ],
  };
}

export const solo = {
  busy: { title: "workers' time spent in 10 ms spinning functions", measure: busy },
  mixed: { title: "no-op functions of two shapes on one 2-core node", measure: mixed },
  submitted: { title: "the coordinator's peak memory, with every task submitted at once", measure: submitted },
  map: { title: "the coordinator's memory during a long map", measure: map },
  managers: { title: "simulated managers of 64 slots, with TLS on Unix sockets", measure: managers },
  idle: { title: "a block with nothing to do", measure: idle },
};
