export type Attributes = ReadonlyMap<string, string>;

const HEADING = /^(Job Id|Queue|Server): /m;

/**
 * Reads the long listings of `qstat -f -w`, `qstat -Q -f -w` and `pbsnodes`: a heading, then indented `key = value`
 * lines. Their JSON forms are not used, since they drop jobs in some versions and are not valid JSON in others.
 */
export function parseRecords(text: string): Map<string, Attributes> {
  const records = new Map<string, Attributes>();
  let current: Map<string, string> | undefined;
  // Only pbsnodes has bare headings. Elsewhere such a line is a wrapper's, or the rest of a value.
  const heading = HEADING.test(text) ? HEADING : /^\S/;
  // A value that is too long even for `-w` carries on after a tab.
  for (const line of text.replace(/\r?\n\t/g, "").split(/\r?\n/)) {
    if (heading.test(line)) {
      current = new Map();
      records.set(line.replace(HEADING, "").trim(), current);
    } else {
      const [, key, value = ""] = /^ +(\S+) = ?(.*)$/s.exec(line) ?? [];
      if (key !== undefined) current?.set(key, value.trim());
    }
  }
  return records;
}

/** Reads the `name=value` parts of a chunk, as in `select` and `exec_vnode`. */
export function parseChunk(chunk: string): Attributes {
  const parts = chunk.split(":").filter((part) => part.includes("="));
  return new Map(parts.map((part) => splitAssignment(part)));
}

export function splitAssignment(text: string): [name: string, value: string] {
  const [name = "", ...value] = text.split("=");
  return [name.trim(), value.join("=").trim()];
}
