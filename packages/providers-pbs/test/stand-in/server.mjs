// The state of the stand-in PBS: a folder of JSON files, changed under a lock. There is no daemon.
import { mkdirSync, readdirSync, readFileSync, renameSync, rmdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";

export const home = process.argv[2];
export const config = JSON.parse(readFileSync(join(home, "config.json"), "utf8"));

export function fail(exitCode, message) {
  process.stderr.write(`${message}\n`);
  process.exit(exitCode);
}

export function locked(action) {
  const lock = join(home, "lock");
  for (;;) {
    try {
      mkdirSync(lock);
      break;
    } catch (error) {
      if (error.code !== "EEXIST") throw error;
      Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 5);
    }
  }
  try {
    return action();
  } finally {
    rmdirSync(lock);
  }
}

export function allJobs() {
  const files = readdirSync(home).filter((name) => /^\d+\.json$/.test(name));
  return files.map((name) => JSON.parse(readFileSync(join(home, name), "utf8"))).sort((a, b) => a.number - b.number);
}

export function pathOf(job, ending) {
  return join(home, `${job.number}.${ending}`);
}

export function save(job) {
  writeFileSync(pathOf(job, "partial"), JSON.stringify(job));
  renameSync(pathOf(job, "partial"), pathOf(job, "json"));
}

export function load(id) {
  return allJobs().find((job) => job.number === Number.parseInt(id, 10));
}

/** With history off, an ended job is as unknown as one that never was. */
export function lookUp(id) {
  const job = load(id);
  return job?.state === "F" && !config.history ? undefined : job;
}

export function update(id, change) {
  return locked(() => {
    const job = load(id);
    Object.assign(job, change(job));
    save(job);
    return job;
  });
}

export function seconds(walltime) {
  return walltime.split(":").reduce((sum, part) => sum * 60 + Number(part), 0);
}

export function clock(total) {
  const parts = [Math.floor(total / 3600), Math.floor(total / 60) % 60, Math.floor(total) % 60];
  return parts.map((part) => String(part).padStart(2, "0")).join(":");
}

export function kilobytes(size) {
  const [, amount, prefix] = /^(\d+)([kmgt]?)b?$/i.exec(size);
  return Number(amount) * 1024 ** (["", "k", "m", "g", "t"].indexOf(prefix.toLowerCase()) - 1);
}

/** One object of resources per chunk of a `select`. */
export function chunksOf(select) {
  return select.split("+").flatMap((text) => {
    const parts = text.split(":");
    const count = /^\d+$/.test(parts[0]) ? Number(parts.shift()) : 1;
    return Array(count).fill({ ncpus: "1", ...Object.fromEntries(parts.map((part) => part.split("="))) });
  });
}
