// What every package needs: errors, units and shell quoting.

export { BlockyardError, type ErrorCode, hasCode, invalidConfig, invalidTask, messageOf } from "../errors.js";
export { shortJobId } from "../providers/job-ids.js";
export { shellJoin, shellQuote } from "../shell-quote.js";
export {
  firstFew,
  formatCount,
  formatDuration,
  formatMemory,
  parseDurationMs,
  plural,
  shorten,
  someOf,
  spellDuration,
  spellMemory,
} from "../units.js";
