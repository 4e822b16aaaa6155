// What a coordinator and its managers say to each other, and the files that they share.

export type { Asked, AttemptCheckpoint, Spent } from "../protocol/checkpoint.js";
export { boundReached, CHECKPOINT_VARIABLE, LAUNCHER_VARIABLE } from "../protocol/checkpoint.js";
export {
  type Contact,
  DEADLINE_VARIABLE,
  type Endpoint,
  IN_WORKER,
  managerCommand,
  runFiles,
  walltimeGraceMs,
} from "../protocol/contact.js";
export type { FollowOptions, OutputMessage, OutputPiece, StreamName, ToFollowed } from "../protocol/following.js";
export { STREAMS } from "../protocol/following.js";
export { replaceJsonNumbers } from "../protocol/json-numbers.js";
export { jsonLength, jsonLine, jsonParts, plainTop, slicesOf } from "../protocol/json-text.js";
export {
  type Attempt,
  type CallWork,
  type Code,
  type CommandWork,
  type CoordinatorMessage,
  type Failure,
  type Hello,
  type Identity,
  type Interpreter,
  type Lane,
  type ManagerMessage,
  type Output,
  PROTOCOL_VERSION,
  type PythonModule,
  type PythonWork,
  type Result,
  type RunMessage,
  type SavedResults,
  type Shared,
  type Surroundings,
  type Welcome,
  type Work,
  type WorkKind,
} from "../protocol/messages.js";
export {
  decodePayload,
  encodeArguments,
  encodeAsBytes,
  encodeValue,
  isTooDeep,
  jsonPayload,
  MAX_PAYLOAD_BYTES,
  type Payload,
  payloadBytes,
  payloadInPickle,
  referenceTo,
} from "../protocol/payload.js";
export { isPickle, joinPickles, sharedInPickle, toPickle, withoutView } from "../protocol/pickle.js";
export { sharedOf } from "../protocol/shared.js";
export type { Inventory, Stamp, StampRequest, TaskFiles } from "../protocol/stamps.js";
export { escapePattern, isPattern, MISSING, pathOf } from "../protocol/stamps.js";
export { decodeThrown, EncodedCause, encodeThrown } from "../protocol/thrown.js";
export type { LiveUsage, NodePart, Usage, UsageMessage } from "../protocol/usage.js";
export { RANK_TAG_VARIABLE } from "../protocol/usage.js";
