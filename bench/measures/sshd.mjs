// A real sshd on loopback, and a proxy that delays the way to it.
import { once } from "node:events";
import { existsSync, mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { createServer } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { execa } from "execa";
import { subjectPath } from "./figures.mjs";

const SSHD = "/usr/sbin/sshd";
export const ROUND_TRIP_MS = 50;

const helpers = [];

/** The host is `far` in `configFile`, at `port`, or across the round trip at `slowPort`. `dir` is for scratch. */
export async function withSshd(measure) {
  if (!existsSync(SSHD)) return console.log(`Skipped: ${SSHD} is not installed.`);
  const dir = mkdtempSync(join(tmpdir(), "blockyard-bench-"));
  try {
    const port = await startSshd(dir);
    const proxy = execa(process.execPath, [subjectPath("delay.mjs"), port, ROUND_TRIP_MS].map(String), {
      reject: false,
    });
    await measure({ dir, configFile: join(dir, "config"), port, slowPort: Number(await firstLine(proxy, "stdout")) });
  } finally {
    for (const helper of helpers) helper.kill();
    await Promise.all(helpers);
    rmSync(dir, { recursive: true, force: true });
  }
}

async function firstLine(child, stream) {
  helpers.push(child);
  return String(await once(child[stream], "data")).trim();
}

async function startSshd(dir) {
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
    // The account's own login scripts are no part of what is measured.
    `SetEnv HOME=${dir}`,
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
