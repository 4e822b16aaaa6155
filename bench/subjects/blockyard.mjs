// Blockyard through its public API, with default settings but for the number of workers.
import assert from "node:assert";
import { readFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { start } from "blockyard";

const sizes = JSON.parse(process.argv.at(-1));
const command = process.argv.includes("--string") ? "/bin/true" : ["/bin/true"];
const figure = (name, value) => console.log(`FIGURE ${name} ${value}`);
const times = (count, make) => Promise.all(Array.from({ length: count }, (_, index) => make(index)));
const peakMb = () => (process.resourceUsage().maxRSS * 1024) / 1e6;
const same = (value) => value;
const sample = process.argv.includes("--number")
  ? same
  : (index) => ({ index, name: "water", energy: -index / 7, cell: [4, 4, 6.5] });

const local = sizes.mixed ? { provider: { type: "local", coresPerNode: 2 } } : { workers: { maxWorkersPerNode: 2 } };
const yard = await start({ executors: { local } });

/** Tasks a second, after a tenth as many to warm up, as for the peers. */
async function rate(count, make) {
  await times(Math.ceil(count / 10), make);
  const began = performance.now();
  await times(count, make);
  return (1000 * count) / (performance.now() - began);
}

function spin(ms) {
  const end = performance.now() + ms;
  while (performance.now() < end);
}

/** Linux counts in hundredths of a second. */
function cpuSeconds(pid) {
  const [user, system] = readFileSync(`/proc/${pid}/stat`, "utf8").split(") ")[1].split(" ").slice(11, 13);
  return (Number(user) + Number(system)) / 100;
}

const measures = {
  startup: () => {},
  functions: async (count) => figure("functions", await rate(count, (index) => yard.submit(same, [index]))),
  commands: async (count) => figure("commands", await rate(count, () => yard.exec(command))),

  async objects(count) {
    figure("objects", await rate(count, (index) => yard.submit(same, [sample(index)])));
    assert.deepStrictEqual(await times(100, (index) => yard.submit(same, [sample(index)])), await times(100, sample));
  },

  async latency(count) {
    for (let index = 0; index < count / 10; index++) await yard.submit(same, [index]);
    const trips = [];
    for (let index = 0; index < count; index++) {
      const began = performance.now();
      await yard.submit(same, [index]);
      trips.push(performance.now() - began);
    }
    figure("latency", trips.sort((a, b) => a - b)[count >> 1]);
  },

  busy: async (count) => figure("busy", ((await rate(count, () => yard.submit(spin, [10]))) * 0.01) / 2),

  async mixed(count) {
    const shaped = (shapes) => (index) => yard.submit(same, [index], { resources: { cores: 1 + (index % shapes) } });
    figure("uniform", await rate(count, shaped(1)));
    figure("mixed", await rate(count, shaped(2)));
  },

  async submitted(count) {
    const began = performance.now();
    const all = Array.from({ length: count }, (_, index) => yard.submit(same, [index]));
    figure("submitUs", (1000 * (performance.now() - began)) / count);
    assert((await Promise.all(all)).every((value, index) => value === index));
    figure("peakMb", peakMb());
  },

  async map(count) {
    function* numbers() {
      for (let index = 0; index < count; index++) yield index;
    }
    const began = performance.now();
    let seen = 0;
    for await (const value of yard.map(same, numbers())) {
      assert.equal(value, seen);
      if (++seen === count / 10) figure("earlyMb", peakMb());
    }
    assert.equal(seen, count);
    figure("rate", (1000 * count) / (performance.now() - began));
    figure("peakMb", peakMb());
  },

  async idle(seconds) {
    const [manager] = await times(1000, () => yard.submit(() => process.ppid));
    assert.match(readFileSync(`/proc/${manager}/cmdline`, "utf8"), /manager/);
    await sleep(1000);
    const before = [process.pid, manager].map(cpuSeconds);
    await sleep(1000 * seconds);
    figure("coordinator", (cpuSeconds(process.pid) - before[0]) / seconds);
    figure("manager", (cpuSeconds(manager) - before[1]) / seconds);
    figure("managerMb", (/VmRSS:\s*(\d+)/.exec(readFileSync(`/proc/${manager}/status`, "utf8"))[1] * 1024) / 1e6);
  },
};

assert.equal(await yard.submit(same, [1]), 1);
figure("startup", 0);
for (const [name, size] of Object.entries(sizes)) await measures[name](size);
await yard.close();
