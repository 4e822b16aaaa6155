// What a node has, and what a job was granted of it.

export { slurmMemory } from "../probe/job.js";
export type { Machine } from "../probe/machine.js";
export { probeNode } from "../probe/probe.js";
