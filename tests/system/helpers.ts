import { mkdtempSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import type { Host } from "@blockyard/core/providers";
import { LocalHost } from "@blockyard/hosts/local";
import { execa, execaSync, type Options, type ResultPromise } from "execa";
import { expect, onTestFinished } from "vitest";
import { root, writeFiles } from "../helpers.js";
import type { RunSubject } from "../scheduler-runs.js";
import { queueCommands, scheduler } from "./queues.js";

export const clusterDir: string = process.env.CLUSTER_DIR ?? `/tmp/${scheduler}-cluster`;
/** The login host and the nodes share one home. The laptop has its own, and reaches the cluster by `ssh login`. */
export const homes = { login: join(clusterDir, "cluster/home"), laptop: join(clusterDir, "laptop/home") };
/** Has `node` and `blockyard` first. */
export const userPath: string = `${clusterDir}/bin:/usr/local/bin:/usr/bin:/bin`;

export const clusterScript: string = fileURLToPath(new URL(`${scheduler}-cluster`, import.meta.url));

export type Side = keyof typeof homes;
/** Await it for `exitCode`, `stdout` and `stderr`, or hold it to send signals. It never rejects. */
export type Running = ResultPromise<{ reject: false }>;

function enter(args: readonly string[], options: Options): Running {
  const env = { PATH: `${userPath}:/usr/sbin:/sbin`, CLUSTER_DIR: clusterDir, NO_COLOR: "1", ...options.env };
  const all = { cwd: "/", stdin: "ignore", ...options, env, extendEnv: false, reject: false } as const;
  return execa(clusterScript, args, all) as unknown as Running;
}

/** Runs a command as the ordinary user hpc, in a clean environment. */
function asUser(argv: readonly string[], options: Options = {}, side: Side = "login"): Running {
  return enter([side === "login" ? "exec" : "outside", ...argv], options);
}

/** Runs a command as root on `login`, `laptop` or a node. */
export function asRoot(host: string, argv: readonly string[]): Running {
  return enter(["root", host, ...argv], {});
}

/** The output of a command that must succeed, run as hpc on the login host. */
export async function slurm(...argv: string[]): Promise<string> {
  const { exitCode, stdout, stderr } = await asUser(argv);
  if (exitCode !== 0) throw new Error(`${argv.join(" ")} exited with ${exitCode}: ${stderr}`);
  return stdout;
}

/** The same for a line of bash. */
export function onLogin(line: string): Promise<string> {
  return slurm("bash", "-o", "pipefail", "-c", line);
}

/** The ids of hpc's jobs on any scheduler. Those that are on their way out count only if `all` is set. */
export async function jobIds(all = false): Promise<string[]> {
  const rows = (await onLogin(queueCommands.list)).split("\n").filter(Boolean);
  const jobs = rows.map((row) => row.split(" "));
  return jobs.flatMap(([id = "", state = ""]) => (all || !queueCommands.leaving.test(state) ? id : [])).sort();
}

/** This cluster, for `schedulerRuns`. */
export function runSubject(provider: object, full: RunSubject["full"]): RunSubject {
  return { provider, full, project, jobs: jobIds, remove: (id) => onLogin(`${queueCommands.remove} ${id}`) };
}

/** Runs commands as hpc on the login host. `leaked` stands for the environment that the coordinator was started in. */
export function loginHost(leaked: Record<string, string> = {}): Host {
  const local = new LocalHost();
  return {
    run: (argv, options = {}) => {
      const drop = new RegExp(`^(?:${options.dropEnv ?? ""})$`);
      const kept = Object.entries(leaked).flatMap(([name, value]) => (drop.test(name) ? [] : [`${name}=${value}`]));
      return local.run([clusterScript, "exec", "env", ...kept, ...argv], { cwd: "/", ...options });
    },
    writeFile: async (path, data, options) => {
      await local.writeFile(path, data, options);
      await execa("chown", ["-Rf", `--reference=${homes.login}`, homes.login], { reject: false });
    },
    start: () => Promise.reject(new Error("A scheduler's provider starts nothing itself")),
    readFile: (path, options) => local.readFile(path, options),
    list: (path) => local.list(path),
    remove: (path) => local.remove(path),
  };
}

export interface Job {
  readonly id: string;
  readonly state: string;
  readonly nodes: number;
  readonly name: string;
  readonly workDir: string;
}

/** What `squeue` shows: queued, running and completing jobs. `--states=all` adds those that ended in the last 20 s. */
export async function queue(...flags: string[]): Promise<Job[]> {
  const lines = (await slurm("squeue", "-h", "-o", "%i|%T|%D|%j|%Z", ...flags)).split("\n").filter(Boolean);
  return lines.map((line) => {
    const [id = "", state = "", nodes, name = "", workDir = ""] = line.split("|");
    return { id, state, nodes: Number(nodes), name, workDir };
  });
}

/** Looks once. A cancelled job may still be completing; none may be queued or running. */
export async function expectNoJobs(): Promise<void> {
  expect((await queue()).filter((job) => job.state !== "COMPLETING")).toEqual([]);
  await expect.poll(() => queue()).toEqual([]);
}

export interface Project {
  readonly dir: string;
  /** Any command, as hpc in `dir`. What is still running when the test ends is stopped. */
  run(argv: readonly string[], options?: Options): Running;
  /** The installed command line. */
  blockyard(args: readonly string[], options?: Options): Running;
  /** An ES module that can import "blockyard". */
  program(source: string, options?: Options): Running;
  write(files: Record<string, string | Uint8Array>): void;
  read(name: string): string;
}

/** A folder of hpc's holding `files`. Call it inside a test: when the test ends, all of hpc's jobs are cancelled. */
export function project(files: Record<string, string | Uint8Array> = {}, side: Side = "login"): Project {
  const dir = mkdtempSync(join(homes[side], "project-"));
  const started: Running[] = [];
  onTestFinished(async () => {
    for (const running of started) running.kill();
    await Promise.all(started);
    await asUser(["sh", "-c", queueCommands.clear]);
    await expect.poll(() => jobIds(true)).toEqual([]);
  });
  const write: Project["write"] = (more) => {
    writeFiles(dir, more);
    execaSync("chown", ["-R", `--reference=${homes[side]}`, dir]);
  };
  const run: Project["run"] = (argv, options) => {
    const running = asUser(argv, { cwd: dir, ...options }, side);
    started.push(running);
    return running;
  };
  write(files);
  return {
    dir,
    run,
    write,
    blockyard: (args, options) => run(["blockyard", ...args], options),
    program: (source, options) => {
      const name = `program-${started.length}.mjs`;
      write({ [name]: source });
      return run(["node", name], options);
    },
    read: (name) => readFileSync(join(dir, name), "utf8"),
  };
}

/** The files of a folder under examples/, for `project`. */
export function example(name: string): Record<string, string> {
  const dir = join(root, "examples", name);
  const files = readdirSync(dir, { withFileTypes: true }).filter((entry) => entry.isFile());
  return Object.fromEntries(files.map((file) => [file.name, readFileSync(join(dir, file.name), "utf8")]));
}
