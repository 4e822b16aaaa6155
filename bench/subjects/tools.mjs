// xargs and GNU parallel, two at a time.
import { execa } from "execa";

const [tool, sizes] = process.argv.slice(2);
const { commands } = JSON.parse(sizes);
// Given an argument, GNU true loads a locale, which the other subjects do not pay for. -I and -N0 pass none.
const args = { xargs: ["-P2", "-I{}", "/bin/true"], parallel: ["-j2", "-N0", "/bin/true"] }[tool];

async function timeMs(count) {
  const began = performance.now();
  await execa(tool, args, { input: "x\n".repeat(count), env: { PARALLEL_HOME: process.cwd() } });
  return performance.now() - began;
}

// The other subjects are timed warm, so these get a warm-up too, and their start-up is taken off.
await timeMs(Math.ceil(commands / 10));
const startupMs = await timeMs(1);
console.log(`FIGURE commands ${(1000 * commands) / ((await timeMs(commands + 1)) - startupMs)}`);
