const MOST_WAITING_BYTES = 4 * 2 ** 20;

/** Does file work in order and off the event loop, since a shared file system can stall for minutes. */
export class FileWrites {
  /** Resolves when all that has been added so far is done. */
  done: Promise<void> = Promise.resolve();

  #waiting = 0;
  #bytes = 0;

  get isBusy(): boolean {
    return this.#waiting > 0;
  }

  /** Whoever brings the bytes should wait for `done`. */
  get isFull(): boolean {
    return this.#bytes > MOST_WAITING_BYTES;
  }

  add(work: () => Promise<unknown>, onError: (error: unknown) => void, bytes = 0): void {
    this.#waiting += 1;
    this.#bytes += bytes;
    this.done = this.done
      .then(work)
      .catch(onError)
      .then(() => {
        this.#waiting -= 1;
        this.#bytes -= bytes;
      });
  }
}
