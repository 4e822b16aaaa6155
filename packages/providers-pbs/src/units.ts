import { formatClock } from "@blockyard/core/providers";

const MB_PER_PREFIX: Readonly<Record<string, number>> = {
  "": 2 ** -20,
  k: 2 ** -10,
  m: 1,
  g: 2 ** 10,
  t: 2 ** 20,
  p: 2 ** 30,
};
const BYTES_PER_WORD = 8;

/** PBS has no unit for days, and lets hours grow instead. */
export function formatWalltime(ms: number): string {
  return formatClock(Math.ceil(ms / 1000));
}

/** Reads `[[hours:]minutes:]seconds` as PBS does: `10:00` is ten minutes. */
export function parseWalltimeMs(text: string | undefined): number | undefined {
  if (text === undefined || !/^\d+(:\d+){0,2}(\.\d+)?$/.test(text)) return undefined;
  return Math.round(text.split(":").reduce((sum, part) => sum * 60 + Number(part), 0) * 1000);
}

/** PBS refuses fractions. */
export function formatSize(memoryMb: number): string {
  return memoryMb % 1024 === 0 ? `${memoryMb / 1024}gb` : `${memoryMb}mb`;
}

/** Whole MiB, rounded down so that asking for the result never exceeds what a node has. */
export function parseSizeMb(text: string | undefined): number | undefined {
  const [, amount, prefix = "", unit] = /^(\d+)([kmgtp]?)([bw]?)$/.exec(text?.toLowerCase() ?? "") ?? [];
  if (amount === undefined) return undefined;
  return Math.floor(Number(amount) * (MB_PER_PREFIX[prefix] as number) * (unit === "w" ? BYTES_PER_WORD : 1));
}

export function parseInteger(text: string | undefined): number | undefined {
  return text !== undefined && /^-?\d+$/.test(text) ? Number(text) : undefined;
}

/** Adds what is known, and gives `undefined` if nothing is. */
export function total(amounts: readonly (number | undefined)[]): number | undefined {
  const known = amounts.filter((amount) => amount !== undefined);
  return known.length === 0 ? undefined : known.reduce((sum, amount) => sum + amount);
}
