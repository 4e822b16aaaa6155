export { askGrant, askRow, countsCores } from "../grant.js";
export { expandCounts, expandHostlist } from "../hostlist.js";
export { launchLines } from "../launch.js";
export { slurm } from "../node.js";
export { slurmSchema } from "../options.js";
export { slurmProvider } from "../provider.js";
export { countGpus } from "../units.js";
