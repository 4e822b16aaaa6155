// What `schedulerOptions` say that a block's layout or script must know. The rest is passed on unread.
import type { OptionIssue } from "@blockyard/core/providers";
import { positive } from "@blockyard/core/resources";

export interface OwnOptions {
  /** The entries that go into the script's header. */
  readonly directives: readonly string[];
  /** What they say, as the keys that they replace. */
  readonly keys: {
    readonly queue?: string;
    readonly walltime?: number;
    readonly coresPerNode?: number;
    readonly gpusPerNode?: number;
    readonly exclusive?: boolean;
  };
  /** The value of `--signal`. */
  readonly warning?: string;
}

/** Matches an option in either spelling, and captures its value. */
function option(long: string, short?: string): RegExp {
  return new RegExp(
    String.raw`(?:^|\s)(?:--${long}[=\s]+${short ? String.raw`|-${short}\s*` : ""})["']?([^\s"']+)["']?`,
    "g",
  );
}

const SIGNAL = option("signal");
const TIME_LIMIT = option("time-limit", "t");
const OURS: readonly (readonly [RegExp, string])[] = [
  [option("job-name"), "A block is found again by its name. Remove this"],
  [option("(?:output|error)"), "A block's output goes to its log in the run directory. Remove this"],
  [option("nodes", "N"), "Remove this, and set `nodesPerBlock`"],
  [option("nslots", "n"), "A block has one slot on each node. Remove this, and set `coresPerNode`"],
];
const UNITS_MS: Readonly<Record<string, number>> = {
  ms: 1,
  s: 1000,
  "": 60_000,
  m: 60_000,
  h: 3_600_000,
  d: 86_400_000,
};

/** As `--time-limit` takes it, where a bare number is minutes. */
function parseLimitMs(text = ""): number | undefined {
  const [, amount, unit = ""] = /^(\d*\.?\d+)(ms|[smhd])?$/.exec(text) ?? [];
  return Number(amount) * (UNITS_MS[unit] ?? 0) || undefined;
}

function lastValue(text: string, pattern: RegExp): string | undefined {
  return [...text.matchAll(pattern)].at(-1)?.[1];
}

export function ownRequestOf(entries: readonly string[]): OwnOptions {
  const text = entries.join(" ");
  const keys = {
    queue: lastValue(text, option("queue", "q")),
    walltime: parseLimitMs(lastValue(text, TIME_LIMIT)),
    coresPerNode: positive(lastValue(text, option("cores-per-slot", "c"))),
    gpusPerNode: positive(lastValue(text, option("gpus-per-slot", "g"))),
    exclusive: /(^|\s)(-x|--exclusive)(\s|$)/.test(text) || undefined,
  };
  return {
    // Sent to the whole job, a warning makes Flux give up every node but the first. So it goes to the managers' launch.
    directives: entries.map((entry) => entry.replace(SIGNAL, "").trim()).filter(Boolean),
    keys: Object.fromEntries(Object.entries(keys).filter(([, value]) => value !== undefined)),
    warning: lastValue(text, SIGNAL),
  };
}

export function ownIssues(entries: readonly string[]): OptionIssue[] {
  return entries.flatMap((entry, index) => {
    const limit = lastValue(entry, TIME_LIMIT);
    const problems = OURS.flatMap(([pattern, remedy]) => (lastValue(entry, pattern) === undefined ? [] : remedy));
    if (limit !== undefined && !parseLimitMs(limit))
      problems.push("Give a time such as 90m or 1.5h, or set `walltime`");
    return problems.map((problem) => ({
      path: ["schedulerOptions", index],
      message: `"${entry}" cannot be used. ${problem}`,
    }));
  });
}
