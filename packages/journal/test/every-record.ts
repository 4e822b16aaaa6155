// A record of each type, with all of its fields. The tests of the index show whether what is remembered of them
// survives, and summary.test.ts fails until a new type or field is here. Add a new type at the end.
import type { JournalRecord } from "../src/records.js";

type Samples = { readonly [Type in JournalRecord["type"]]: Required<Extract<JournalRecord, { type: Type }>> };

const error = { code: "COMMAND_FAILED", message: "It exited with 1" };
const where = { at: 9000, key: "a", name: "fit", ms: 2000, cores: 4, block: "1", node: "n1" };
const stamps = [["in", "1", "d"]] as const;
const basis = { stamps, after: stamps, rewritten: [], outputs: ["out"], folders: [], gone: [], module: "m" };
const used = { cpu_seconds: 7.5, peak_memory_mb: 900 };

export const EVERY_RECORD: Samples = {
  run: { type: "run", format: "blockyard-journal", version: 1, id: "abc123", at: 1000 },
  start: {
    ...{ type: "start", at: 2000, version: 1, coordinator: 1, host: "login", pid: 7, file: "run.yaml", work_dir: "/w" },
    ...{ executors: { cpu: {} }, names: ["fit"], saved_executors: "big", set: { n: "1" }, total: 3, reused: 1 },
  },
  block: {
    ...{ type: "block", id: "1", executor: "cpu", tag: "t-1", state: "ended", job_id: "42", reason: "Priority" },
    ...{ end: "walltime", nodes: 2, hosts: ["n1", "n2"], cores: 8, walltime_ms: 60_000, submitted_at: 3000 },
    ...{ started_at: 4000, ended_at: 8000, suspended_ms: 500, protocol: 1 },
  },
  decision: { type: "decision", at: 3000, executor: "cpu", action: "scale-out", blocks: 1, message: "Tasks wait" },
  attempt: { type: "attempt", ...where, ...used, error },
  task: {
    ...{ type: "task", ...where, ...used, order: 5, fingerprint: "f", state: "succeeded", parameters: { n: 1 } },
    ...{ position: 0, attempts: 2, largest_process_mb: 500, memory_mb: 800, processes: 2, threads_per_core: 2 },
    ...{ executor: "cpu", exit_code: 0, signal: "SIGTERM", value: 1.5, clone: [1, 0, 10], stdout: [1, 10, 5] },
    ...{ stderr: [1, 15, 5], stdout_file: "out", stderr_file: "err", cut: true, basis: {}, error, stack: [1, 20, 5] },
  },
  load: { type: "load", at: 9000, ms: 1000, granted_cores: 4, busy_cores: 3, succeeded: 1, failed: 0 },
  basis: { type: "basis", key: "a", basis },
  redo: { type: "redo", key: "a", undone: true },
  listing: { type: "listing", listed: false, keys: ["a"], names: ["plot", "fit"], reloaded_at: 5000 },
  end: { type: "end", at: 9500, outcome: "failed", message: "One failed" },
};
