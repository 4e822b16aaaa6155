/**
 * Calls `visit` for each text that has been seen before, in order, with the place of the last equal one. Only texts
 * whose hashes collide are kept, since a map of a million strings would be most of a campaign's memory.
 */
export function forEachRepeat(
  count: number,
  textAt: (index: number) => string | undefined,
  visit: (index: number, previous: number) => void,
): void {
  const hashes = new Int32Array(count).map((_, index) => hashOf(textAt(index)) ?? index);
  const suspects = new Set(hashes.toSorted().filter((hash, at, sorted) => hash === sorted[at - 1]));
  const places = new Map<string, number>();
  hashes.forEach((hash, index) => {
    const text = suspects.has(hash) ? textAt(index) : undefined;
    if (text === undefined) return;
    const previous = places.get(text);
    places.set(text, index);
    if (previous !== undefined) visit(index, previous);
  });
}

/** FNV-1a. */
function hashOf(text: string | undefined): number | undefined {
  if (text === undefined) return undefined;
  let hash = 0x811c9dc5;
  for (let at = 0; at < text.length; at++) hash = Math.imul(hash ^ text.charCodeAt(at), 0x01000193);
  return hash;
}
