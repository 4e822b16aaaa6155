export { askGrant, type Grant, type GrantedHost, nodeFileHosts } from "../grant.js";
export { launchLines, setupLines } from "../launch.js";
export { pbs } from "../node.js";
export { pbsSchema } from "../options.js";
export { pbsProvider } from "../provider.js";
