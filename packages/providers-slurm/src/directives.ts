import { type OptionPath, unreadable } from "@blockyard/core/providers";

/** One option of sbatch. */
export interface Directive {
  /** The long name, without dashes. */
  readonly name: string;
  readonly value?: string;
  /** As written, without quotes. */
  readonly words: readonly string[];
  /** Where it stands in the options, if it is the user's own. */
  readonly path?: OptionPath;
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
  ...["test-only", "threads-per-core", "tres-per-task", "wrap"],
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

/** Reads a line as sbatch would, with or without its `#SBATCH`. It may hold several options. */
export function parseDirectives(line: string): Directive[] {
  const words = splitWords(line.replace(/^#SBATCH\s+/, "").trim());
  const directives: Directive[] = [];
  for (let word = words.shift(); word !== undefined; word = words.shift()) {
    const [, option, attached] = /^(--[a-z][^=]*)(?:=(.*))?$/.exec(word) ?? /^(-[A-Za-z])(.+)?$/.exec(word) ?? [];
    if (option === undefined) {
      const remedy = "Write each like --reservation=chem, and quote a value with spaces";
      throw unreadable(`"${word}" is not an sbatch option. ${remedy}`);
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

/** The words before any comment, without their quotes. */
function splitWords(line: string): string[] {
  const words: string[] = [];
  let read = 0;
  for (const [text, word = ""] of line.matchAll(WORD)) {
    if (words.length > 0 && word.startsWith("#")) return words;
    words.push(unquote(word));
    read += text.length;
  }
  if (read < line.length) throw unreadable(`${line} has a quote that is never closed`);
  return words;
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
export function findDirective(directives: readonly Directive[], name: string): Directive | undefined {
  return directives.findLast((each) => each.name === name);
}
