// This machine as a host.

export { LocalHost, localPaths } from "../local/host.js";
