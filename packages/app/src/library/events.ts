import { invalidConfig } from "@blockyard/core";
import { likelyName } from "@blockyard/core/config";
import type { Notice } from "@blockyard/core/engine";
import type { YardEvents } from "./types.js";

type Listeners = { readonly [Event in keyof YardEvents]: Set<(detail: YardEvents[Event]) => void> };

const MOST_UNHEARD = 100;

/** Each listener is called in a microtask of its own, so one that throws or submits never interrupts the coordinator. */
export class Events {
  readonly #listeners: Listeners = {
    start: new Set(),
    task: new Set(),
    block: new Set(),
    scaling: new Set(),
    notice: new Set(),
  };
  /** Notices come during `start`, before anyone can listen. */
  readonly #unheard: Notice[] = [];

  on<Event extends keyof YardEvents>(event: Event, listener: (detail: YardEvents[Event]) => void): void {
    if (typeof listener !== "function") throw invalidConfig(`The listener for "${event}" must be a function`);
    this.#of(event).add(listener);
    if (event === "notice") for (const notice of this.#unheard.splice(0)) this.emit("notice", notice);
  }

  off<Event extends keyof YardEvents>(event: Event, listener: (detail: YardEvents[Event]) => void): void {
    this.#of(event).delete(listener);
  }

  isHeard(event: keyof YardEvents): boolean {
    return this.#listeners[event].size > 0;
  }

  emit<Event extends keyof YardEvents>(event: Event, detail: YardEvents[Event]): void {
    const listeners = this.#of(event);
    for (const listener of listeners) queueMicrotask(() => listeners.has(listener) && listener(detail));
  }

  notify(notice: Notice): void {
    if (this.isHeard("notice")) this.emit("notice", notice);
    else if (this.#unheard.length < MOST_UNHEARD) this.#unheard.push(notice);
  }

  #of<Event extends keyof YardEvents>(event: Event): Listeners[Event] {
    if (Object.hasOwn(this.#listeners, event)) return this.#listeners[event];
    const names = Object.keys(this.#listeners);
    const likely = likelyName(String(event), names);
    throw invalidConfig(
      `There is no "${event}" event. ${likely ? `Did you mean "${likely}"?` : `Use ${names.join(", ")}`}`,
    );
  }
}
