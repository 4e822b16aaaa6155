import { execFileSync } from "node:child_process";
import {
  mkdirSync,
  mkdtempSync,
  readdirSync,
  readFileSync,
  realpathSync,
  renameSync,
  rmSync,
  writeFileSync,
} from "node:fs";
import { hostname, tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { shellJoin } from "@blockyard/core";
import { expect, onTestFinished, vi } from "vitest";

const MAIN = fileURLToPath(new URL("stand-in/main.mjs", import.meta.url));
const COMMANDS = ["qsub", "qstat", "qselect", "qdel", "pbsnodes", "pbsdsh", "pbs_tmrsh"];
const HYDRA = "mpiexec.hydra -localhost 127.0.0.1 -launcher rsh -launcher-exec";

/** The cluster that the captures were taken on, but for the name of its first node. */
const DEFAULTS = {
  server: "pbs-head.cluster.example",
  hosts: [hostname().replace(/\..*/, ""), "pbs-n2"],
  node: { ncpus: 8, mem: "16gb", ngpus: 2 },
  queues: { workq: {}, closed: { enabled: false }, small: { walltime: "01:00:00", maxQueued: 2 } } as object,
  /** What a cgroup hook sets `CUDA_VISIBLE_DEVICES` to on each host. */
  devices: [] as string[],
  history: true,
  down: false,
  nextId: 0,
  user: undefined as string | undefined,
};

export type StandInConfig = Partial<typeof DEFAULTS>;

export interface StandIn {
  /** The home folder of its jobs, removed when the test ends. */
  readonly home: string;
  readonly bin: string;
  configure(change: StandInConfig): void;
  /** The next qsub makes its job, and then fails. */
  loseNextAnswer(): void;
  /** Every job ever submitted. */
  jobs(): { id: string; state: string }[];
  calls(command: string): number;
}

/**
 * PBS commands that really run job scripts, first on this process's PATH until the test ends.
 * Its `mpiexec`, which only starts managers, is in `home/mpi`. `home/hydra` has one that needs MPICH installed.
 */
export function standInPbs(initial: StandInConfig = {}): StandIn {
  const home = realpathSync(mkdtempSync(join(tmpdir(), "blockyard-pbs-")));
  const bin = join(home, "bin");
  for (const [folder, commands] of [[bin, COMMANDS] as const, [join(home, "mpi"), ["mpiexec"]] as const]) {
    mkdirSync(folder);
    for (const command of commands) {
      const script = `#!/bin/sh\nexec ${shellJoin([process.execPath, MAIN, home, command])} "$@"\n`;
      writeFileSync(join(folder, command), script, { mode: 0o755 });
    }
  }
  // The real Hydra, starting its daemons through PBS.
  mkdirSync(join(home, "hydra"));
  writeFileSync(join(home, "hydra/mpiexec"), `#!/bin/sh\nexec ${HYDRA} ${shellJoin([join(bin, "pbs_tmrsh")])} "$@"\n`, {
    mode: 0o755,
  });
  let config = DEFAULTS;
  const configure = (change: StandInConfig): void => {
    config = { ...config, ...change };
    writeFileSync(join(home, "config.new"), JSON.stringify(config));
    renameSync(join(home, "config.new"), join(home, "config.json"));
  };
  const jobs: StandIn["jobs"] = () =>
    readdirSync(home)
      .filter((name) => /^\d+\.json$/.test(name))
      .map((name) => JSON.parse(readFileSync(join(home, name), "utf8")));
  const live = (): string[] => jobs().flatMap(({ id, state }) => (state === "F" ? [] : [id]));

  configure(initial);
  writeFileSync(join(home, "calls"), "");
  vi.stubEnv("PATH", `${bin}:${process.env.PATH}`);
  onTestFinished(async () => {
    vi.unstubAllEnvs();
    configure({ down: false });
    for (const id of live()) execFileSync("sh", ["-c", '"$0" "$1" 2>/dev/null; true', join(bin, "qdel"), id]);
    await expect.poll(live).toEqual([]);
    rmSync(home, { recursive: true, force: true, maxRetries: 5 });
  });
  return {
    home,
    bin,
    configure,
    jobs,
    loseNextAnswer: () => writeFileSync(join(home, "lose-next-answer"), ""),
    calls: (command) =>
      readFileSync(join(home, "calls"), "utf8")
        .split("\n")
        .filter((line) => line === command).length,
  };
}
