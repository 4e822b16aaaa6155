import type { Gpu } from "./types.js";

/** As in CUDA, the start of a UUID will do. */
export function isCalled({ id, aliases = [] }: Gpu, name: string): boolean {
  return [id, ...aliases].some((known) => (/^GPU-./.test(name) ? known.startsWith(name) : known === name));
}
