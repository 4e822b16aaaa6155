// Runs on the test cluster's login host: a burst of 32 three-second tasks, then 30 rounds of 3 one-second tasks.
import { execFileSync } from "node:child_process";
import { start } from "blockyard";

const request = process.argv[2] === "hinted" ? { coresPerNode: 4 } : { schedulerOptions: ["--cpus-per-task=4"] };
const provider = { type: "slurm", partition: "shared", oversubscribe: true, ...request };
const beganMs = Date.now();
const yard = await start({ executors: { cpu: { provider, scaling: { maxBlocks: 20, idleTimeout: "3s" } } } });
const wave = (tasks, seconds) => Promise.all(Array.from({ length: tasks }, () => yard.exec(["sleep", seconds])));
await wave(32, "3");
for (let round = 0; round < 30; round++) await wave(3, "1");
await yard.close();
const seconds = (Date.now() - beganMs) / 1000;

// Slurm's own word for how long each job held its node. It forgets a job soon after its end, so its log is read.
const jobs = yard.status().blocks.flatMap(({ jobId }) => jobId ?? []);
const left = execFileSync("squeue", ["-h"], { encoding: "utf8" }).trim();
console.log(JSON.stringify({ seconds, jobs, left }));
