// No-op tasks through a given build of the library, with the CPU time of the coordinator, the manager and all below it.
import { readdirSync, readFileSync } from "node:fs";
import { pathToFileURL } from "node:url";

const { kind, tasks, library } = JSON.parse(process.argv.at(-1));
const { start } = await import(pathToFileURL(library));
const yard = await start({ executors: { local: { workers: { maxWorkersPerNode: 2 } } } });
const same = (value) => value;
const one = kind === "commands" ? () => yard.exec(["/bin/true"]) : (_, index) => yard.submit(same, [index]);
const times = (length) => Promise.all(Array.from({ length }, one));

/** In hundredths of a second, with the children that have ended and those that have not. */
function ticksOf(pid) {
  const own = readFileSync(`/proc/${pid}/stat`, "utf8").split(") ")[1].split(" ").slice(11, 15).map(Number);
  const children = readdirSync(`/proc/${pid}/task`).flatMap((thread) =>
    readFileSync(`/proc/${pid}/task/${thread}/children`, "utf8").split(" ").filter(Boolean),
  );
  return [...own, ...children.map(ticksOf)].reduce((sum, ticks) => sum + ticks);
}

const manager = await yard.submit(() => process.ppid);
function cpuUs() {
  const { user, system } = process.cpuUsage();
  return user + system + ticksOf(manager) * 10_000;
}

await times(Math.ceil(tasks / 10));
const [beforeUs, beganMs] = [cpuUs(), performance.now()];
await times(tasks);
console.log(`FIGURE rate ${(1000 * tasks) / (performance.now() - beganMs)}`);
console.log(`FIGURE cpuUs ${(cpuUs() - beforeUs) / tasks}`);
await yard.close();
