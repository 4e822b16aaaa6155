// Times the page of a million-task run, whose journal is made up, against `results` reading the same journal.
import { once } from "node:events";
import { appendFileSync, mkdtempSync, rmSync, statSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { execa } from "execa";

const TASKS = process.argv.includes("--quick") ? 20_000 : 1_000_000;
const PER_BLOCK = 10_000;
const cli = fileURLToPath(new URL("../dist/cli.js", import.meta.url));
const dir = mkdtempSync(join(tmpdir(), "blockyard-bench-"));
const blockyard = (...args) => execa(process.execPath, [cli, ...args, "--run-dir", dir]);
const verdict = (met) => (met ? "met" : "MISSED");

function write(records) {
  appendFileSync(join(dir, "journal.jsonl"), records.map((record) => `${JSON.stringify(record)}\n`).join(""));
}

function writeJournal(startMs) {
  write([
    { type: "run", format: "blockyard-journal", version: 1, id: "bench", at: startMs },
    { type: "start", at: startMs, version: 1, coordinator: 1, host: "login", pid: 1, work_dir: dir, total: TASKS },
  ]);
  for (let first = 0; first < TASKS; first += PER_BLOCK) {
    const [id, node, at] = [String(1 + first / PER_BLOCK), `n${first / PER_BLOCK}`, startMs + 20 * first];
    const block = { type: "block", id, executor: "cpu", tag: id, nodes: 1, hosts: [node], cores: 64 };
    const times = { submitted_at: at, started_at: at };
    const tasks = Array.from({ length: PER_BLOCK }, (_, index) => {
      const n = first + index;
      const ms = 500 + ((n * 7919) % 1000);
      const what = { key: `dock[ligand=L${n}]`, name: "dock", parameters: { ligand: `L${n}`, charge: n % 3 } };
      const error = n % 1000 === 0 ? { code: "COMMAND_FAILED", message: "No pose was found" } : undefined;
      const how = { state: error ? "failed" : "succeeded", error, attempts: 1, ms, cores: 1, block: id, node };
      return { type: "task", at: at + 20 * index, fingerprint: "f", ...what, ...how, cpu_seconds: ms / 1100 };
    });
    const ended = { ...block, ...times, state: "ended", end: "released", ended_at: at + 20 * PER_BLOCK };
    write([{ ...block, ...times, state: "running" }, ...tasks, ended]);
  }
  write([{ type: "end", at: startMs + 20 * TASKS, outcome: "failed" }]);
}

function writeSnapshot({ run_id: runId, at_ms: atMs, tasks, node_hours: nodeHours }) {
  const coordinator = { number: 1, host: "login", pid: 1, startedAtMs: atMs - 20 * TASKS };
  const journalBytes = statSync(join(dir, "journal.jsonl")).size;
  const rest = { end: { outcome: "failed", atMs }, blocks: [], failures: [], stages: [{ name: "dock", ...tasks }] };
  const snapshot = { runId, atMs, journalBytes, coordinator, tasks, nodeHours, ...rest };
  writeFileSync(join(dir, "status.json"), JSON.stringify({ version: 1, snapshot }));
}

async function seconds(action) {
  const startedAt = performance.now();
  await action();
  return (performance.now() - startedAt) / 1000;
}

let dashboard;
try {
  writeJournal(Date.now() - 20 * TASKS);
  // A real run leaves a snapshot, without which every look at its state reads the whole journal.
  writeSnapshot(JSON.parse((await blockyard("status", "--json")).stdout));
  const reading = await seconds(() => blockyard("results", "--failed"));
  const saving = await seconds(() => blockyard("report", "--output", join(dir, "report.html")));
  const megabytes = statSync(join(dir, "report.html")).size / 1e6;
  console.log(`  ${TASKS.toLocaleString("en-US")} tasks. \`results --failed\` takes ${reading.toFixed(1)} s`);
  console.log(`  ${verdict(saving <= 3 * reading)}: \`report\` in at most 3 times that: ${saving.toFixed(1)} s`);
  console.log(`  ${verdict(megabytes < 2)}: a saved page under 2 MB: ${megabytes.toFixed(2)} MB`);

  dashboard = blockyard("dashboard");
  const address = String((await once(dashboard.stdout, "data"))[0]).trim();
  const queries = ["", "search=L4242", "sort=time", "sort=task&ascending=true", "state=failed", "sort=node", "page=20"];
  const answers = [];
  for (const query of [...queries, ...queries]) {
    answers.push(await seconds(async () => (await fetch(`${address}&${query}`)).text()));
  }
  const mean = answers.reduce((sum, one) => sum + one) / answers.length;
  const seen = `${mean.toFixed(2)} s, and ${Math.max(...answers).toFixed(2)} s at most`;
  console.log(`  ${verdict(mean <= reading / 5)}: an update, search or sort in a fifth of that on average: ${seen}`);
} finally {
  dashboard?.kill();
  await dashboard?.catch(() => {});
  rmSync(dir, { recursive: true, force: true });
}
