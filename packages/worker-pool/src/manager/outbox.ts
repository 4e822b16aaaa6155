import { type Identity, type ManagerMessage, payloadBytes, type Result } from "@blockyard/core/protocol";

const MESSAGE_BYTES = 64 * 2 ** 20;
/** A hello must fit in one frame. */
const HELLO_BYTES = 2 ** 30;

interface Parcel {
  sequence: number;
  bytes: number;
  readonly results: Result[];
  /** By position in `results`. */
  readonly identities: (Identity | undefined)[];
  readonly returned: number[];
}

/** Keeps each result until the coordinator has acknowledged it. */
export class Outbox {
  #parcels: Parcel[] = [];
  /** How many of the parcels have been sent. The rest are still being filled. */
  #sent = 0;
  #sequence = 0;

  get isEmpty(): boolean {
    return this.#parcels.length === 0;
  }

  addResult(result: Result, identity: Identity | undefined): void {
    const parcel = this.#open();
    parcel.results.push(result);
    parcel.identities.push(identity);
    parcel.bytes += bytesOf(result);
  }

  addReturned(attempt: number): void {
    this.#open().returned.push(attempt);
  }

  /** The messages for all that has not been sent. */
  takeMessages(): ManagerMessage[] {
    const unsent = this.#parcels.slice(this.#sent);
    this.#sent = this.#parcels.length;
    return unsent.map(({ sequence, results, returned }) => ({ type: "results", sequence, results, returned }));
  }

  /** All that is unacknowledged, which from now on counts as sent. A returned attempt is told by its absence. */
  takeForHello(): { results: Result[]; sequence: number } {
    this.#sent = this.#parcels.length;
    let bytes = 0;
    const results = this.unacknowledged().map((result) => {
      if (bytes + bytesOf(result) > HELLO_BYTES) return dropped(result);
      bytes += bytesOf(result);
      return result;
    });
    return { results, sequence: this.#sequence };
  }

  acknowledge(sequence: number): void {
    while (this.#sent > 0 && (this.#parcels[0] as Parcel).sequence <= sequence) {
      this.#parcels.shift();
      this.#sent -= 1;
    }
  }

  /** With their identities, for a coordinator that may not know the attempts. */
  unacknowledged(): Result[] {
    return this.#parcels.flatMap(({ results, identities }) =>
      results.map((result, index) => (identities[index] ? { ...result, identity: identities[index] } : result)),
    );
  }

  #open(): Parcel {
    const last = this.#parcels.length > this.#sent ? this.#parcels.at(-1) : undefined;
    if (last && last.bytes < MESSAGE_BYTES) return last;
    const parcel = { sequence: ++this.#sequence, bytes: 0, results: [], identities: [], returned: [] };
    this.#parcels.push(parcel);
    return parcel;
  }
}

function bytesOf({ value, output }: Result): number {
  return payloadBytes(value) + (output ? 2 * (output.stdout.length + output.stderr.length) : 0);
}

function dropped({ attempt, ms, identity }: Result): Result {
  const message = "The result was lost with the link, since more than 1 GiB of results were waiting to be sent";
  return { attempt, ms, identity, failure: { code: "NODE_LOST", message } };
}
