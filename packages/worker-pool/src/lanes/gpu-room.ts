import { type Slot, WHOLE } from "@blockyard/core/resources";

type Shares = Slot["gpus"];

/**
 * Which of the unused processes must end, so that no device that is `wanted` is promised to more than its whole. A
 * process that has run a function may still hold its devices' memory, which PyTorch and JAX keep for reuse.
 * They are chosen in the order of `unused`. `inUse` includes `wanted`.
 */
export function crowdingOut<Unused>(
  wanted: Shares,
  inUse: Shares,
  unused: readonly Unused[],
  sharesOf: (each: Unused) => Shares,
): Unused[] {
  const excess = new Map(wanted.map(({ id }) => [id, -WHOLE]));
  const count = (gpus: Shares, sign: number): void => {
    for (const { id, shares } of gpus) if (excess.has(id)) excess.set(id, (excess.get(id) ?? 0) + sign * shares);
  };
  count([...inUse, ...unused.flatMap(sharesOf)], 1);
  return unused.filter((each) => {
    const isInTheWay = sharesOf(each).some(({ id }) => (excess.get(id) ?? 0) > 0);
    if (isInTheWay) count(sharesOf(each), -1);
    return isInTheWay;
  });
}
