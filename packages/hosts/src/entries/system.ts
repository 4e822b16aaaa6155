// This process and its machine: the clock, the exit, files, and how Node is started. It is light enough for a worker.

export { nowMs, sleepSync } from "../clock.js";
export { onExit } from "../exit.js";
export { codeOf, contentHash, readTail, replaceFile, unlessMissing } from "../files.js";
export { locatePackage } from "../locate-package.js";
export { thisRealm } from "../realm.js";
export { abandonOutputs, asidePath, keeperOf, moveMarkers, OutputClaim } from "../stamps/outputs.js";
export { Stamper } from "../stamps/stamper.js";
export { isOnNfs, withAncestors } from "../stamps/stats.js";
export { ownNode, restoreVariables, startNodeScript } from "../start-node.js";
