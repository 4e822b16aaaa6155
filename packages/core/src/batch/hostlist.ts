import { type BlockyardError, invalidConfig } from "../errors.js";

/** More nodes than any machine has. It keeps a damaged range from filling memory. */
const MAX_NODES = 1_000_000;
/** A bracket with its ranges, plain text, or any one other character. */
const TOKEN = /\[[^[\]]*\]|[^[\],\s]+|./gs;

/** Expands `n[098-101],r[1-2]n[01-02]`, as Slurm and Flux write their nodes: padding, order and repeats are kept. */
export function expandHostlist(text: string): string[] {
  const hosts: string[] = [];
  // What the entry that is being read stands for so far.
  let names = [""];
  for (const [token] of `${text},`.matchAll(TOKEN)) {
    if (token === "[" || token === "]") throw notHostlist(text, "its brackets do not match");
    if (/^[,\s]$/.test(token)) {
      for (const name of names) if (name !== "") hosts.push(name);
      names = [""];
    } else {
      const most = (MAX_NODES - hosts.length) / names.length;
      const endings = token.startsWith("[") ? expandRanges(token, most, text) : [token];
      names = names.flatMap((name) => endings.map((ending) => name + ending));
    }
  }
  return hosts;
}

/** Expands `[01-03,7]`, a part of `hostlist`, to at most `most` numbers. */
function expandRanges(bracket: string, most: number, hostlist: string): string[] {
  const numbers: string[] = [];
  for (const range of bracket.slice(1, -1).split(",")) {
    const [, from, to = from] = /^(\d{1,15})(?:-(\d{1,15}))?$/.exec(range) ?? [];
    const count = Number(to) - Number(from) + 1;
    if (from === undefined || count < 1) throw notHostlist(hostlist, `[${range}] is not a range like [01-16]`);
    if (numbers.length + count > most) throw notHostlist(hostlist, `it has more than ${MAX_NODES} names`);
    for (let i = 0; i < count; i++) numbers.push(String(Number(from) + i).padStart(from.length, "0"));
  }
  return numbers;
}

function notHostlist(text: string, why: string): BlockyardError {
  return invalidConfig(`"${text}" is not a host list: ${why}`);
}
