// Integrates a narrow peak by always refining the interval with the largest error. Which interval that is changes with
// every result, so the program keeps its own list and submits only what can start now. Run: node adaptive.mjs
import { start } from "blockyard";

const WIDTH = 1e-4;
const CENTRE = 0.3;
const TOLERANCE = 1e-10;

/** The midpoint rule at two resolutions, whose difference estimates the error. */
function integrate(from, to, points, centre, width) {
  const rule = (count) => {
    const step = (to - from) / count;
    let sum = 0;
    for (let i = 0.5; i < count; i++) sum += width / ((from + i * step - centre) ** 2 + width ** 2);
    return sum * step;
  };
  const value = rule(points);
  return { value, error: Math.abs(value - rule(points / 2)) };
}

const yard = await start({
  executors: {
    // A rehearsal on this machine. On a cluster, change only the provider.
    cpu: { provider: { type: "local", coresPerNode: 2, oversubscribe: true }, scaling: { maxBlocks: 2 } },
  },
});

const waiting = new Set([0, 1, 2, 3, 4, 5, 6, 7].map((i) => ({ from: i / 8, to: (i + 1) / 8, error: 1 })));
const running = new Set();
let total = 0;

function launch(interval) {
  const { from, to } = interval;
  waiting.delete(interval);
  const task = yard.submit(integrate, [from, to, 2000, CENTRE, WIDTH]).then(({ value, error }) => {
    running.delete(task);
    const middle = (from + to) / 2;
    if (error < TOLERANCE) total += value;
    else waiting.add({ from, to: middle, error }).add({ from: middle, to, error });
  });
  running.add(task);
}

while (waiting.size > 0 || running.size > 0) {
  const candidates = [...waiting].map((interval) => ({ id: interval, priority: interval.error }));
  const { fits, waits } = yard.wouldFit(candidates.sort((a, b) => b.priority - a.priority));
  for (const interval of fits) launch(interval);

  // Asking is not demand: only a submitted task brings a block. Keep enough submitted to fill both.
  const short = waits.filter(({ reason }) => reason === "needs-block").slice(0, Math.max(0, 4 - running.size));
  for (const { id } of short) launch(id);

  if (running.size === 0) throw new Error(`Nothing can start: ${waits[0].reason}`);
  await Promise.race(running);
}

const { tasks, blocks } = yard.status();
await yard.close();
console.log(`integral ${total.toFixed(10)}`);
console.log(`exact    ${(Math.atan((1 - CENTRE) / WIDTH) + Math.atan(CENTRE / WIDTH)).toFixed(10)}`);
console.log(`${tasks.succeeded} tasks on ${blocks.length} blocks`);
