// Asks for memory and GPUs by the site's own names, in the amounts that its way of counting needs.
import { formatMemory, invalidConfig, plural } from "@blockyard/core";
import type { GridEngineOptions } from "./options.js";
import type { SiteResource } from "./site.js";
import { parseMemoryMb } from "./syntax.js";

/** What sites count memory with. */
const MEMORY_NAMES = [
  "m_mem_free",
  "mem",
  "memory",
  "mem_req",
  "mem_free",
  "virtual_free",
  "h_rss",
  "h_data",
  "h_vmem",
];
const GPU_NAMES = ["gpu", "gpus", "ngpus"];
/** These limit the address space of each process, and of all a host's together. */
const ADDRESS_SPACE = /^[hs]_vmem$/;
/** Node.js 20 reserves 900M before it does anything. */
const MANAGER_MB = 1024;
const LEAST_MB = 2048;

export interface ResourceRequest {
  /** Each is `name=value`, for `-l`. */
  readonly requests: readonly string[];
  readonly notices: readonly string[];
}

/** Until the site has been asked, a resource is taken to be counted per slot, as most are. */
function unseen(name: string): SiteResource {
  return { name, shortcut: name, type: "INT", relation: "<=", consumable: "YES", usual: "0" };
}

function named(name: string, key: string, all: readonly SiteResource[] | undefined): SiteResource {
  const found = all ? all.find((each) => each.name === name || each.shortcut === name) : unseen(name);
  if (found) return found;
  throw invalidConfig(
    `Grid Engine has no resource ${name} that a job may ask for. Set ${key} to one that qconf -sc lists`,
  );
}

function counted(names: readonly string[], all: readonly SiteResource[]): SiteResource[] {
  return all.filter(({ name, consumable }) => names.includes(name) && consumable !== "NO");
}

/** A limit is multiplied by the host's slots even where it is not counted. */
function sharesOf({ name, consumable }: SiteResource, slots: number): number {
  return consumable === "YES" || (consumable === "NO" && /^[hs]_/.test(name)) ? slots : 1;
}

export function memoryRequest(
  memoryMb: number | undefined,
  slots: number,
  { memoryFlag, memoryResource }: GridEngineOptions,
  all: readonly SiteResource[] | undefined,
): ResourceRequest {
  if (memoryFlag === "none") return { requests: [], notices: [] };
  const usual = all ? counted(MEMORY_NAMES, all) : [unseen("MEMORY")];
  const chosen = memoryResource === undefined ? usual : [named(memoryResource, "memory_resource", all)];
  const amounts = new Map(memoryMb === undefined ? [] : chosen.map((resource) => [resource, memoryMb]));
  const notices: string[] = [];
  if (memoryMb !== undefined && chosen.length === 0) {
    notices.push(
      "Grid Engine counts no memory under a name that Blockyard knows, so the job asks for none, and its tasks are " +
        `only kept to ${formatMemory(memoryMb)} a node. If the site has a name for it, set memory_resource`,
    );
  }
  // A site's default counts too, since it is given to a job that does not ask.
  for (const resource of new Set([...chosen, ...usual].filter(({ name }) => ADDRESS_SPACE.test(name)))) {
    const asked = amounts.get(resource);
    const mb = asked ?? (parseMemoryMb(resource.usual) ?? Infinity) * sharesOf(resource, slots);
    const needed = Math.max(LEAST_MB, asked === undefined ? mb : mb + MANAGER_MB);
    if (needed === mb) continue;
    amounts.set(resource, needed);
    notices.push(
      `${resource.name} limits address space, of which a manager's Node.js reserves about ${formatMemory(MANAGER_MB)}, ` +
        `so the job asks for ${formatMemory(needed)} a node and not ${formatMemory(mb)}`,
    );
  }
  const requests = [...amounts].map(
    ([resource, mb]) => `${resource.name}=${Math.ceil(mb / sharesOf(resource, slots))}M`,
  );
  return { requests, notices };
}

export function gpuRequest(
  gpus: number | undefined,
  { slots, nodes }: { readonly slots: number; readonly nodes: number },
  { gpuResource }: GridEngineOptions,
  all: readonly SiteResource[] | undefined,
): ResourceRequest {
  if (!gpus) return { requests: [], notices: [] };
  const usual = all ? counted(GPU_NAMES, all)[0] : unseen("GPU");
  const resource = gpuResource === undefined ? usual : named(gpuResource, "gpu_resource", all);
  if (resource === undefined) {
    const notice =
      "Grid Engine counts no GPUs under a name that Blockyard knows, so the job asks for none, and uses at most " +
      `${gpus} of those that it finds. Set gpu_resource, or a queue whose hosts have them`;
    return { requests: [], notices: [notice] };
  }
  const { name, type, consumable } = resource;
  // Rounded down, since a little more than the host has would never be granted.
  const amount = type === "BOOL" ? "true" : Math.floor((1e4 * gpus) / sharesOf(resource, slots)) / 1e4;
  if (type === "RSMAP" && !Number.isInteger(amount)) {
    const problem = `${name} is granted in whole devices for each slot, and a node has ${plural(gpus, "GPU")} for ${slots} slots`;
    throw invalidConfig(`${problem}. Make gpus_per_node a multiple of cores_per_node`);
  }
  const firstOnly = `${name} is counted once for a job, so only the first node of a block is sure to have its GPUs`;
  return { requests: [`${name}=${amount}`], notices: consumable === "JOB" && nodes > 1 ? [firstOnly] : [] };
}
