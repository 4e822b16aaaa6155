// What SSH costs: the same two workers, reached directly and through a real sshd on loopback.
import { join } from "node:path";
import { start } from "blockyard";
import { median, show } from "./measures/figures.mjs";
import { ROUND_TRIP_MS, withSshd } from "./measures/sshd.mjs";

const WORKERS = 2;
const TASK_MS = 10;
const { rounds, noOps, busyTasks } = process.argv.includes("--quick")
  ? { rounds: 1, noOps: 5000, busyTasks: 200 }
  : { rounds: 3, noOps: 100_000, busyTasks: 1000 };

/** Times `count` tasks, after a tenth as many to warm up. */
async function measure(ssh, count, task, argument) {
  const provider = { type: "local", nodePath: process.execPath, ssh };
  const yard = await start({ executors: { pool: { provider, workers: { maxWorkersPerNode: WORKERS } } } });
  const times = (length) => Promise.all(Array.from({ length }, () => yard.submit(task, [argument])));
  try {
    await times(count / 10);
    const began = performance.now();
    const values = await times(count);
    return { values, ms: performance.now() - began };
  } finally {
    await yard.close();
  }
}

/** Gives the time that it really took. */
function spin(ms) {
  const began = performance.now();
  while (performance.now() < began + ms);
  return performance.now() - began;
}

async function noOpRate(ssh) {
  return (1000 * noOps) / (await measure(ssh, noOps, (value) => value, 0)).ms;
}

/** The part of the workers' time that they spend inside tasks. */
async function busyShare(ssh) {
  const { values, ms } = await measure(ssh, busyTasks, spin, TASK_MS);
  return values.reduce((sum, taskMs) => sum + taskMs, 0) / ms / WORKERS;
}

const verdict = (met) => (met ? "met" : "MISSED");

await withSshd(async ({ dir, configFile, port, slowPort }) => {
  for (const client of ["ssh2", "openssh"]) {
    const ssh = { host: "far", client, configFile, workdir: join(dir, "work") };
    const figures = { direct: [], relayed: [], ratio: [], busy: [], busyDirect: [] };
    for (let round = 0; round < rounds; round++) {
      figures.direct.push(await noOpRate(undefined));
      figures.relayed.push(await noOpRate({ ...ssh, port }));
      figures.ratio.push(figures.relayed[round] / figures.direct[round]);
      figures.busy.push(await busyShare({ ...ssh, port: slowPort }));
      figures.busyDirect.push(await busyShare(undefined));
    }
    const [direct, relayed, ratio, busy, busyDirect] = Object.values(figures).map(median);
    const rates = `${show(relayed, "/s")} through the relay, ${show(direct, "/s")} direct`;
    console.log(
      `${client}: no-op functions ${rates}: ${show(ratio, "x")} (target a third: ${verdict(ratio >= 1 / 3)})`,
    );
    const shares = `${show(100 * busy, "%")} busy, ${show(100 * busyDirect, "%")} direct`;
    const setting = `${TASK_MS} ms tasks across a ${ROUND_TRIP_MS} ms round trip`;
    console.log(`${client}: ${setting} keep workers ${shares} (target 90%: ${verdict(busy >= 0.9)})`);
  }
});
