import { coreSharesOf, gpuSharesOf, WHOLE } from "@blockyard/core/resources";
import type { LiveNode, LiveTask } from "@blockyard/runtime";
import type { NodeUse } from "./ledger.js";

/** A node with more is drawn with one slot for each stage. */
const MOST_SLOTS = 32;

export interface SlotView {
  /** A task's key, or a stage's name where it stands for several. */
  readonly label: string;
  readonly stage: string;
  readonly tasks: number;
  readonly cores: number;
  readonly gpus: number;
}

export interface NodeView extends NodeUse {
  /** Present while the run holds it. */
  readonly held?: Omit<LiveNode, "name" | "parts"> & { readonly slots: readonly SlotView[] };
}

function merged(slots: readonly SlotView[], by: "label" | "stage"): SlotView[] {
  const sums = new Map<string, SlotView>();
  for (const slot of slots) {
    const { tasks = 0, cores = 0, gpus = 0 } = sums.get(slot[by]) ?? {};
    const amounts = { tasks: by === "stage" ? tasks + 1 : 1, cores: cores + slot.cores, gpus: gpus + slot.gpus };
    sums.set(slot[by], { label: slot[by], stage: slot.stage, ...amounts });
  }
  return [...sums.values()];
}

/** Those that the run holds come first, and then those where the most has failed. */
export function nodeViews(
  uses: ReadonlyMap<string, NodeUse>,
  nodes: readonly LiveNode[],
  running: readonly LiveTask[],
): NodeView[] {
  const slots = new Map<string, SlotView[]>();
  const hosts = new Map(nodes.flatMap(({ name, parts }) => parts.map((part) => [part, name])));
  for (const { key, name, node: first, slots: taken = [] } of running) {
    for (const slot of taken) {
      const node = (slot.node === taken[0]?.node ? first : hosts.get(slot.node)) ?? slot.node;
      const [cores, gpus] = [coreSharesOf(slot) / WHOLE, gpuSharesOf(slot) / WHOLE];
      if (!slots.has(node)) slots.set(node, []);
      slots.get(node)?.push({ label: key, stage: name, tasks: 1, cores, gpus });
    }
  }
  const views = new Map<string, NodeView>(uses);
  const open = new Map(nodes.map((node) => [node.name, node]));
  // A node that takes no more work is known only by what it still runs.
  for (const name of new Set([...open.keys(), ...slots.keys()])) {
    const byTask = merged(slots.get(name) ?? [], "label");
    const held = { cores: 0, gpus: 0, blocks: [], ...open.get(name) };
    const shown = byTask.length > MOST_SLOTS ? merged(byTask, "stage") : byTask;
    views.set(name, { name, attempts: 0, failed: 0, ...uses.get(name), held: { ...held, slots: shown } });
  }
  const { compare } = new Intl.Collator("en", { numeric: true });
  const rank = ({ held, failed }: NodeView): number => (held ? Number.MAX_SAFE_INTEGER : failed);
  return [...views.values()].sort((a, b) => rank(b) - rank(a) || compare(a.name, b.name));
}
