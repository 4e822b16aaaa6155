import { formatClock } from "@blockyard/core/providers";

const DAY_SECONDS = 86_400;
const MB_PER_UNIT: Readonly<Record<string, number>> = { K: 1 / 1024, M: 1, G: 1024, T: 1024 ** 2 };

/** Slurm counts in whole minutes, and rounds seconds up. */
export function formatWalltime(ms: number): string {
  const seconds = Math.ceil(ms / 1000);
  const days = Math.floor(seconds / DAY_SECONDS);
  const clock = formatClock(seconds % DAY_SECONDS);
  return days > 0 ? `${days}-${clock}` : clock;
}

/** Reads `m`, `m:s`, `h:m:s`, `d-h`, `d-h:m` and `d-h:m:s`. No limit, which 0 also means, is `Infinity`. */
export function parseWalltimeMs(text: string): number | undefined {
  if (/^(infinite|unlimited)$/i.test(text)) return Infinity;
  const [, days, clock] = /^(?:(\d+)-)?(\d+(?::\d+){0,2})$/.exec(text) ?? [];
  if (clock === undefined) return undefined;
  const parts = clock.split(":").map(Number);
  const [hours = 0, minutes = 0, seconds = 0] = days !== undefined || parts.length === 3 ? parts : [0, ...parts];
  const total = Number(days ?? 0) * DAY_SECONDS + hours * 3600 + minutes * 60 + seconds;
  return total === 0 ? Infinity : total * 1000;
}

/** Slurm takes no fractions. */
export function formatSize(memoryMb: number): string {
  return memoryMb % 1024 === 0 ? `${memoryMb / 1024}G` : `${memoryMb}M`;
}

/** Unlike in a run file, a bare number is megabytes. */
export function parseSizeMb(text: string): number | undefined {
  const [, amount, unit = "M"] = /^(\d+)(?:([KMGT])(?:I?B)?)?$/.exec(text.toUpperCase()) ?? [];
  return amount === undefined ? undefined : Math.ceil(Number(amount) * (MB_PER_UNIT[unit] as number));
}

/** The GPUs in a list such as `gpu:a100:4(S:0-1),tmpdisk:10G`, if it names any. */
export function countGresGpus(gres: string): number | undefined {
  const entries = gres.replace(/\([^)]*\)/g, "").split(",");
  const gpus = entries.filter((entry) => /^(gres[:/])?gpu(:|$)/.test(entry));
  return gpus.length === 0 ? undefined : countGpus(gpus.join(","));
}

/** The total of a list such as `a100:2,v100:1` or `4`. An entry without a count is one device. */
export function countGpus(list: string): number {
  return list.split(",").reduce((sum, entry) => sum + Number(/(?:^|:)(\d+)$/.exec(entry)?.[1] ?? 1), 0);
}
