import { spawn } from "node:child_process";
import { closeSync, mkdirSync, openSync } from "node:fs";
import { hostname } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { nowMs, ownNode } from "@blockyard/hosts/system";
import { readPublished, type Snapshot, scanLines } from "@blockyard/journal";
import { EXIT } from "../runs/exit-codes.js";
import { commandFor, runDirOf, type Target } from "../runs/target.js";
import { snapshotJson } from "../view/json.js";
import { renderSteps } from "../view/summary.js";
import { printJson, say } from "../view/text.js";

const POLL_MS = 100;
/** A run may rightly have no job for a long time, as outside its schedule. */
const NO_JOB_MS = 15_000;

/** A start-up is over when the scheduler has taken a job, since a refusal is the commonest way for it to fail. */
function hasJob({ blocks, end, tasks }: Snapshot): boolean {
  const accepted = blocks.some(({ state }) => ["queued", "starting", "running", "suspended"].includes(state));
  return accepted && !end && tasks.running + tasks.waiting > 0;
}

/** Runs this command again in a session of its own, and shows its messages until it has started. Gives the exit code. */
export async function detach(target: Target, { json, keep }: { json?: boolean; keep?: boolean }): Promise<number> {
  const runDir = runDirOf(target);
  mkdirSync(join(runDir, "detached"), { recursive: true });
  const log = join(runDir, "detached", `${new Date().toISOString().replace(/:|\..*/g, "")}-${process.pid}.log`);
  const fd = openSync(log, "a");
  const args = process.argv.slice(1).filter((word) => word !== "--detach" && word !== "--json");
  const [node = "", ...words] = ownNode();
  const child = spawn(node, [...words, ...process.execArgv, ...args], { detached: true, stdio: ["ignore", fd, fd] });
  closeSync(fd);

  let exitCode: number | undefined;
  child.on("exit", (code) => {
    exitCode = code ?? EXIT.failed;
  });
  // Until the user has been told that it is detached, Ctrl-C means what it does without --detach.
  let interrupted = false;
  const interrupt = (): void => {
    interrupted = true;
    child.kill("SIGINT");
  };
  process.on("SIGINT", interrupt);

  let shown = 0;
  let answeringSinceMs: number | undefined;
  let snapshot: Snapshot | undefined;
  for (; ; await sleep(POLL_MS)) {
    shown = scanLines(log, shown, say);
    const published = readPublished(runDir);
    snapshot = published && published.coordinator.pid === child.pid ? published : undefined;
    if (exitCode !== undefined) break;
    if (interrupted || !snapshot || Object.keys(snapshot.executors).length === 0) continue;
    answeringSinceMs ??= nowMs();
    const needsNoJob = keep && !snapshot.end && snapshot.tasks.succeeded === snapshot.tasks.total;
    if (needsNoJob || hasJob(snapshot) || (!snapshot.end && nowMs() - answeringSinceMs > NO_JOB_MS)) break;
  }
  process.off("SIGINT", interrupt);
  child.unref();

  const detached = exitCode === undefined;
  if (json && snapshot) await printJson({ ...snapshotJson(snapshot), detached, log });
  if (exitCode !== undefined) return exitCode;
  const steps = renderSteps([
    ["Watch it", commandFor("status", target, "--watch")],
    ["End it", commandFor("cancel", target)],
  ]);
  const message = `Detached as process ${child.pid} on ${hostname()}. You can log out. Its messages go to ${log}`;
  say([message, ...steps].join("\n"));
  return EXIT.succeeded;
}
