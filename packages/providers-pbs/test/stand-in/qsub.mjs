import { spawn } from "node:child_process";
import { existsSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { userInfo } from "node:os";
import { basename, join, resolve } from "node:path";
import { allJobs, clock, config, fail, home, locked, pathOf, save, seconds } from "./server.mjs";

const IN_CHUNK = {
  ncpus: /^\d+$/,
  mpiprocs: /^\d+$/,
  ompthreads: /^\d+$/,
  ngpus: /^\d+$/,
  mem: /^\d+[kmgt]?b?$/i,
  host: /./,
};
const PLACE = /^(free|pack|v?scatter|excl|exclhost|shared|group=\w+)$/;
const IN_JOB = { walltime: /^\d+(:\d+){0,2}$/, filesystems: /./, job_priority: /./, select: /./, place: /./ };
const ILLEGAL = "Illegal attribute or resource value";

const refuse = (exitCode, message) => fail(exitCode, `qsub: ${message}`);

export function qsub(args) {
  const given = readOptions(args);
  const [path] = given.rest;
  if (!existsSync(path)) refuse(1, "script file:: No such file or directory");
  const script = readFileSync(path, "utf8");
  const written = directivesOf(script);
  const flags = Object.assign({}, ...written.map((each) => each.flags), given.flags);
  // Of repeated resources the first wins, but of repeated flags the last.
  const resources = Object.assign({}, ...written.toReversed().map((each) => each.resources), given.resources);
  const name = flags.N ?? basename(path);
  if (!/^[\w.+-]+$/.test(name)) refuse(2, "illegal -N value");
  if (/[^ -~]/.test(flags.o ?? "")) refuse(2, "illegal -o value");
  checkResources(resources);

  const queue = flags.q ?? "workq";
  const limits = config.queues[queue] ?? refuse(170, "Unknown queue");
  if (limits.enabled === false) refuse(173, "Queue is not enabled");
  if (resources.walltime) resources.walltime = clock(seconds(resources.walltime));
  if (limits.walltime && seconds(resources.walltime ?? "0") > seconds(limits.walltime)) {
    refuse(188, "Job violates queue and/or server resource limits");
  }
  resources.place ??= resources.select ? "free" : "pack";
  resources.select ??= "1:ncpus=1";

  const job = locked(() => {
    const jobs = allJobs();
    if (jobs.filter((other) => other.queue === queue && other.state !== "F").length >= limits.maxQueued) return;
    const number = Math.max(config.nextId ?? 0, (jobs.at(-1)?.number ?? -1) + 1);
    const made = {
      ...{
        number,
        id: `${number}.${config.server}`,
        name,
        owner: config.user ?? userInfo().username,
        queue,
        resources,
      },
      ...("h" in flags ? { state: "H", substate: 20 } : { state: "Q", substate: 10 }),
      output: resolve(flags.o ?? `${name}.o${number}`),
      live: flags.k?.includes("d"),
      env: { PBS_O_WORKDIR: process.cwd(), PBS_O_PATH: process.env.PATH, ...passed(flags.v) },
    };
    writeFileSync(pathOf(made, "SC"), script, { mode: 0o700 });
    save(made);
    return made;
  });
  if (job === undefined) refuse(38, "would exceed queue generic's per-user limit");
  if (job.state === "Q") {
    spawn(process.execPath, [process.argv[1], home, "mom", job.id], { detached: true, stdio: "ignore" }).unref();
  }
  if (existsSync(join(home, "lose-next-answer"))) {
    rmSync(join(home, "lose-next-answer"));
    refuse(1, "Communication failure.");
  }
  console.log(job.id);
}

function passed(list) {
  return Object.fromEntries(list?.split(",").map((pair) => pair.split("=")) ?? []);
}

function readOptions(args) {
  const options = { flags: {}, resources: {}, rest: [...args] };
  while (options.rest[0]?.startsWith("-")) {
    const [, letter, ...attached] = options.rest.shift();
    if (!"AehfjklmNoqrSvW".includes(letter)) refuse(2, `invalid option -- '${letter}'`);
    const value = "hf".includes(letter) ? "" : attached.join("") || options.rest.shift();
    if (letter !== "l") options.flags[letter] = value;
    else for (const [, name, amount] of value.matchAll(/([^=,]+)=("[^"]*"|[^,]*)/g)) options.resources[name] = amount;
  }
  return options;
}

function directivesOf(script) {
  const lines = script.split("\n").map((line) => line.trim());
  const end = lines.findIndex((line) => line !== "" && !line.startsWith("#"));
  return lines
    .slice(0, end === -1 ? undefined : end)
    .filter((line) => line.startsWith("#PBS "))
    .map((line) => {
      const words = [""];
      let quote;
      for (let at = 5; at < line.length; at++) {
        const character = line[at];
        if (character === quote) quote = undefined;
        else if (quote === undefined && "\"'".includes(character)) quote = character;
        else if (quote === undefined && character === " ") words.push("");
        else words.push(words.pop() + (quote === undefined && character === "\\" ? line[++at] : character));
      }
      if (quote !== undefined) refuse(1, "unmatched ^@");
      const options = readOptions(words.filter(Boolean));
      if (options.rest.length > 0) refuse(1, `directive error: ${line.slice(5)} `);
      return options;
    });
}

function checkResources(resources) {
  const { select, place } = resources;
  for (const [name, value] of Object.entries(resources)) {
    if (select && name === "nodes") refuse(6, "Cannot be used with select or place: nodes");
    if (select && name in IN_CHUNK) {
      refuse(5, `"-lresource=" cannot be used with "select" or "place", resource is: ${name}`);
    }
    const form = IN_JOB[name] ?? refuse(187, `Unknown resource Resource_List.${name}`);
    if (!form.test(value)) refuse(166, `${ILLEGAL} Resource_List.${name}`);
  }
  if (place && !select) refuse(7, 'Cannot have "place" without "select"');
  if (place?.split(":").some((part) => !PLACE.test(part))) refuse(166, `${ILLEGAL} Resource_List.place`);
  for (const chunk of select?.split("+") ?? []) {
    if (/^0(:|$)/.test(chunk)) refuse(166, ILLEGAL);
    const seen = new Set();
    for (const part of chunk.split(":").slice(/^\d+(:|$)/.test(chunk) ? 1 : 0)) {
      const [name, value] = part.split("=");
      if (value === undefined) refuse(166, `${ILLEGAL} Resource_List.select`);
      if (name in IN_JOB) refuse(4, `Resource invalid in "select" specification: ${name}`);
      const form = IN_CHUNK[name] ?? refuse(187, `Unknown resource: ${name}`);
      if (!form.test(value)) refuse(166, `${ILLEGAL} select.${name}`);
      if (seen.has(name))
        refuse(12, `duplicated resource within a section of a select specification, resource is: ${name}`);
      seen.add(name);
    }
  }
}
