// What the user's own directives, in `jobResources`, `schedulerOptions` and `dropDirectives`, say about a block.
import type { Stated } from "@blockyard/core/providers";
import { type Directive, findDirective, parseDirectives } from "./directives.js";
import type { PbsOptions } from "./options.js";
import { parseChunk } from "./records.js";
import { parseInteger, parseSizeMb, parseWalltimeMs, total } from "./units.js";

export function ownDirectives({ jobResources, schedulerOptions }: PbsOptions): Directive[] {
  const resources = Object.entries(jobResources).map(([name, value]) => ({
    flag: "-l",
    name,
    value,
    path: ["jobResources", name],
  }));
  const entries = schedulerOptions.flatMap((entry, index) =>
    parseDirectives(entry).map((directive) => ({ ...directive, path: ["schedulerOptions", index] })),
  );
  return [...resources, ...entries];
}

/** `dropDirectives` may name a kind bare, or as it stands in the script: `place`, `-l place`, `-r n`. */
export function droppedKind(entry: string): string {
  const [, flag = "", rest = ""] = /^(?:#PBS\s+)?(-[A-Za-z])?\s*([^=]*)/.exec(entry) ?? [];
  return flag === "" || flag === "-l" || flag === "-W" ? rest : flag;
}

export function isDropped(options: PbsOptions, kind: string): boolean {
  return options.dropDirectives.some((entry) => droppedKind(entry) === kind);
}

export function isExclusivePlace(place: string): boolean {
  return /(^|:)excl(host)?(:|$)/.test(place);
}

export function statedBy(options: PbsOptions, own: readonly Directive[]): Stated {
  const place = findDirective(own, "place")?.value;
  const select = findDirective(own, "select")?.value;
  // Where the queue gives only whole nodes, `place` has no say in it.
  const decides = options.nodeType !== "wholenode" && (place !== undefined || isDropped(options, "place"));
  return {
    ...(select === undefined ? {} : statedBySelect(select, options.gpuResource)),
    walltimeMs: parseWalltimeMs(findDirective(own, "walltime")?.value),
    exclusive: decides ? isExclusivePlace(place ?? "") : undefined,
  };
}

/**
 * The cores of each node that the user's own `select` asks for. Unlike chunks are left to each manager, unless
 * `ompthreads` takes the place of the CPU count that PBS tells it.
 */
export function selectedCores(options: PbsOptions, own: readonly Directive[]): number | undefined {
  const chunks = findDirective(own, "select")?.value?.split("+").map(parseChunk) ?? [];
  const counts = new Set(chunks.map((chunk) => parseInteger(chunk.get("ncpus")) ?? 0));
  if (counts.size !== 1 && !chunks.some((chunk) => chunk.has("ompthreads"))) return undefined;
  return Math.ceil(Math.min(...counts) / (options.threadsPerCore ?? 1)) || undefined;
}

function statedBySelect(select: string, gpuResource: string): Stated {
  const chunks = select.split("+");
  const common = (name: string, parse: (text?: string) => number | undefined): number | undefined => {
    const amounts = chunks.map((chunk) => parse(parseChunk(chunk).get(name)));
    // Of unlike chunks, no one amount describes every node.
    return new Set(amounts).size === 1 ? amounts[0] : undefined;
  };
  return {
    nodes: total(chunks.map((chunk) => parseInteger(chunk.split(":")[0]) ?? 1)),
    cpus: chunks.some((chunk) => parseChunk(chunk).has("ncpus")),
    // Whatever it says of memory, no generated amount will be added to it.
    memory: true,
    memoryMb: common("mem", parseSizeMb),
    gpus: common(gpuResource, parseInteger),
  };
}
