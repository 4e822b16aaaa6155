import type { OptionIssue } from "@blockyard/core/providers/batch/fields";

/** One option of sbatch. */
export interface Directive {
  /** The long name, without dashes. */
  readonly name: string;
  readonly value?: string;
  /** As written, without quotes. */
  readonly words: readonly string[];
  /** Its position in `schedulerOptions`, if it is the user's. */
  readonly index?: number;
}

// biome-ignore format: a table
const SHORT_NAMES: Readonly<Record<string, string>> = {
  a: "array", A: "account", c: "cpus-per-task", C: "constraint", D: "chdir", e: "error", G: "gpus", h: "help",
  J: "job-name", k: "no-kill", M: "clusters", n: "ntasks", N: "nodes", o: "output", p: "partition", q: "qos",
  Q: "quiet", s: "oversubscribe", t: "time", V: "version", w: "nodelist", W: "wait", x: "exclude",
};

/** The long names that matter here. sbatch also takes any prefix that is not ambiguous. */
const LONG_NAMES = [
  ...Object.values(SHORT_NAMES),
  ...["comment", "cpus-per-gpu", "exclusive", "gpus-per-node", "gpus-per-socket", "gpus-per-task", "gres", "hint"],
  ...["mem", "mem-per-cpu", "mem-per-gpu", "mincpus", "no-requeue", "ntasks-per-gpu", "ntasks-per-node", "requeue"],
  ...["test-only", "threads-per-core", "wrap"],
];

const WORD = /\s*((?:"(?:[^"\\]|\\.)*"|'[^']*'|[^\s"'])+)/gy;

export function directive(name: string, value?: string | number): Directive {
  if (value === undefined) return { name, words: [`--${name}`] };
  return { name, value: String(value), words: [`--${name}=${value}`] };
}

/** The long name that `-N`, `--nodes` or `nodes` stands for. */
export function longName(option: string): string {
  const name = option.replace(/^-+/, "");
  if (name === "tasks-per-node") return "ntasks-per-node";
  if (name.length === 1) return SHORT_NAMES[name] ?? name;
  const longer = LONG_NAMES.filter((known) => known.startsWith(name));
  return longer.length === 1 ? (longer[0] as string) : name;
}

/** Reads `schedulerOptions`. An entry may hold several options, and may be a whole `#SBATCH` line. */
export function parseDirectives(entries: readonly string[]): { directives: Directive[]; issues: OptionIssue[] } {
  const directives: Directive[] = [];
  const issues: OptionIssue[] = [];
  for (const [index, entry] of entries.entries()) {
    const parsed = parseEntry(entry.replace(/^#SBATCH\s+/, "").trim());
    if (typeof parsed === "string") issues.push({ path: ["schedulerOptions", index], message: parsed });
    else directives.push(...parsed.map((each) => ({ ...each, index })));
  }
  return { directives, issues };
}

/** Gives the problem as text, if there is one. */
function parseEntry(entry: string): Directive[] | string {
  const matches = [...entry.matchAll(WORD)];
  const comment = matches.findIndex(([, word], at) => at > 0 && word?.startsWith("#"));
  const read = matches.reduce((length, [text]) => length + text.length, 0);
  if (comment < 0 && read < entry.length) return `${entry} has a quote that is never closed`;

  const words = matches.slice(0, comment < 0 ? undefined : comment).map(([, word = ""]) => unquote(word));
  const directives: Directive[] = [];
  for (let word = words.shift(); word !== undefined; word = words.shift()) {
    const [, option, attached] = /^(--[a-z][^=]*)(?:=(.*))?$/.exec(word) ?? /^(-[A-Za-z])(.+)?$/.exec(word) ?? [];
    if (option === undefined) {
      return `"${word}" is not an sbatch option. Write each like --reservation=chem, and quote a value with spaces`;
    }
    const apart = attached === undefined && words[0]?.startsWith("-") === false ? words.shift() : undefined;
    directives.push({
      name: longName(option),
      value: attached ?? apart,
      words: apart === undefined ? [word] : [word, apart],
    });
  }
  return directives;
}

function unquote(word: string): string {
  return word.replace(/"((?:[^"\\]|\\.)*)"|'([^']*)'/g, (_, double?: string, single?: string) =>
    double === undefined ? (single ?? "") : double.replace(/\\(.)/g, "$1"),
  );
}

/** sbatch has its own quoting: it expands nothing, and cuts a bare value at `#`. */
export function formatDirective({ words }: Directive): string {
  const quote = (text: string): string => (/^[^\s"'\\#]+$/.test(text) ? text : `"${text.replace(/["\\]/g, "\\$&")}"`);
  return words
    .map((word) => {
      const [, option = "", value = ""] = /^(--[\w-]+=)?(.*)$/s.exec(word) ?? [];
      return option + quote(value);
    })
    .join(" ");
}

/** The last one, as sbatch would have it. */
export function findDirective(directives: readonly Directive[], ...names: string[]): Directive | undefined {
  return directives.findLast(({ name }) => names.includes(name));
}
