// Times xargs or GNU parallel, with the options given, on /bin/true.
import { execa } from "execa";

const [tool, ...args] = process.argv.slice(2, -1);
const { commands } = JSON.parse(process.argv.at(-1));

async function timeMs(count) {
  const began = performance.now();
  await execa(tool, [...args, "/bin/true"], { input: "x\n".repeat(count), env: { PARALLEL_HOME: process.cwd() } });
  return performance.now() - began;
}

// The other subjects are timed warm, so these get a warm-up too, and their start-up is taken off.
await timeMs(Math.ceil(commands / 10));
const startupMs = await timeMs(1);
console.log(`FIGURE commands ${(1000 * commands) / ((await timeMs(commands + 1)) - startupMs)}`);
