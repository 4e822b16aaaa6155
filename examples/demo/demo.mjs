// Finds the temperature at which a magnet loses its order: a wide scan, a narrow search, then a wide check.
// Each block here is a one-core process on this machine. With another provider, each would be a cluster job.
import { start } from "blockyard";

const EXACT = 2 / Math.log(1 + Math.SQRT2);
const SIDE = 32;
/** The magnetisation of a square of this size at the critical temperature, from finite-size scaling. */
const CRITICAL_ORDER = 1.0075 * SIDE ** (-1 / 8);

const began = performance.now();
const say = (text) => console.log(`${((performance.now() - began) / 1000).toFixed(1).padStart(5)}s  ${text}`);

const yard = await start({
  executors: {
    local: {
      provider: { type: "local", coresPerNode: 1, oversubscribe: true },
      scaling: { maxBlocks: 3, idleTimeout: "500ms" },
    },
  },
});
yard.on("scaling", ({ action, message }) => action !== "hold" && say(`  ${message}`));
yard.on("block", ({ id, state }) => ["running", "ended"].includes(state) && say(`  block ${id}: ${state}`));

const { magnetisation } = await yard.load(new URL("ising.ts", import.meta.url));
const measure = (temperature, sweeps, seed = 0) =>
  yard.submit(magnetisation, [{ temperature, seed, side: SIDE, sweeps }]);

say("Scanning 48 temperatures at once");
const temperatures = Array.from({ length: 48 }, (_, step) => 1.6 + step * 0.03);
const curve = await Promise.all(temperatures.map((temperature) => measure(temperature, 1500)));

say("Narrowing in, one task at a time");
const crossing = temperatures[curve.findIndex((order) => order < CRITICAL_ORDER)];
let [low, high] = [crossing - 0.1, crossing + 0.1];
for (let step = 0; step < 7; step++) {
  const middle = (low + high) / 2;
  if ((await measure(middle, 20_000, step)) > CRITICAL_ORDER) low = middle;
  else high = middle;
}
const critical = (low + high) / 2;

say("Checking with 24 seeds at once");
const checks = await Promise.all(Array.from({ length: 24 }, (_, seed) => measure(critical, 3000, seed)));
const order = checks.reduce((sum, value) => sum + value) / checks.length;
await yard.close();

console.log("\nTemperature  Magnetisation");
for (let step = 0; step < temperatures.length; step += 4) {
  console.log(
    `${temperatures[step].toFixed(2).padStart(11)}  ${"█".repeat(40 * curve[step])} ${curve[step].toFixed(2)}`,
  );
}
console.log(`\nCritical temperature: ${critical.toFixed(3)} (exact: ${EXACT.toFixed(3)})`);
console.log(`Magnetisation there: ${order.toFixed(3)} (expected: ${CRITICAL_ORDER.toFixed(3)})`);

const { tasks, blocks, nodeHours } = yard.status();
console.log(
  `${tasks.succeeded} tasks ran in ${blocks.length} blocks, using ${(nodeHours * 3600).toFixed(1)} node-seconds`,
);
