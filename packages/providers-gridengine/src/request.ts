// One description of a block, which gives both its layout and its directives.
import {
  type BlockJob,
  type BlockLayout,
  batchLayout,
  type Discovery,
  formatClock,
  grantedRange,
  layoutFor,
} from "@blockyard/core/providers";
import type { Workers } from "@blockyard/core/resources";
import { type GridEngineOptions, ownLines } from "./options.js";
import { gpuRequest, memoryRequest } from "./resources.js";
import type { GridSite } from "./site.js";
import { type SlotRequest, slotsFor } from "./slots.js";
import { kindsOf } from "./syntax.js";

const UNASKED =
  "Names in capitals in the script stand for the site's own, which Grid Engine is asked for by plan --check and run";
const NOT_ALONE =
  "This site has no resource for exclusive use of a host, so a block takes all of a queue's slots on the smallest, " +
  "and keeps to that many cores. Other jobs may share the host";

export interface GridRequest extends SlotRequest {
  readonly options: GridEngineOptions;
  readonly layout: BlockLayout;
  /** For `-l`. */
  readonly requests: readonly string[];
}

/** Without `site`, it is only fit to be shown. */
export function requestOf(options: GridEngineOptions, workers: Workers, site?: GridSite): GridRequest {
  const asked = batchLayout(options, workers, {});
  const { nodes, hints, exclusive: whole = false } = asked;
  const threads = hints.threadsPerCore ?? 1;
  const exclusion = whole ? site?.resources.find(({ relation }) => relation === "EXCL") : undefined;
  const wanted = { nodes, slots: hints.cores ? hints.cores * threads : 1, whole, alone: exclusion !== undefined };
  const environment = options.parallelEnvironment ?? (whole || nodes * wanted.slots > 1 ? "PE" : undefined);
  const granted: SlotRequest = site
    ? slotsFor(wanted, site, options)
    : { slots: wanted.slots, environment, instances: [] };

  const memory = memoryRequest(hints.memoryMb, granted.slots, options, site?.resources);
  const gpus = gpuRequest(hints.gpus, { ...granted, nodes }, options, site?.resources);
  const requests = [...memory.requests, ...gpus.requests, ...(exclusion ? [`${exclusion.name}=true`] : [])];
  const hasCapitals = environment === "PE" || requests.some((each) => /^[A-Z]+=/.test(each));
  const notices = [
    ...(asked.notices ?? []),
    ...(!site && hasCapitals ? [UNASKED] : []),
    ...(site && whole && !exclusion ? [NOT_ALONE] : []),
    ...(granted.notice ? [granted.notice] : []),
    ...memory.notices,
    ...gpus.notices,
  ];
  const isShort = granted.slots < wanted.slots;
  const layout = { ...asked, hints: isShort ? { ...hints, cores: 1 } : hints, exclusive: wanted.alone, notices };
  return { ...granted, options, layout, requests };
}

/** A block has the slots that it asks for, and more only where the host is its own. */
export function discoveryOf({ layout, slots, instances }: GridRequest): Discovery {
  if (instances.length === 0) return {};
  const coresOf = (count: number): number => Math.ceil(count / (layout.hints.threadsPerCore ?? 1));
  const shapes = instances.map(({ slots: all, memoryMb }) => ({ cores: coresOf(all), memoryMb }));
  if (layout.exclusive) return grantedRange(shapes, layout);
  return grantedRange(shapes, { ...layout, hints: { cores: coresOf(slots), ...layout.hints } });
}

export function directivesOf(request: GridRequest, job: BlockJob): string[] {
  const { options, environment, slots } = request;
  const { nodes, walltimeMs: usualMs } = layoutFor(request.layout, job);
  const walltimeMs = job.walltimeMs ?? usualMs;
  const avoided = job.avoidHosts?.filter((name) => /^[\w.-]+$/.test(name)) ?? [];
  const generated = [
    `-N ${job.tag}`,
    // Most sites ignore the script's first line.
    "-S /bin/bash",
    options.queue && `-q ${options.queue}`,
    options.account && `-A ${options.account}`,
    environment && `-pe ${environment} ${nodes * slots}`,
    request.ownRule && `-par ${slots}`,
    walltimeMs && `-l h_rt=${formatClock(Math.ceil(walltimeMs / 1000))}`,
    ...request.requests.map((each) => `-l ${each}`),
    // The script writes the log itself too, since Grid Engine reads much into the other characters of a path.
    `-o ${/^[\w./+=@-]+$/.test(job.logPath) ? job.logPath : "/dev/null"}`,
    "-j y",
    // A rerun would come back under the same id, unknown to the coordinator, which replaces lost blocks itself.
    "-r n",
    "-m n",
  ];
  const own = ownLines(options);
  const replaced = new Set([...own.flatMap(kindsOf), ...options.dropDirectives]);
  const kept = generated.flatMap((line) => (line && !kindsOf(line).some((kind) => replaced.has(kind)) ? line : []));
  // Only a wish: a job that no host may take would be refused.
  const wishes = avoided.length > 0 ? [`-soft -l h=${avoided.map((name) => `!${name}`).join("&")} -hard`] : [];
  return [...kept, ...wishes, ...own];
}
