// A line that is sent to a live run. It is to return in a few starts of Node, so it loads little.
import { statSync } from "node:fs";
import { invalidConfig } from "@blockyard/core";
import { type ControlClient, connectToRun } from "@blockyard/runtime";
import { releaseOnExit } from "../library/shutdown.js";
import { commandFor, runDirOf, type Target } from "../runs/target.js";
import type { Display } from "./display.js";
import type { Batches } from "./input.js";
import {
  activeEnvironments,
  FEED_LINE,
  type Line,
  type LineEnd,
  type LineInput,
  type LineIntake,
  RUN_LINE,
} from "./line.js";
import { sendValues } from "./send-values.js";

/** `pool` is a run file, or a run directory. Gives the exit code. */
export async function runInPool(line: Line, batches: Batches, display: Display, pool: string): Promise<number> {
  // It throws if the folder has been removed, and an open connection would then keep us from exiting.
  const here = process.cwd();
  const target: Target = statSync(pool, { throwIfNoEntry: false })?.isDirectory() ? { runDir: pool } : { file: pool };
  const runDir = runDirOf(target);
  const client = await connectToRun(runDir, display.say);
  if (client) return display.conclude(await send(client, line, here, batches, display));

  const pointer = (await import("../remote/pointer.js")).readPointer(runDir);
  if (!pointer) {
    const remedy = target.file ? commandFor("run", target, "--keep") : "blockyard run FILE --keep";
    throw invalidConfig(`There is no live run in ${runDir}. Start one with: ${remedy}`);
  }
  const { inDetachedPool } = await import("./detached-pool.js");
  const there = { ...line, upload: [], download: [] };
  const work = (remote: ControlClient, dir: string): Promise<LineEnd> => send(remote, there, dir, batches, display);
  return display.conclude(await inDetachedPool(pointer, target, line, work));
}

function send(client: ControlClient, line: Line, dir: string, batches: Batches, display: Display): Promise<LineEnd> {
  const id = `${process.pid}-${Math.random()}`;
  // If the run has gone, the line's own request says so.
  const tell = (input: LineInput): Promise<boolean> => client.ask(FEED_LINE, { id, input }).catch(() => false);
  const intake: LineIntake = {
    add: (values) => tell({ type: "values", values }),
    end: (fault) => void tell({ type: "end", fault }),
    cancel: () => void tell({ type: "cancel" }),
  };
  display.onUnread = intake.cancel;
  const terminal = { dir, environments: activeEnvironments() };
  const working = client.ask(RUN_LINE, { id, line, terminal }, { onItem: display.send });
  const withdraw = releaseOnExit(async () => {
    display.abandon();
    intake.cancel();
    await working;
    await display.concluded;
  });
  void sendValues(batches, intake);
  return working.finally(() => {
    withdraw();
    client.close();
  });
}
