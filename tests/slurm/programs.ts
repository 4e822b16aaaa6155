/** Shell text that says that it has begun, then waits for the file `gate`. */
export function gated(gate: string): string {
  return `touch "begun-${gate}-$BLOCKYARD_NODE-$BASHPID"; until [ -e ${gate} ]; do sleep 0.1; done`;
}

export interface ExecutorSketch {
  readonly provider?: object;
  readonly workers?: object;
  readonly scaling?: object;
}

/**
 * A program with one Slurm executor. `body` has `yard`, `notices`, `fs`, `until(condition)`, `begun(gate)` (how many
 * tasks wait at it), `open(gate)` and `blocks(...states)`. What it returns is printed as JSON once the yard has closed.
 */
export function slurmProgram(executor: ExecutorSketch, body: string, options: object = {}): string {
  const provider = { type: "slurm", pollInterval: "300ms", oversubscribe: true, ...executor.provider };
  return `
    import * as fs from "node:fs";
    import { execSync } from "node:child_process";
    import { setTimeout as sleep } from "node:timers/promises";
    import { start } from "blockyard";
    const yard = await start(${JSON.stringify({ executors: { cpu: { ...executor, provider } }, runDir: "run", ...options })});
    const notices = [];
    yard.on("notice", ({ message }) => notices.push(message));
    const until = async (condition) => { while (!condition()) await sleep(50); };
    const begun = (gate) => fs.readdirSync(".").filter((name) => name.startsWith("begun-" + gate + "-")).length;
    const open = (gate) => fs.writeFileSync(gate, "");
    const blocks = (...states) => yard.status().blocks.filter(({ state }) => !states.length || states.includes(state));
    const result = await (async () => { ${body} })();
    await yard.close();
    console.log(JSON.stringify(result));
  `;
}

/** What a `slurmProgram` returned. */
export async function resultOf(running: PromiseLike<{ exitCode?: number; stdout: unknown; stderr: unknown }>) {
  const { exitCode, stdout, stderr } = await running;
  if (exitCode !== 0) throw new Error(`The program exited with ${exitCode}:\n${stderr}`);
  return JSON.parse(String(stdout));
}

/** A run file with one Slurm executor. */
export function slurmRunFile(executor: ExecutorSketch, tasks: object, options: object = {}): string {
  const provider = { type: "slurm", poll_interval: "300ms", oversubscribe: true, ...executor.provider };
  return JSON.stringify({ executors: { cpu: { ...executor, provider } }, tasks, ...options });
}
