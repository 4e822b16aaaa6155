// No-op tasks through two builds of the library, with the CPU time of the coordinator, the manager and all below it.
// The builds take short turns, since a machine's speed drifts by more than they differ.
import { readdirSync, readFileSync } from "node:fs";
import { pathToFileURL } from "node:url";

const { kind, tasks, turns, libraries, first } = JSON.parse(process.argv.at(-1));
const same = (value) => value;

/** In hundredths of a second, with the children that have ended and those that have not. */
function ticksOf(pid) {
  const own = readFileSync(`/proc/${pid}/stat`, "utf8").split(") ")[1].split(" ").slice(11, 15).map(Number);
  const children = readdirSync(`/proc/${pid}/task`).flatMap((thread) =>
    readFileSync(`/proc/${pid}/task/${thread}/children`, "utf8").split(" ").filter(Boolean),
  );
  return [...own, ...children.map(ticksOf)].reduce((sum, ticks) => sum + ticks);
}

async function open(library) {
  const { start } = await import(pathToFileURL(library));
  const yard = await start({ executors: { local: { workers: { maxWorkersPerNode: 2 } } } });
  const one = kind === "commands" ? () => yard.exec(["/bin/true"]) : (_, index) => yard.submit(same, [index]);
  const turn = () => Promise.all(Array.from({ length: tasks }, one));
  const manager = await yard.submit(() => process.ppid);
  await turn();
  await turn();
  return { yard, turn, manager, ms: 0, ownUs: 0 };
}

const builds = [];
for (const at of [first, 1 - first]) builds[at] = await open(libraries[at]);
// A manager's idle time counts too, since it may sample then.
const ticksBefore = builds.map(({ manager }) => ticksOf(manager));
for (let turn = 0; turn < turns; turn++) {
  for (const build of turn % 2 ? builds.toReversed() : builds) {
    const [before, beganMs] = [process.cpuUsage(), performance.now()];
    await build.turn();
    build.ms += performance.now() - beganMs;
    const { user, system } = process.cpuUsage(before);
    build.ownUs += user + system;
  }
}
for (const [at, { manager, ms, ownUs }] of builds.entries()) {
  console.log(`FIGURE rate${at} ${(1000 * tasks * turns) / ms}`);
  console.log(`FIGURE cpuUs${at} ${(ownUs + (ticksOf(manager) - ticksBefore[at]) * 10_000) / (tasks * turns)}`);
}
for (const { yard } of builds) await yard.close();
