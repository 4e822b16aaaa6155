// xargs and GNU parallel, two at a time.
import { execa } from "execa";

const [tool, sizes] = process.argv.slice(2);
const { commands } = JSON.parse(sizes);
const args = { xargs: ["-P2", "-n1", "/bin/true"], parallel: ["-j2", "/bin/true"] }[tool];

const began = performance.now();
await execa(tool, args, { input: "x\n".repeat(commands), env: { PARALLEL_HOME: process.cwd() } });
console.log(`FIGURE commands ${(1000 * commands) / (performance.now() - began)}`);
