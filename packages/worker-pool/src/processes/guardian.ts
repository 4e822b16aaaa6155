import { type ChildProcess, spawn } from "node:child_process";
import { abandonOutputs, ownNode } from "@blockyard/hosts/system";
import { nowMs } from "../clock.js";
import { Census, type Family } from "./census.js";
import { stopProcesses } from "./stop.js";

/** Lets a launcher such as srun end its ranks on other nodes. */
const SWEEP_GRACE_MS = 1000;

// Its input ends when the manager does, however that happens. The last line serves if the manager's file has gone too.
const SCRIPT = `trap '' TERM INT HUP USR1 USR2
while read -r root mark; do
  if [ -n "$mark" ]; then families[root]=$root:$mark; else unset "families[root]"; fi
done
[ \${#families[@]} -eq 0 ] || "$@" "\${families[@]}" || for root in "\${!families[@]}"; do kill -KILL -- "-$root"; done`;

// The guardian leaves the job's process group, so that it survives a kill of that. This stays there until its input,
// which the guardian holds, has ended: a job that was seen to end sooner would have its tasks run twice at once.
const ANCHOR = "trap '' TERM INT HUP USR1 USR2; read -r _";

/** A small shell that outlives a killed manager just long enough to end its workers and their tasks. */
export class Guardian {
  readonly #shell: ChildProcess;
  readonly #anchor: ChildProcess;
  readonly #ended: Promise<unknown>;

  constructor(managerPath: string, runDir: string, manager: string) {
    const sweeper = [...ownNode(), managerPath, "--sweep", manager, "--run-dir", runDir];
    const env = { ...process.env, BASH_ENV: undefined, SHELLOPTS: undefined, TMOUT: undefined };
    // A bash whose input is a socket takes itself for a remote login, and without --norc reads ~/.bashrc.
    this.#anchor = spawn("bash", ["--norc", "-c", ANCHOR, "blockyard-guardian-anchor"], {
      stdio: ["pipe", "ignore", "ignore"],
      env,
    });
    this.#shell = spawn("bash", ["--norc", "-c", SCRIPT, "blockyard-guardian", ...sweeper], {
      detached: true,
      stdio: ["pipe", this.#anchor.stdin ?? "ignore", "ignore"],
      env,
    });
    this.#shell.stdin?.on("error", () => {});
    const ends = [this.#shell, this.#anchor].map(
      (child) => new Promise((resolve) => child.once("exit", resolve).once("error", resolve)),
    );
    this.#ended = Promise.all(ends);
  }

  watch({ root, mark }: Family): void {
    this.#shell.stdin?.write(`${root} ${mark}\n`);
  }

  forget({ root }: Family): void {
    this.#shell.stdin?.write(`${root}\n`);
  }

  async dismiss(): Promise<void> {
    this.#shell.kill("SIGKILL");
    this.#anchor.kill("SIGKILL");
    await this.#ended;
  }
}

/** Ends the families that the guardian names, each as `ROOT:MARK`, and moves aside what they were writing. */
export async function sweep(names: readonly string[], runDir: string, manager: string): Promise<void> {
  const census = new Census();
  const families = names.map((name) => census.enrol(Number.parseInt(name, 10), name.slice(name.indexOf(":") + 1)));
  const killAtMs = nowMs() + SWEEP_GRACE_MS;
  await stopProcesses(
    () => families.flatMap((family) => [...census.descendants(family, true), ...census.table.some([family.root])]),
    () => killAtMs,
  );
  await abandonOutputs(runDir, manager).catch(() => {});
}
