// A host that is reached over SSH, and the transfers to and from it.

export { followProgram } from "../gateway/program.js";
export { stateDir } from "../ssh/bootstrap.js";
export { downloadsIn } from "../ssh/downloaded.js";
export { SshHost, type SshWiring } from "../ssh/host.js";
export { isPrompting, type SshPrompt, type SshQuestion } from "../ssh/prompt.js";
export { checkUploads, type TransferRequest } from "../ssh/transfers.js";
export { matchInput } from "../stamps/patterns.js";
export { bytesIn, type CopyReport, copyChanged } from "../transfer/copy.js";
export { Folder } from "../transfer/folder.js";
export type { Side, SourceState } from "../transfer/history.js";
export { formatBytes, TransferMeter } from "../transfer/meter.js";
export { coverOf, filterOf, selectionOf } from "../transfer/selection.js";
