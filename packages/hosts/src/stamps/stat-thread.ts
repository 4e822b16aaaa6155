import { existsSync, readFileSync } from "node:fs";
import { Worker } from "node:worker_threads";
import { timesOf } from "./contents.js";

/** A batch gets this long for each file. Past that the files are on a server, and are better asked for many at once. */
const BUDGET_MS_PER_FILE = 0.1;

const SOURCE = `
const { parentPort } = require("node:worker_threads");
const { existsSync, statSync } = require("node:fs");
const timesOf = ${timesOf};
parentPort.on("message", (question) => {
  const paths = question.paths.split("\\0");
  const times = question.times?.split(" ");
  const unchanged = new Uint8Array(paths.length);
  const untilMs = performance.now() + paths.length * ${BUDGET_MS_PER_FILE};
  for (let at = 0; at < paths.length && performance.now() < untilMs; at++) {
    try {
      const path = paths[at].startsWith("/") ? paths[at] : question.workDir + "/" + paths[at];
      const stats = times && statSync(path, { throwIfNoEntry: false });
      if (times ? stats?.isFile() && timesOf(stats) === times[at] : existsSync(path)) unchanged[at] = 1;
    } catch {}
  }
  parentPort.postMessage(unchanged);
});`;

/** One for the process. Its answers come in the order of the questions. */
let thread: { readonly worker: Worker; readonly waiting: ((unchanged: Uint8Array) => void)[] } | undefined;

const LIMITS = "/proc/self/limits";
let mayStart: boolean | undefined;

/** Many login nodes limit address space, and V8 ends the whole process if a thread cannot reserve its share. */
function hasAddressSpace(): boolean {
  mayStart ??= !existsSync(LIMITS) || !/^Max address space +\d/m.test(readFileSync(LIMITS, "utf8"));
  return mayStart;
}

function startThread(): NonNullable<typeof thread> {
  const worker = new Worker(SOURCE, { eval: true, execArgv: [] });
  const waiting: ((unchanged: Uint8Array) => void)[] = [];
  worker.on("message", (unchanged: Uint8Array) => {
    waiting.shift()?.(unchanged);
    if (waiting.length === 0) worker.unref();
  });
  worker.on("error", () => {});
  worker.on("exit", () => {
    thread = undefined;
    for (const answer of waiting) answer(new Uint8Array());
  });
  return { worker, waiting };
}

/**
 * Marks the files that still have these times, or with no `times`, the paths that are still there. It looks on a thread
 * of its own, so that the caller can work meanwhile. One that is not marked may be unchanged too: whatever goes wrong
 * here is left for a closer look to report.
 */
export function findUnchanged(
  workDir: string,
  paths: readonly string[],
  times?: readonly string[],
): Promise<Uint8Array> {
  if (!hasAddressSpace() || paths.some((path) => path.includes("\0"))) return Promise.resolve(new Uint8Array());
  return new Promise<Uint8Array>((resolve) => {
    thread ??= startThread();
    thread.waiting.push(resolve);
    thread.worker.ref();
    // One long string is copied far more quickly than many short ones.
    thread.worker.postMessage({ workDir, paths: paths.join("\0"), times: times?.join(" ") });
  }).catch(() => new Uint8Array());
}
