import { hash } from "node:crypto";
import { type CoordinatorMessage, jsonPayload, type PythonModule, type Shared } from "@blockyard/core/protocol";

/** Bytes that any number of tasks may name. Work that is sent carries only the id, since a clone has no private fields. */
export class SharedValue implements Shared {
  readonly id: string;
  readonly #payload: Uint8Array;

  /** The bytes are not copied, and must not change. */
  constructor(payload: Uint8Array) {
    this.id = hash("sha256", payload, "base64url").slice(0, 22);
    this.#payload = payload;
  }

  get payload(): Uint8Array {
    return this.#payload;
  }
}

/** The `modules` of a Python interpreter. */
export function pythonModules(modules: readonly PythonModule[]): SharedValue {
  return new SharedValue(Buffer.from(JSON.stringify(modules.toSorted((a, b) => (a.name < b.name ? -1 : 1)))));
}

/** The `callable` for a function in one of those. With `byName`, its one argument holds a run file's parameters. */
export function pythonFunction({ name: module, file }: PythonModule, name: string, byName: boolean): SharedValue {
  return new SharedValue(jsonPayload(JSON.stringify({ module, file, name, byName })) as Uint8Array);
}

interface Holding {
  readonly value: SharedValue;
  holders: number;
  /** Those that have it. */
  readonly managers: Set<string>;
}

type Send = (manager: string, message: CoordinatorMessage) => void;

/** Sends a value to a manager when a task there first needs it, and has it forgotten once nothing holds it. */
export class SharedValues {
  readonly #held = new Map<string, Holding>();
  readonly #send: Send;

  constructor(send: Send) {
    this.#send = send;
  }

  hold(values: readonly Shared[]): void {
    for (const value of values) {
      const holding = this.#held.get(value.id);
      if (holding) holding.holders++;
      else this.#held.set(value.id, { value: value as SharedValue, holders: 1, managers: new Set() });
    }
  }

  release(values: readonly Shared[]): void {
    for (const { id } of values) {
      const holding = this.#held.get(id) as Holding;
      if (--holding.holders > 0) continue;
      this.#held.delete(id);
      for (const manager of holding.managers) this.#send(manager, { type: "forget", ids: [id] });
    }
  }

  supply(manager: string, values: readonly Shared[]): void {
    for (const { id } of values) {
      const holding = this.#held.get(id);
      if (!holding || holding.managers.has(manager)) continue;
      holding.managers.add(manager);
      this.#send(manager, { type: "share", id, bulk: holding.value.payload });
    }
  }

  /** A hello says what a manager has, whatever was lost with its last socket. */
  onHello(manager: string, ids: readonly string[]): void {
    for (const { managers } of this.#held.values()) managers.delete(manager);
    for (const id of ids) this.#held.get(id)?.managers.add(manager);
    const unheld = ids.filter((id) => !this.#held.has(id));
    if (unheld.length > 0) this.#send(manager, { type: "forget", ids: unheld });
  }
}
