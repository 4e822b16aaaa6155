import { invalidConfig } from "../errors.js";

/** Far above the most that Linux can be built for. It keeps a mistyped range from filling memory. */
const MAX_CPU = 65_535;

/** Reads Linux's `0-3,8` form. The result is ascending, with no repeats. */
export function parseCpuList(text: string): number[] {
  if (text.trim() === "") return [];
  const cpus = new Set<number>();
  for (const part of text.split(",")) {
    const [, from, to = from] = /^(\d+)(?:\s*-\s*(\d+))?$/.exec(part.trim()) ?? [];
    if (from === undefined || Number(from) > Number(to) || Number(to) > MAX_CPU) {
      throw invalidConfig(`"${text}" is not a list of CPUs. Write it like 0-7 or 0-3,64-67`);
    }
    for (let cpu = Number(from); cpu <= Number(to); cpu++) cpus.add(cpu);
  }
  return [...cpus].sort((a, b) => a - b);
}

export function formatCpuList(cpus: readonly number[]): string {
  const ranges: [from: number, to: number][] = [];
  for (const cpu of [...new Set(cpus)].sort((a, b) => a - b)) {
    const last = ranges.at(-1);
    if (last?.[1] === cpu - 1) last[1] = cpu;
    else ranges.push([cpu, cpu]);
  }
  return ranges.map(([from, to]) => (from === to ? from : `${from}-${to}`)).join(",");
}
