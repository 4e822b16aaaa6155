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

/** A small shell that outlives a killed manager just long enough to end its workers and their tasks. */
export class Guardian {
  readonly #shell: ChildProcess;
  readonly #ended: Promise<unknown>;

  constructor(managerPath: string, runDir: string, manager: string) {
    const sweeper = [...ownNode(), managerPath, "--sweep", manager, "--run-dir", runDir];
    // A bash whose input is a socket takes itself for a remote login, and without --norc reads ~/.bashrc.
    this.#shell = spawn("bash", ["--norc", "-c", SCRIPT, "blockyard-guardian", ...sweeper], {
      detached: true,
      stdio: ["pipe", "ignore", "ignore"],
      env: { ...process.env, BASH_ENV: undefined, SHELLOPTS: undefined, TMOUT: undefined },
    });
    this.#shell.stdin?.on("error", () => {});
    this.#ended = new Promise((resolve) => this.#shell.once("exit", resolve).once("error", resolve));
  }

  watch({ root, mark }: Family): void {
    this.#shell.stdin?.write(`${root} ${mark}\n`);
  }

  forget({ root }: Family): void {
    this.#shell.stdin?.write(`${root}\n`);
  }

  async dismiss(): Promise<void> {
    this.#shell.kill("SIGKILL");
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
