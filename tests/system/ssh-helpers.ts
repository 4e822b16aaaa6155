import { readFileSync } from "node:fs";
import { basename, join } from "node:path";
import { expect, onTestFinished } from "vitest";
import { processesOf, writeFiles } from "../helpers.js";
import { asRoot, clusterDir, expectNoJobs, homes, type Project, project } from "./helpers.js";

export const CLIENTS = ["ssh2", "openssh"] as const;
export const LOGIN_ADDRESS = "10.77.1.1";
const LAPTOP_ADDRESS = "10.77.1.2";

export interface Laptop extends Project {
  /** The run's `workdir`, as a path of the machine that holds all the hosts. */
  readonly workDir: string;
  /** Writes run.json. */
  describe(tasks: object, more?: { ssh?: object; provider?: object; scaling?: object; top?: object }): void;
  /** The lines of a file in `workDir`, sorted. */
  remoteLines(name: string): string[];
  expectNothingLeft(): Promise<void>;
}

export function laptop(files: Record<string, string | Uint8Array> = {}): Laptop {
  const base = project(files, "laptop");
  const workDir = join(homes.login, `work-${basename(base.dir)}`);
  return {
    ...base,
    workDir,
    describe: (tasks, more = {}) => {
      const ssh = { host: "login", workdir: workDir, ...more.ssh };
      const provider = { type: "slurm", cores_per_node: 2, poll_interval: "500ms", ssh, ...more.provider };
      base.write({
        "run.json": JSON.stringify({ executors: { far: { provider, scaling: more.scaling } }, tasks, ...more.top }),
      });
    },
    remoteLines: (name) => {
      try {
        return readFileSync(join(workDir, name), "utf8").split("\n").filter(Boolean).sort();
      } catch {
        return [];
      }
    },
    expectNothingLeft: async () => {
      await expectNoJobs();
      await expect.poll(() => [...processesOf(workDir), ...processesOf(base.dir)]).toEqual([]);
    },
  };
}

/** `count` tasks that note their start in `started`, wait for the file `go`, then note their end in `ended`. */
export function gatedTasks(count: number): object {
  const run = 'echo "$i" >>started; until [ -e go ]; do sleep 0.1; done; echo "$i" >>ended; echo "$((i * i))"';
  return { square: { run, matrix: { i: { from: 1, to: count } }, stdout: "results/$i" } };
}

export function openGate({ workDir }: Laptop): void {
  writeFiles(workDir, { go: "" });
}

export function numbers(count: number): string[] {
  return Array.from({ length: count }, (_, i) => String(i + 1)).sort();
}

async function mustAsRoot(host: string, ...argv: string[]): Promise<void> {
  const { exitCode, stderr } = await asRoot(host, argv);
  if (exitCode !== 0) throw new Error(`${argv.join(" ")} failed on ${host}: ${stderr}`);
}

/** Pulls the laptop's cable, which closes no connection. Gives the function that puts it back. */
export async function cutLink(): Promise<() => Promise<void>> {
  const restore = (): Promise<void> => mustAsRoot("login", "ip", "link", "set", "eth1", "up");
  onTestFinished(restore);
  await mustAsRoot("login", "ip", "link", "set", "eth1", "down");
  return restore;
}

/** Kills the sshd process that serves the run's gateway. */
export function killConnection({ workDir }: Laptop): void {
  const gateways = processesOf(workDir).filter(({ command }) => command.includes("/gateway-"));
  expect(gateways).toHaveLength(1);
  const parent = /^PPid:\s*(\d+)/m.exec(readFileSync(`/proc/${gateways[0]?.pid}/status`, "utf8"))?.[1];
  expect(readFileSync(`/proc/${parent}/cmdline`, "utf8")).toMatch(/^sshd/);
  process.kill(Number(parent), "SIGKILL");
}

interface SshdOptions {
  readonly settings?: readonly string[];
  readonly shell?: string;
  /** The files of a home that replaces hpc's. */
  readonly home?: Record<string, string>;
  readonly passwordHash?: string;
  /** Programs that cannot be run in its sessions. */
  readonly without?: readonly string[];
  /** Gives the home a `.cache` that the nodes do not see. */
  readonly privateCache?: boolean;
  /** Makes it a second login node, with this address. */
  readonly address?: string;
  readonly port?: number;
}

let lastPort = 2200;

/** Another sshd on the login host, with the usual host key, which the laptop may reach until the test ends. */
export async function sshd(options: SshdOptions = {}) {
  const {
    settings = [],
    shell = "/bin/bash",
    passwordHash = "*",
    address = LOGIN_ADDRESS,
    port = ++lastPort,
  } = options;
  const own = project(options.home);
  const passwd = readFileSync(join(clusterDir, "cluster/etc/passwd"), "utf8").replace(
    /^hpc:.:(\d+:\d+):.*/,
    (_, ids) => `hpc:${passwordHash}:${ids}::${options.home ? own.dir : homes.login}:${shell}`,
  );
  const config = [
    ...settings,
    `ListenAddress ${address}:${port}`,
    `HostKey ${clusterDir}/ssh_host_key`,
    `AuthorizedKeysFile ${homes.login}/.ssh/authorized_keys`,
    "PidFile none",
    "AllowUsers hpc",
    "StrictModes no",
  ];
  own.write({ passwd, sshd_config: config.join("\n") });

  const changes = [
    ["laptop", "rule", `priority 9 to ${address} ipproto tcp dport ${port} lookup main`],
    ["login", "rule", `priority 9 from ${address} to ${LAPTOP_ADDRESS} ipproto tcp sport ${port} lookup main`],
    ...(address === LOGIN_ADDRESS ? [] : [["login", "addr", `${address}/24 dev eth1`]]),
  ] as [host: string, kind: string, words: string][];
  for (const [host, kind, words] of changes) {
    await mustAsRoot(host, "ip", kind, "add", ...words.split(" "));
    onTestFinished(() => mustAsRoot(host, "ip", kind, "del", ...words.split(" ")));
  }
  // The mounts and the host name are private to this command.
  const script = `mount --bind "$0/passwd" /etc/passwd; hostname "$1"; shift
    ${options.privateCache ? 'mkdir "$0/.cache"; mount -t tmpfs none "$0/.cache"' : ""}
    for name; do for path in $(type -ap "$name"); do mount --bind /dev/null "$path"; done; done
    exec /usr/sbin/sshd -D -e -f "$0/sshd_config"`;
  const hostname = address === LOGIN_ADDRESS ? "login" : "login2";
  const running = asRoot("login", ["bash", "-ec", script, own.dir, hostname, ...(options.without ?? [])]);
  let log = "";
  running.stderr.on("data", (chunk) => {
    log += chunk;
  });
  const stop = (): void => void running.kill();
  onTestFinished(stop);
  await expect.poll(() => log).toMatch(/Server listening/);
  return {
    port,
    home: own.dir,
    stop,
    log: (): string => log,
    logins: (): number => log.match(/^Accepted /gm)?.length ?? 0,
  };
}

/** An SSH config in which `far` has these settings, and `login` is as usual. Both have the login host's key. */
export function sshConfig(...settings: string[]): string {
  return ["Host far", ...settings, "Host *", `HostName ${LOGIN_ADDRESS}`, `HostKeyAlias ${LOGIN_ADDRESS}`, ""].join(
    "\n",
  );
}
