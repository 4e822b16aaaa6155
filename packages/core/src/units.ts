// Amounts of memory and time as users write them, and the forms in which messages give amounts back.
import { invalidConfig } from "./errors.js";

const MB_PER_UNIT: Record<string, number> = { k: 1 / 1024, m: 1, g: 1024, t: 1024 ** 2 };
const MS_PER_UNIT = { d: 86_400_000, h: 3_600_000, m: 60_000, s: 1000, ms: 1 } as const;
const MAX_MEMORY_MB = 1024 ** 3;
const MAX_DURATION_MS = 36_500 * MS_PER_UNIT.d;
/** With an exponent too, since R saves 100000 as `1e+05`. */
const NUMBER = String.raw`(?:\d+(?:\.\d+)?|\.\d+)(?:e[-+]?\d+)?`;
const MEMORY = new RegExp(String.raw`^(${NUMBER})\s*(?:([kmgt])(?:i?b|i)?)?$`);
const TIME_PART = new RegExp(
  String.raw`(${NUMBER})\s*(ms|d(?:ays?)?|h(?:ours?|rs?)?|m(?:in(?:ute)?s?)?|s(?:ec(?:ond)?s?)?)\s*`,
  "gy",
);

/** Mebibytes, rounded up. Every unit is binary, as the schedulers read them, and a bare number is GiB. */
export function parseMemoryMb(value: string | number): number {
  const [, amount, unit] = MEMORY.exec(String(value).trim().toLowerCase()) ?? [];
  if (amount === undefined)
    throw invalidConfig(`"${value}" is not an amount of memory. Write it like 512M, 2G or 1.5GiB`);
  if (unit === undefined && Number(amount) >= 1000) {
    throw invalidConfig(`a bare number is GiB, and ${value} is probably megabytes. Add a unit: ${value}M or ${value}G`);
  }
  const memoryMb = Math.ceil(Number(amount) * (MB_PER_UNIT[unit ?? "g"] as number));
  if (memoryMb === 0) throw invalidConfig(`"${value}" is no memory at all. Give an amount like 2G, or leave it out`);
  if (memoryMb > MAX_MEMORY_MB) throw invalidConfig(`"${value}" is more memory than any node has. Check its unit`);
  return memoryMb;
}

export function parseDurationMs(value: string | number): number {
  const ms = readDurationMs(value);
  if (ms > MAX_DURATION_MS) throw invalidConfig(`"${value}" is more than a hundred years. Check its unit`);
  return ms;
}

function readDurationMs(value: string | number): number {
  const text = String(value).trim().toLowerCase();
  const clock = /^(?:(\d+)-)?(\d+):([0-5]\d):([0-5]\d)$/.exec(text);
  if (clock) {
    const [days = 0, hours = 0, minutes = 0, seconds = 0] = clock.slice(1).map((part) => Number(part ?? 0));
    return (((days * 24 + hours) * 60 + minutes) * 60 + seconds) * 1000;
  }
  if (/^\d+:\d\d$/.test(text)) {
    const [large, small] = text.split(":").map(Number);
    throw invalidConfig(
      `"${value}" could be hours or minutes. Write ${large}h${small ? `${small}m` : ""} or ${large}m${small ? `${small}s` : ""}`,
    );
  }
  if (/^[\d.]+$/.test(text)) throw invalidConfig(`${value} has no unit. Write ${text}s, ${text}m or ${text}h`);

  let totalMs = 0;
  let read = 0;
  for (const [part, amount, unit = ""] of text.matchAll(TIME_PART)) {
    totalMs += Number(amount) * MS_PER_UNIT[(unit === "ms" ? unit : unit[0]) as keyof typeof MS_PER_UNIT];
    read += part.length;
  }
  if (read === 0 || read < text.length) {
    throw invalidConfig(`"${value}" is not a length of time. Write it like 90s, 1h30m, 2d, 01:30:00 or 1-12:00:00`);
  }
  return Math.round(totalMs);
}

export function formatMemory(memoryMb: number): string {
  return memoryMb < 1024 ? `${memoryMb}M` : `${Number((memoryMb / 1024).toFixed(2))}G`;
}

/** The two largest units, as in `1h30m`. */
export function formatDuration(ms: number): string {
  if (ms < 999.5) return `${Math.round(ms)}ms`;
  if (ms < 59_950) return `${Number((ms / 1000).toFixed(1))}s`;
  const parts = durationParts(Math.round(ms / 1000) * 1000);
  const first = parts.findIndex(Boolean);
  return parts.slice(first, first + 2).join("");
}

/** `12,000`, whatever the locale. */
export function formatCount(count: number): string {
  // The first use of a locale takes some 25 ms, which every start would pay to log "1 block".
  return Number.isSafeInteger(count) ? String(count).replace(/\B(?=(\d{3})+$)/g, ",") : count.toLocaleString("en-US");
}

/** Cuts a text that a message quotes to at most `most` characters. */
export function shorten(text: string, most = 60): string {
  return text.length > most ? `${text.slice(0, most - 1)}…` : text;
}

/** `1 block`, `2 blocks`. */
export function plural(count: number, noun: string): string {
  return `${formatCount(count)} ${noun}${count === 1 ? "" : "s"}`;
}

/** `a, b and 1,200 more`, where those named are the first of `count`. */
export function someOf(named: readonly string[], count: number): string {
  return named.join(", ") + (count > named.length ? ` and ${formatCount(count - named.length)} more` : "");
}

/** `a, b, c and 2 more`. */
export function firstFew(items: readonly string[]): string {
  const named = items.slice(0, 3);
  const rest = items.length - named.length;
  return named.join(", ") + (rest > 0 ? ` and ${rest} more` : "");
}

/** Unlike `formatMemory`, this reads back as exactly the same amount. */
export function spellMemory(memoryMb: number): string {
  return memoryMb % 1024 === 0 ? `${memoryMb / 1024}G` : `${memoryMb}M`;
}

/** Unlike `formatDuration`, this reads back as exactly the same time. */
export function spellDuration(ms: number): string {
  return durationParts(ms).join("") || "0s";
}

/** One entry for each unit, largest first; empty where there is none of it. */
function durationParts(ms: number): string[] {
  let rest = ms;
  return Object.entries(MS_PER_UNIT).map(([unit, unitMs]) => {
    const count = Math.floor(rest / unitMs);
    rest %= unitMs;
    return count > 0 ? `${count}${unit}` : "";
  });
}
