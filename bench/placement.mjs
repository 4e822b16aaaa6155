// The engine's cost per task on a small and on a large cluster, with every slot busy and one task ending at a time.
import { median, show } from "./measures/figures.mjs";
import { importCore } from "./subjects/source.mjs";

const core = await importCore(
  "engine/engine",
  "simulation/manager",
  "simulation/random",
  "executors/scaling-options",
  "resources/workers",
  "protocol/messages",
);
const quick = process.argv.includes("--quick");
const TASKS = quick ? 5000 : 100_000;
const NODE = { cores: 8, memoryMb: 32_768, gpus: 0 };
const SHAPES = [{ cores: 1 }, { cores: 2, memoryMb: 4096 }, { cores: 1, memoryMb: 8192 }];

/** With `backlog`, tasks always wait for room. Without, each new task is placed on a cluster that has some. */
function microsecondsPerTask(nodes, backlog) {
  const policy = {
    name: "cpu",
    hostName: "bench",
    layout: { nodes, hints: NODE },
    workers: core.workersSchema.parse({}),
    scaling: core.scalingSchema.parse({ minBlocks: 1 }),
  };
  const options = { policies: [policy], runId: "b", earlierBlocks: [], heartbeatTimeoutMs: 60_000, tickMs: 1000 };
  const engine = new core.Engine({ ...options, isWindowOpen: () => false }, 0);
  const random = core.seeded(1);
  const running = [];
  let nowMs = 0;
  const step = () => {
    for (const { type, manager, message } of engine.step(nowMs)) {
      if (type === "send" && message.type === "run") for (const { id } of message.attempts) running.push([manager, id]);
    }
  };
  step();
  for (let node = 0; node < nodes; node++) {
    const manager = `n${node}`;
    const facts = { block: "1", manager, probe: core.probeOf(manager, NODE), lastId: 0, lanes: [], results: [] };
    engine.handle(
      { type: "message", manager, message: { type: "hello", version: core.PROTOCOL_VERSION, ...facts } },
      0,
    );
  }
  const kinds = SHAPES.map((needs, name) => engine.prepare({ name: String(name), needs }));
  const submit = () => engine.submit(kinds[Math.floor(random() * kinds.length)], core.workOfLength(0), () => {});
  for (let task = 0; task < nodes * (backlog ? 10 : 4); task++) submit();
  step();

  const beganMs = performance.now();
  for (let task = 0; task < TASKS; task++) {
    const at = Math.floor(random() * running.length);
    const [manager, attempt] = running[at];
    running[at] = running.at(-1);
    running.pop();
    nowMs += 0.2;
    const results = [{ attempt, ms: 60_000 }];
    engine.handle({ type: "message", manager, message: { type: "results", results, returned: [] } }, nowMs);
    submit();
    step();
  }
  return ((performance.now() - beganMs) * 1000) / TASKS;
}

for (const backlog of [true, false]) {
  const rounds = Array.from({ length: quick ? 1 : 3 }, () => [100, 10_000].map((n) => microsecondsPerTask(n, backlog)));
  const [small, large] = [0, 1].map((size) => median(rounds.map((round) => round[size])));
  const seen = `${show(large, " µs")} on 10,000 nodes, ${show(small, " µs")} on 100: ${show(large / small)} x`;
  console.log(
    `  ${(large <= 3 * small ? "met" : "MISSED").padEnd(12)}at most 3 x, ${backlog ? "full" : "with room"}: ${seen}`,
  );
}
