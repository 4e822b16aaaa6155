/** The cores of running attempts, and their sum over time, which looking once a second would miss for quick tasks. */
export class GrantedCores {
  #cores = 0;
  #coreMs = 0;
  #atMs = 0;

  change(cores: number, nowMs: number): void {
    this.#coreMs = this.coreMs(nowMs);
    this.#atMs = nowMs;
    // Fractions of cores do not cancel exactly.
    this.#cores = this.#cores + cores < 1e-6 ? 0 : this.#cores + cores;
  }

  coreMs(nowMs: number): number {
    return this.#coreMs + this.#cores * (nowMs - this.#atMs);
  }
}
