import { BlockyardError } from "@blockyard/core/errors";

/** More nodes than any machine has. It keeps a damaged range from filling memory. */
const MAX_NODES = 1_000_000;

/** Expands `n[098-101],r[1-2]n[01-02]` as `scontrol show hostnames` does: padding, order and repeats are kept. */
export function expandHostlist(text: string): string[] {
  const refuse = (why: string): BlockyardError =>
    new BlockyardError("INVALID_CONFIG", `"${text}" is not a Slurm host list: ${why}`);
  const numbers = (range: string): string[] => {
    const [, from, to = from] = /^(\d{1,15})(?:-(\d{1,15}))?$/.exec(range) ?? [];
    const length = Number(to) - Number(from) + 1;
    if (from === undefined || length < 1) throw refuse(`[${range}] is not a range like [01-16]`);
    return Array.from({ length: checked(length) }, (_, i) => String(Number(from) + i).padStart(from.length, "0"));
  };
  const checked = (count: number): number => {
    if (count > MAX_NODES) throw refuse(`it has more than ${MAX_NODES} names`);
    return count;
  };

  const hosts: string[] = [];
  let names = [""];
  for (const [token] of `${text},`.matchAll(/\[[^[\]]*\]|[^[\],\s]+|./gs)) {
    if (token === "[" || token === "]") throw refuse("its brackets do not match");
    if (/^[,\s]$/.test(token)) {
      for (const name of names) if (name !== "") hosts.push(name);
      names = [""];
      continue;
    }
    let count = 0;
    const ranges = token.startsWith("[") ? token.slice(1, -1).split(",") : undefined;
    const endings = ranges?.flatMap((range) => {
      const some = numbers(range);
      count += some.length;
      checked(hosts.length + names.length * count);
      return some;
    }) ?? [token];
    names = names.flatMap((name) => endings.map((ending) => name + ending));
  }
  return hosts;
}

/** Expands `4(x2),8`, the form of `SLURM_JOB_CPUS_PER_NODE`, to one count per node. */
export function expandCounts(text: string): number[] {
  const counts: number[] = [];
  for (const part of text.split(",")) {
    const [, count, times = 1] = /^(\d+)(?:\(x(\d+)\))?$/.exec(part.trim()) ?? [];
    if (count === undefined || counts.length + Number(times) > MAX_NODES) {
      throw new BlockyardError("INVALID_CONFIG", `"${text}" is not a Slurm list of counts like 4(x2),8`);
    }
    for (let i = 0; i < Number(times); i++) counts.push(Number(count));
  }
  return counts;
}
