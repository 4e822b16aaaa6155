// Usage: main.mjs STATE_FOLDER COMMAND ARGS...
import { appendFileSync } from "node:fs";
import { join } from "node:path";
import { allJobs, clock, config, fail, home, kilobytes, lookUp, update } from "./server.mjs";

const [command, ...args] = process.argv.slice(3);
const given = (flag) => (args.includes(flag) ? args[args.indexOf(flag) + 1] : undefined);
const operands = args.filter((arg) => !arg.startsWith("-"));

function complain(exitCode, message) {
  console.error(`${command}: ${message}`);
  process.exitCode = exitCode;
}

function list(heading, attributes, indent = "    ") {
  const shown = Object.entries(attributes).filter(([, value]) => value !== undefined);
  console.log([heading, ...shown.map(([name, value]) => `${indent}${name} = ${value}`), ""].join("\n"));
}

function describe(job) {
  const [weekday, day, month, year, time] = new Date(job.startMs).toUTCString().split(/,? /);
  const vnode = ({ host, ncpus, ngpus, mem }) =>
    `(${host}:ncpus=${ncpus}${ngpus ? `:ngpus=${ngpus}` : ""}${mem ? `:mem=${kilobytes(mem)}kb` : ""})`;
  const resources = Object.entries(job.resources).toSorted(([a], [b]) => a.localeCompare(b));
  list(`Job Id: ${job.id}`, {
    Job_Name: job.name,
    Job_Owner: `${job.owner}@${config.server}`,
    "resources_used.walltime": job.placed && clock(((job.endMs ?? job.startMs) - job.startMs) / 1000),
    job_state: job.state,
    queue: job.queue,
    exec_host: job.placed?.map(({ host, ncpus }) => `${host}/0${ncpus === "1" ? "" : `*${ncpus}`}`).join("+"),
    exec_vnode: job.placed?.map(vnode).join("+"),
    Output_Path: `${config.server}:${job.output}`,
    ...Object.fromEntries(resources.map(([name, value]) => [`Resource_List.${name}`, value])),
    stime: job.placed && `${weekday} ${month} ${day} ${time} ${year}`,
    substate: job.substate,
    comment: job.comment,
    Exit_status: job.exitStatus,
  });
}

function qstat() {
  if (args.includes("-B")) return list(`Server: ${config.server}`, { default_queue: "workq" });
  if (args.includes("-Q")) {
    const queue = config.queues[operands[0]];
    if (queue === undefined) return complain(170, `Unknown queue ${operands[0]}`);
    const enabled = queue.enabled === false ? "False" : "True";
    return list(`Queue: ${operands[0]}`, { "resources_max.walltime": queue.walltime, enabled });
  }
  for (const id of operands) {
    const job = lookUp(id);
    if (args.includes("-x") && !config.history) complain(0, `PBS is not configured to maintain job history ${id}`);
    else if (job === undefined) complain(153, `Unknown Job Id ${id}`);
    else if (job.state !== "F" || args.includes("-x")) describe(job);
    else complain(35, `${id} Job has finished, use -x or -H to obtain historical job information`);
  }
}

function qselect() {
  const matches = (flag, value) => (given(flag) ?? value) === value;
  for (const job of allJobs()) {
    if (
      job.state !== "F" &&
      (given("-s") ?? job.state).includes(job.state) &&
      matches("-u", job.owner) &&
      matches("-N", job.name)
    )
      console.log(job.id);
  }
}

function qdel() {
  const [id] = args;
  if (args.length > 1) fail(99, "qdel: several ids in one call can crash a real server");
  if (!/^\d+/.test(id)) return complain(1, `illegally formed job identifier: ${id}`);
  const job = lookUp(id);
  if (job === undefined) return complain(153, `Unknown Job Id ${id}`);
  if (job.state === "F") return complain(35, `Job has finished ${id}`);
  update(id, ({ state }) => ("QH".includes(state) ? { state: "F", substate: 91 } : { deleted: true }));
}

function pbsnodes() {
  for (const host of config.hosts) {
    const { mem, ncpus, ngpus } = config.node;
    const available = Object.entries({ host, mem, ncpus, ngpus, vnode: host });
    list(host, Object.fromEntries(available.map(([name, value]) => [`resources_available.${name}`, value])), "     ");
  }
}

const UNREACHABLE = {
  qsub: [162, `qsub: cannot connect to server ${config.server} (errno=15010)`],
  qstat: [255, `qstat: cannot connect to server ${config.server} (errno=15010)`],
  qselect: [162, `qselect: cannot connect to server ${config.server.slice(0, 7)} (errno=15010)`],
  qdel: [162, `Couldn't connect to cluster: ${config.server}`],
  pbsnodes: [1, `pbsnodes: cannot connect to server ${config.server}, error=15010`],
};

appendFileSync(join(home, "calls"), `${command}\n`);
const [exitCode, message] = (config.down && UNREACHABLE[command]) || [];
if (message !== undefined) fail(exitCode, `Connection refused\n${message}`);
// Tests poll with the first four, which start sooner without the modules that run jobs.
const query = { qstat, qselect, qdel, pbsnodes }[command];
await (query ?? (await import(command === "qsub" ? "./qsub.mjs" : "./mom.mjs"))[command])(args);
