// This machine as a host.

export { openListener } from "../listen.js";
export { LocalHost, localPaths } from "../local/host.js";
