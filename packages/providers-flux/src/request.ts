import { formatMemory } from "@blockyard/core";
import { type BlockLayout, batchLayout } from "@blockyard/core/providers";
import type { Workers } from "@blockyard/core/resources";
import type { FluxOptions } from "./options.js";
import { type OwnOptions, ownRequestOf } from "./stated.js";

/** What discovery adds to the options. */
export interface FluxFindings {
  /** The queue's limit, where it is below the default wall time. */
  readonly walltimeMs?: number;
  /** The names of the nodes that could take a block. */
  readonly hosts?: readonly string[];
  /** The most nodes that one job can have. */
  readonly mostNodes?: number;
}

/** One description of a block. Both the directives and the layout are read from it, so they cannot drift. */
export interface FluxRequest {
  /** With what `schedulerOptions` say in place of the keys. */
  readonly options: FluxOptions;
  readonly own: OwnOptions;
  readonly learned: FluxFindings;
  readonly layout: BlockLayout;
}

export function requestOf(given: FluxOptions, workers: Workers, learned: FluxFindings = {}): FluxRequest {
  const own = ownRequestOf(given.schedulerOptions);
  const queue = given.dropDirectives.includes("queue") ? undefined : given.queue;
  const options = { ...given, queue, walltime: given.walltime ?? learned.walltimeMs, ...own.keys };
  const { notices = [], ...layout } = batchLayout(options, workers, {});
  const { memoryMb } = layout.hints;
  const capped = (mb: number): string =>
    `Flux cannot be asked for memory, so mem_per_node sets none aside. It only keeps a node's tasks within ${formatMemory(mb)}`;
  const nodes = Math.max(layout.minNodes ?? layout.nodes, Math.min(layout.nodes, learned.mostNodes ?? Infinity));
  // The job then has the site's limit, and learns its deadline from Flux.
  const noLimit = options.dropDirectives.includes("time-limit") && !given.walltime && !own.keys.walltime;
  return {
    options,
    own,
    learned,
    layout: {
      ...layout,
      nodes,
      minNodes: layout.minNodes === nodes ? undefined : layout.minNodes,
      // Part of a node has only the GPUs that were asked for.
      hints: layout.exclusive ? layout.hints : { gpus: 0, ...layout.hints },
      walltimeMs: noLimit ? undefined : layout.walltimeMs,
      notices: memoryMb === undefined ? notices : [...notices, capped(memoryMb)],
    },
  };
}
