// Seeded kills of the processes of a real run, each aimed at a moment when it has work to disturb.
import { setTimeout as sleep } from "node:timers/promises";
import fc from "fast-check";
import { expect } from "vitest";
import { signalProcess } from "../packages/worker-pool/src/processes/stop.js";
import { processesOf } from "./helpers.js";
import { kill, linesOf, type Running } from "./recovery-scenarios.js";

export const SEED = Number(process.env.CHAOS_SEED ?? 1);

export type Faults = Record<string, () => Promise<unknown>>;

export class Kills {
  coordinator: Running;
  readonly #dir: string;
  readonly #start: () => Running;
  readonly #dice = fc.sample(fc.noBias(fc.nat(1e6)), { seed: SEED, numRuns: 5000 });
  readonly #story: string[] = [];

  /** The run's tasks note in the file `began` that they have. */
  constructor(dir: string, start: () => Running) {
    this.#dir = dir;
    this.#start = start;
    this.coordinator = start();
  }

  /** For the message of a failure. */
  get story(): string {
    return `seed ${SEED}, after: ${this.#story.join(", ")}`;
  }

  roll(sides: number): number {
    return (this.#dice.pop() as number) % sides;
  }

  get faults(): Faults {
    const [python, shell] = [/^\S*python\S* .*worker\S*\.py/, /^bash -c set/];
    const [manager, block] = [/^\S*node .*--block \S+$/, /blockyard-job \S+ \S+$/];
    return {
      "a Python worker is killed": () => this.#strike(python, "SIGKILL"),
      "a shell is killed": () => this.#strike(shell, "SIGKILL"),
      "a manager is killed": () => this.#strike(manager, "SIGKILL"),
      "a block is ended": () => this.#strike(block, "SIGTERM"),
      "the nodes go down": () => this.#killAllBut(this.coordinator.pid),
      "the coordinator is killed": () => this.#restart(),
      "the coordinator is killed, and then a manager": () => this.#restart(() => this.#strike(manager, "SIGKILL")),
      "everything is killed": () => this.#restart(() => this.#killAllBut()),
    };
  }

  /** Each fault once, in a seeded order. `addWork` comes first, so that a task begins however fast the machine is. */
  async inflict(faults: Faults, addWork: () => Promise<unknown>): Promise<void> {
    for (const left = Object.entries(faults); left.length > 0; ) {
      const [name, fault] = left.splice(this.roll(left.length), 1)[0] as (typeof left)[number];
      const began = linesOf(this.#dir, "began").length + 1 + this.roll(3);
      await addWork();
      await this.until(() => linesOf(this.#dir, "began").length >= began);
      await sleep(this.roll(100));
      this.#story.push(name);
      await fault();
    }
  }

  /** Fails at once if the coordinator has ended by itself. */
  async until(isSo: () => boolean | Promise<boolean>): Promise<void> {
    const hasEnded = (): boolean => (this.coordinator.exitCode ?? this.coordinator.signalCode) !== null;
    const poll = expect.poll(async () => hasEnded() || (await isSo()), { interval: 25, timeout: 90_000 });
    const isLate = await poll.toBe(true).then(
      () => false,
      () => true,
    );
    if (!isLate && !hasEnded()) return;
    const processes = processesOf(this.#dir).map(({ command }) => command.slice(0, 150));
    await kill(this.coordinator);
    const { stdout, stderr } = await this.coordinator;
    const what = isLate ? `Still not so: ${isSo}` : "The coordinator ended";
    expect.fail([`${what} (${this.story})`, stdout, stderr, ...processes].join("\n"));
  }

  async #strike(pattern: RegExp, signal: NodeJS.Signals): Promise<void> {
    const find = (): number[] =>
      processesOf(this.#dir).flatMap(({ pid, command }) => (pattern.test(command) ? pid : []));
    let found: number[] = [];
    const look = (): number => {
      found = find();
      return found.length;
    };
    await expect.poll(look, { message: `${pattern}: ${this.story}` }).toBeGreaterThan(0);
    signalProcess(found[this.roll(found.length)] as number, signal);
  }

  /** They are stopped first, so that none can tidy up after another, as on a machine that loses its power. */
  async #killAllBut(spared?: number): Promise<void> {
    const stopped = new Set([spared]);
    for (let before = 0; stopped.size > before; ) {
      before = stopped.size;
      for (const { pid } of processesOf(this.#dir)) {
        if (!stopped.has(pid)) signalProcess(pid, "SIGSTOP");
        stopped.add(pid);
      }
    }
    for (const pid of stopped) if (pid !== spared) signalProcess(pid as number, "SIGKILL");
  }

  async #restart(meanwhile?: () => Promise<void>): Promise<void> {
    await kill(this.coordinator);
    await meanwhile?.();
    this.coordinator = this.#start();
  }
}
