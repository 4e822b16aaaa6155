// Reads what Grid Engine prints. Its XML is flat and regular, so patterns are enough.

/** The text inside each element of this name. `attribute` narrows them to those with that `name`. */
export function elements(xml: string, tag: string, attribute?: string): string[] {
  const named = attribute === undefined ? "" : `(?=[^>]*\\sname=["']${attribute}["'])`;
  const pattern = new RegExp(`<${tag}${named}(?:\\s[^>]*)?(?<!/)>(.*?)</${tag}>`, "gs");
  return [...xml.matchAll(pattern)].map(([, text = ""]) => text.trim());
}

/** The `name value` lines of qconf and qacct. Of two with one name, the last counts. */
export function parseFields(text: string): Map<string, string> {
  return new Map([...text.matchAll(/^(\w+)[ \t]+(.*?)\s*$/gm)].map(([, name = "", value = ""]) => [name, value]));
}

/** Seconds, `h:m:s` or `d:h:m:s`. Nothing for INFINITY. */
export function parseTimeMs(text = ""): number | undefined {
  if (!/^[\d.]+$|^(\d*:){2,3}[\d.]*$/.test(text)) return undefined;
  const parts = text.split(":").reverse();
  return [1, 60, 3600, 86_400].reduce((ms, unit, at) => ms + 1000 * unit * Number(parts[at] ?? 0), 0);
}

/** A capital letter is a power of 1024, and a small one of 1000. */
export function parseMemoryMb(text = ""): number | undefined {
  const [, amount, letter = ""] = /^([\d.]+)([kmgt]?)$/i.exec(text) ?? [];
  const unit = (/[a-z]/.test(letter) ? 1000 : 1024) ** (letter ? "KMGT".indexOf(letter.toUpperCase()) + 1 : 0);
  return Math.floor((Number(amount) * unit) / 2 ** 20) || undefined;
}

/** What a line of qsub's options sets: each flag, or for `-l` each resource. */
export function kindsOf(line: string): string[] {
  const options = line.replace(/"[^"]*"|'[^']*'/g, "_").matchAll(/(?:^|\s)(-[A-Za-z@]\w*)(?=\s|$)((?:\s+[^-\s]\S*)*)/g);
  return [...options].flatMap(([, flag = "", value = ""]) =>
    flag === "-l" ? value.split(",").map((request) => request.replace(/=.*/, "").trim()) : flag,
  );
}
