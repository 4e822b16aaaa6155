// What happens on the nodes, all of which are this machine. One `mom` process follows each job.
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { appendFileSync, copyFileSync, mkdirSync, openSync, readFileSync, writeFileSync } from "node:fs";
import { constants } from "node:os";
import { setTimeout as sleep } from "node:timers/promises";
import { place } from "./scheduler.mjs";
import { config, fail, home, load, pathOf, seconds, update } from "./server.mjs";

const KILL_DELAY_MS = 5000;

/** One chunk per line of the node file. */
const linesOf = (job) => job.placed.flatMap((chunk) => Array(Number(chunk.mpiprocs ?? 1)).fill(chunk));
const qualified = (host) => `${host}${config.server.slice(config.server.indexOf("."))}`;
const outputOf = (job) => (job.live ? job.output : pathOf(job, "OU"));

export async function mom([id]) {
  let job = update(id, tryToStart);
  while (job.state === "Q") {
    await sleep(100);
    job = update(id, tryToStart);
  }
  if (job.state !== "R") return;

  process.umask(0o077);
  mkdirSync(pathOf(job, "tmp"));
  writeFileSync(
    pathOf(job, "nodes"),
    linesOf(job)
      .map(({ host }) => `${qualified(host)}\n`)
      .join(""),
  );
  let exitCode;
  const extra = { PBS_NODEFILE: pathOf(job, "nodes"), PATH: `/usr/local/bin:/usr/bin:/bin:${home}/bin` };
  startTask(job, job.placed[0], [pathOf(job, "SC")], extra).exited.then((code) => {
    exitCode = code;
  });

  const limitMs = job.resources.walltime ? seconds(job.resources.walltime) * 1000 : Infinity;
  while (exitCode === undefined && !job.deleted && Date.now() < job.startMs + limitMs) {
    await sleep(50);
    job = load(id);
  }
  let end = exitCode === 0 ? [92, 0, "finished"] : [93, exitCode, "failed"];
  if (exitCode === undefined) {
    end = job.deleted
      ? [91, 271, `terminated by ${job.owner}@${config.server}`]
      : [93, -29, "exceeded resource walltime"];
    signal(
      sessionsOf(job).filter(({ host }) => host === job.placed[0].host),
      "SIGTERM",
    );
    for (const until = Date.now() + KILL_DELAY_MS; Date.now() < until && signal(sessionsOf(job), 0); ) await sleep(50);
  }
  while (signal(sessionsOf(job), "SIGKILL")) await sleep(20);
  if (!job.live) copyFileSync(outputOf(job), job.output);
  const [substate, exitStatus, how] = end;
  update(id, () => ({ state: "F", substate, exitStatus, endMs: Date.now(), comment: `${job.comment} and ${how}` }));
}

function tryToStart(job) {
  if (job.state !== "Q") return {};
  const { placed, comment } = place(job);
  if (placed === undefined) return { comment };
  return { state: "R", substate: 42, placed, startMs: Date.now(), comment: "Job run" };
}

/** A task has a session of its own, the job's output, and nothing of the environment of whoever started it. */
function startTask(job, chunk, [program, ...args], extra = {}) {
  const threads = chunk.ompthreads ?? chunk.ncpus;
  const env = {
    ...{ HOME: home, LOGNAME: job.owner, USER: job.owner, PATH: "/bin:/usr/bin", TMPDIR: pathOf(job, "tmp") },
    ...{ PBS_ENVIRONMENT: "PBS_BATCH", PBS_JOBID: job.id, PBS_JOBNAME: job.name, PBS_QUEUE: job.queue, ...job.env },
    PBS_NODENUM: [...new Set(job.placed.map(({ host }) => host))].indexOf(chunk.host),
    CUDA_VISIBLE_DEVICES: config.devices[config.hosts.indexOf(chunk.host)],
    ...{ NCPUS: threads, OMP_NUM_THREADS: threads, ...extra },
  };
  const output = openSync(outputOf(job), "a");
  const child = spawn(program, args, { cwd: home, env, detached: true, stdio: ["ignore", output, output] });
  const session = { pid: child.pid, host: chunk.host };
  if (child.pid !== undefined) appendFileSync(pathOf(job, "sessions"), `${JSON.stringify(session)}\n`);
  const exited = once(child, "exit").then(
    ([code, name]) => code ?? 128 + constants.signals[name],
    () => 254,
  );
  return { session, exited };
}

function sessionsOf(job) {
  return readFileSync(pathOf(job, "sessions"), "utf8").trim().split("\n").map(JSON.parse);
}

/** Tells whether the sessions had any process. As in PBS, one that has left its session is missed. */
function signal(sessions, name) {
  const rows = execFileSync("ps", ["-A", "-o", "pid=,sess=,stat="], { encoding: "utf8" }).matchAll(
    /(\d+) +(\d+) +[^Z ]/g,
  );
  const members = [...rows].filter(([, , session]) => sessions.some(({ pid }) => pid === Number(session)));
  for (const [, pid] of members) {
    try {
      process.kill(Number(pid), name);
    } catch {
      // It has just ended.
    }
  }
  return members.length > 0;
}

function startAll(lines, command, extraOf) {
  const job = load(process.env.PBS_JOBID ?? fail(1, "pbsdsh: not executing under PBS"));
  const all = linesOf(job);
  const tasks = [];
  const stop = () => {
    signal(
      tasks.map(({ session }) => session),
      "SIGTERM",
    );
    process.exit(1);
  };
  process.on("SIGTERM", stop);
  for (const [rank, line] of (lines ?? [...all.keys()]).entries()) {
    tasks.push(startTask(job, all[line % all.length], command, extraOf?.(rank)));
  }
  return { tasks, stop };
}

export async function pbsdsh(args) {
  const lines = args[0] === "-n" ? [Number(args.splice(0, 2)[1])] : undefined;
  if (args.shift() !== "--") fail(1, "Usage: pbsdsh [-c copies][-s][-v][-o] -- program [args...]");
  const codes = await Promise.all(startAll(lines, args).tasks.map(({ exited }) => exited));
  for (const [task, code] of codes.entries()) {
    if (code !== 0) console.log(`pbsdsh: task 0x${task.toString(16).padStart(8, "0")} exit status ${code}`);
  }
}

export async function pbs_tmrsh([host, ...command]) {
  const job = load(process.env.PBS_JOBID);
  const line = linesOf(job).findIndex((chunk) => qualified(chunk.host) === host);
  if (line < 0) fail(255, `pbs_tmrsh: host "${host}" is not a node in job <${job.id}>`);
  // Hydra quotes its daemon's path for a remote shell.
  process.exitCode = await startAll([line], ["/bin/sh", "-c", command.join(" ")]).tasks[0].exited;
}

/** Enough of Hydra to start managers: it ends every rank when one fails. */
export async function mpiexec(args) {
  if (args[0] === "--version") return console.log("HYDRA build details:");
  const [, count, ...rest] = args;
  if (rest.splice(0, 5).join(" ") !== "-ppn 1 -bind-to none -genvnone")
    fail(255, `mpiexec: cannot read ${args.join(" ")}`);
  const ranks = [...Array(Number(count)).keys()];
  const { tasks, stop } = startAll(ranks, rest, (rank) => ({ PMI_RANK: rank, PMI_SIZE: count }));
  await Promise.all(tasks.map(async ({ exited }) => (await exited) === 0 || stop()));
}
