// What a node has, and what a job was granted of it.

export { probeNode } from "../probe/probe.js";
