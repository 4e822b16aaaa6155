import { type CpuReading, readCpu } from "./readings.js";

/** The CPU time of a changing set of processes. It never falls, and counts none twice. */
export class CpuCount {
  ticks = 0;

  readonly #read: (pid: number) => CpuReading | undefined;
  /** Parents come first. A child that is waited for during a pass is then missed once, rather than counted twice. */
  readonly #known = new Map<number, CpuReading | undefined>();
  #livingTicks = 0;
  /** Of those that ended with no ancestor here to inherit their time. */
  #departedTicks = 0;

  constructor(read: (pid: number) => CpuReading | undefined = readCpu) {
    this.#read = read;
  }

  add(pids: readonly number[]): void {
    for (const pid of pids) if (!this.#known.has(pid)) this.#known.set(pid, undefined);
  }

  update(): void {
    let ended: Set<number> | undefined;
    this.#livingTicks = 0;
    for (const [pid, before] of this.#known) {
      const reading = this.#read(pid);
      if (reading && (!before || before.started === reading.started)) {
        this.#known.set(pid, reading);
        this.#livingTicks += reading.ticks;
      } else {
        ended ??= new Set();
        ended.add(pid);
      }
    }
    if (ended) this.#remove(ended);
    this.ticks = Math.max(this.ticks, this.#departedTicks + this.#livingTicks);
  }

  /** Gives up on time that a parent never collected, which would otherwise be taken out of what is used next. */
  settle(): void {
    this.#departedTicks = this.ticks - this.#livingTicks;
  }

  #remove(ended: ReadonlySet<number>): void {
    for (const pid of ended) {
      const last = this.#known.get(pid);
      let heir = last?.parent ?? 0;
      for (let left = ended.size; left > 0 && ended.has(heir); left--) heir = this.#known.get(heir)?.parent ?? 0;
      if (!this.#known.has(heir)) this.#departedTicks += last?.ticks ?? 0;
    }
    for (const pid of ended) this.#known.delete(pid);
  }
}
