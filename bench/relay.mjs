// What SSH costs: the same two workers, reached directly and through a real sshd on loopback.
import { once } from "node:events";
import { existsSync, mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { createServer } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { start } from "blockyard";
import { execa } from "execa";
import { median, show, subjectPath } from "./measures/figures.mjs";

const SSHD = "/usr/sbin/sshd";
const WORKERS = 2;
const ROUND_TRIP_MS = 50;
const TASK_MS = 10;
const { rounds, noOps, busyTasks } = process.argv.includes("--quick")
  ? { rounds: 1, noOps: 5000, busyTasks: 200 }
  : { rounds: 3, noOps: 100_000, busyTasks: 1000 };

if (!existsSync(SSHD)) {
  console.log(`Skipped: ${SSHD} is not installed.`);
  process.exit(0);
}

const dir = mkdtempSync(join(tmpdir(), "blockyard-bench-"));
const helpers = [];

async function firstLine(child, stream) {
  helpers.push(child);
  return String(await once(child[stream], "data")).trim();
}

async function startSshd() {
  const probe = createServer().listen(0, "127.0.0.1");
  await once(probe, "listening");
  const { port } = probe.address();
  await once(probe.close(), "close");
  for (const name of ["host", "id"])
    await execa("ssh-keygen", ["-q", "-t", "ed25519", "-N", "", "-f", join(dir, name)]);
  const server = [
    `ListenAddress 127.0.0.1:${port}`,
    `HostKey ${dir}/host`,
    `AuthorizedKeysFile ${dir}/id.pub`,
    "AuthenticationMethods publickey",
    "StrictModes no",
    "PidFile none",
  ];
  const client = [
    "HostName 127.0.0.1",
    "HostKeyAlias far",
    `IdentityFile ${dir}/id`,
    "IdentitiesOnly yes",
    `UserKnownHostsFile ${dir}/known`,
  ];
  writeFileSync(join(dir, "sshd_config"), server.join("\n"));
  writeFileSync(join(dir, "config"), client.join("\n"));
  writeFileSync(join(dir, "known"), `far ${readFileSync(join(dir, "host.pub"))}`);
  // Run as root, sshd wants the folder that its service would have made.
  if (process.getuid() === 0) mkdirSync("/run/sshd", { recursive: true });
  const said = await firstLine(execa(SSHD, ["-D", "-e", "-f", join(dir, "sshd_config")], { reject: false }), "stderr");
  if (!said.includes("Server listening")) throw new Error(`sshd did not start: ${said}`);
  return port;
}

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

try {
  const port = await startSshd();
  const proxy = execa(process.execPath, [subjectPath("delay.mjs"), port, ROUND_TRIP_MS].map(String), { reject: false });
  const slowPort = Number(await firstLine(proxy, "stdout"));
  for (const client of ["ssh2", "openssh"]) {
    const ssh = { host: "far", client, configFile: join(dir, "config"), workdir: join(dir, "work") };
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
} finally {
  for (const helper of helpers) helper.kill();
  await Promise.all(helpers);
  rmSync(dir, { recursive: true, force: true });
}
