import type { Campaign } from "@blockyard/campaign";
import { invalidConfig, parseDurationMs } from "@blockyard/core";
import { type ExecutorPolicy, nodeSize } from "@blockyard/core/engine";
import type { NodeShape, Probe } from "@blockyard/core/resources";
import type { Scenario, Spread } from "./campaign.js";

/** Stands in for memory that nobody has stated, so that it limits nothing. */
const AMPLE_MEMORY_MB = 2 ** 30;

/** `10m`, or `5m..20m`. */
export function parseSpread(text: string): Spread {
  const bounds = text.split("..").map((part) => parseDurationMs(part));
  if (bounds.length > 2) throw invalidConfig(`"${text}" has too many parts. Write it like 10m or 5m..20m`);
  return [Math.min(...bounds), Math.max(...bounds)];
}

/** Lengths by task name, where "" stands for every other task. A task with none takes its stated wall time. */
export function lengthsFor({ groups }: Campaign, given: ReadonlyMap<string, Spread>): Scenario["lengthOf"] {
  const names = groups.map(({ name }) => name);
  const unknown = [...given.keys()].find((name) => name !== "" && !names.includes(name));
  if (unknown) throw invalidConfig(`--length: there is no task "${unknown}". The tasks are: ${names.join(", ")}`);
  return ({ name, classes }, taskClass) => {
    const spread = given.get(name) ?? given.get("");
    const walltimeMs = classes[taskClass]?.options.needs.walltimeMs;
    if (spread) return spread;
    if (walltimeMs !== undefined) return [walltimeMs, walltimeMs];
    throw invalidConfig(`Say how long task ${name} takes: --length ${name}=10m, or --length 5m..20m for every task`);
  };
}

/** The node that a block of the executor would find. */
export function nodeFor(policy: ExecutorPolicy, machine: Probe | undefined, coresPerNode?: number): NodeShape {
  const { expected } = nodeSize(policy);
  if (policy.layout.onHost && machine && !policy.layout.oversubscribe && coresPerNode === undefined) {
    const gpus = machine.inheritedGpus ?? machine.foundGpus;
    return { cores: machine.cores.length, memoryMb: machine.memoryMb, gpus: gpus.length };
  }
  const cores = coresPerNode ?? expected.cores ?? (policy.layout.onHost ? machine?.cores.length : undefined);
  if (cores === undefined) {
    throw invalidConfig(
      `Executor ${policy.name} does not say how large a node is. Set cores_per_node, or pass --cores-per-node`,
    );
  }
  return { cores, memoryMb: expected.memoryMb ?? AMPLE_MEMORY_MB, gpus: expected.gpus ?? 0 };
}

export function withMaxBlocks(policy: ExecutorPolicy, maxBlocks: number): ExecutorPolicy {
  const { scaling } = policy;
  const [minBlocks, initBlocks] = [Math.min(scaling.minBlocks, maxBlocks), Math.min(scaling.initBlocks, maxBlocks)];
  return { ...policy, scaling: { ...scaling, maxBlocks, minBlocks, initBlocks } };
}
