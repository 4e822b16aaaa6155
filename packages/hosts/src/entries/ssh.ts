// A host that is reached over SSH, and the transfers to and from it.

export { followProgram } from "../gateway/program.js";
export { stateDir } from "../ssh/bootstrap.js";
export { SshHost, type SshWiring } from "../ssh/host.js";
export { isPrompting, type SshPrompt, type SshQuestion } from "../ssh/prompt.js";
export { checkUploads } from "../ssh/transfers.js";
export { copyChanged } from "../transfer/copy.js";
export { Folder } from "../transfer/folder.js";
export type { Side } from "../transfer/history.js";
export { formatBytes } from "../transfer/meter.js";
export { filterOf, selectionOf } from "../transfer/selection.js";
